"""This module holds the one rule for reassuring anybody: an all-clear needs evidence from a working analyser.

A station gives evidence about a pollutant when it has a forecast, and none of REASONS applies to its analyser. Without
evidence its warning cannot be `clear`, nor can that of an area for which it speaks, and its daily figures and index
are published only where they warn.

Quality control judges single values. The checks here find analysers whose values are each possible, but which read
far too low as a whole: dead, disconnected, or in the wrong unit. They remember nothing, and never change a value.
"""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from aircast.core.pollutants import POLLUTANTS
from aircast.core.records import Site
from aircast.models.inputs.history import NOBODY, History
from aircast.models.inputs.neighbours import nearest, offsets_km


class Reason(NamedTuple):
    """A reason says why a station gives no evidence about a pollutant."""

    key: str
    text: str
    suspect: bool  # whether the analyser reports, and somebody should look at it


REASONS = (
    Reason("", "", suspect=False),
    Reason("no-forecast", "No forecast could be made.", suspect=False),
    Reason("out-of-service", "The analyser is out of service.", suspect=False),
    Reason("silent", "The analyser has sent no recent reading.", suspect=False),
    Reason("flagged", "The analyser's latest readings are flagged as invalid.", suspect=True),
    Reason("near-zero", "The analyser reads lower than real air can be.", suspect=True),
    Reason("flat", "The analyser has given the same value for a day or more.", suspect=True),
    Reason("other-pollutant", "The analyser reads far too low beside the station's other pollutants.", suspect=True),
    Reason("neighbours", "The analyser reads far lower than the stations around it.", suspect=True),
    Reason("below-usual", "The analyser reads far lower than it usually does, and nothing bears it out.", suspect=True),
)
TRUSTED, NO_FORECAST, OUT_OF_SERVICE, SILENT, FLAGGED = range(5)
NEAR_ZERO, FLAT, OTHER_POLLUTANT, NEIGHBOURS, BELOW_USUAL = range(5, len(REASONS))


class Bounds(NamedTuple):
    """These bounds say how low a working analyser's mean can be, in µg/m³."""

    lowest: float  # over a day, anywhere
    margin: float  # a witness contradicts a day's mean when its own is above FACTOR * mean + margin
    flat_h: int = 24  # how long it may stay at one value
    rests_to: float = -np.inf  # up to this level it may do so for longer, if it is usually about as low
    partner: str | None = None  # a pollutant that is a witness too, once it is multiplied by `share`
    share: float = 1
    comes_and_goes: bool = False  # it can fall from a high level to nothing for some hours


BOUNDS = {
    "pm25": Bounds(lowest=0.4, margin=15, partner="pm10", share=0.4),
    "pm10": Bounds(lowest=1, margin=15, partner="pm25", share=2),
    "o3": Bounds(lowest=0.5, margin=20, comes_and_goes=True),
    "no2": Bounds(lowest=0.2, margin=15, partner="co", share=0.015),
    # Clean air holds less SO2 and CO than many analysers resolve.
    "so2": Bounds(lowest=-2, margin=15, flat_h=96, rests_to=5, partner="pm25", share=0.1, comes_and_goes=True),
    "co": Bounds(lowest=25, margin=300, flat_h=96, rests_to=300, partner="pm25", share=8),
}
FACTOR, JOINT_FACTOR = 10, 4  # the latter where the neighbours and the partner both contradict it
SPANS_H = (24, 6, 1)  # a shorter mean finds a failure sooner, but needs a wider margin
USUAL_H = 14 * 24
LOW = 15  # times the pollutant's noise: no mean above this is doubted
WITNESSES, WITNESS_KM = 6, 50


class Evidence:
    """This class says of each station's analyser whether it can be trusted, and if not, why."""

    def __init__(self, history: History, sites: Mapping[str, Site], silent_after_h: int) -> None:
        self._history, self._silent_after_h = history, silent_after_h
        self.out_of_service: list[tuple[str, int]] = []  # pollutants and stations
        located = {name: site for name, site in sites.items() if site.located}
        self._site_number = {name: number for number, name in enumerate(located)}
        self._witnesses = _witnesses(list(located.values()))
        self._site_of = np.zeros(0, int)  # by station
        self._station_of = np.full(len(located) + 1, NOBODY)  # by site

    def reasons(self, pollutant: str, stations: np.ndarray, origin: int) -> np.ndarray:
        """uint8 [stations]: the first of REASONS that applies to each, or TRUSTED."""
        bounds, noise, silent_h = BOUNDS[pollutant], POLLUTANTS[pollutant].noise, self._silent_after_h
        observed = self._history.observed(pollutant, stations, origin, max(bounds.flat_h, silent_h))
        recent = max(silent_h, SPANS_H[1])
        reported = self._history.reported(pollutant, stations, origin, recent)[:, ::-1]  # newest first
        flagged = reported & np.isnan(observed[:, : -recent - 1 : -1])
        newest_flagged = flagged[np.arange(len(stations)), reported.argmax(axis=1)]
        means = _means(observed)
        day, six_hours, newest = means
        movement = _movement(observed[:, -SPANS_H[0] :])

        reasons = np.zeros(len(stations), np.uint8)
        if len(low := np.flatnonzero((means < LOW * noise).any(axis=0))):
            steady = movement[low] < noise / 4
            reasons[low] = self._contradictions(pollutant, stations[low], origin, means[:, low].clip(min=0), steady)
        flat = _movement(observed[:, -bounds.flat_h :]) <= noise / 15
        if len(resting := np.flatnonzero((movement <= noise / 15) & (day <= bounds.rests_to))):
            days = self._days(pollutant, stations[resting], origin)
            fell = _quantile(days, 0.75) > 2 * day[resting] + bounds.rests_to
            flat[resting] = fell | (flat[resting] & (np.fmax.reduce(days, axis=1) < noise / 20))
        # Until there is a day's mean, the newest hours must be possible as one.
        level = day if bounds.comes_and_goes else np.asarray(np.where(np.isnan(day), np.fmax(six_hours, newest), day))
        negative = (six_hours < -2 * noise) | (np.isnan(six_hours) & (newest < -2 * noise))
        # A later line outranks an earlier one.
        reasons[flat] = FLAT
        reasons[(level < bounds.lowest) | negative] = NEAR_ZERO
        reasons[newest_flagged | (2 * flagged.sum(axis=1) > reported.sum(axis=1))] = FLAGGED
        reasons[~reported[:, :silent_h].any(axis=1)] = SILENT
        if withdrawn := [station for name, station in self.out_of_service if name == pollutant]:
            reasons[np.isin(stations, withdrawn)] = OUT_OF_SERVICE
        return reasons

    def _contradictions(
        self, pollutant: str, stations: np.ndarray, origin: int, means: np.ndarray, steady: np.ndarray
    ) -> np.ndarray:
        """Set `means` [SPANS_H, stations] against another pollutant, the neighbours and the analyser's own past."""
        bounds, noise = BOUNDS[pollutant], POLLUTANTS[pollutant].noise
        margins = bounds.margin * np.sqrt(SPANS_H[0] / np.array(SPANS_H))[:, None]
        if bounds.comes_and_goes:
            margins[1] = margins[2]
        limits = FACTOR * means + margins
        near = self._neighbours(stations)
        distinct, back = np.unique(near, return_inverse=True)
        witnesses = self._means(pollutant, distinct, origin)
        witnesses[:, witnesses[0] < bounds.lowest] = np.nan  # they have failed themselves
        witnesses = witnesses[:, back.reshape(near.shape)]
        around = _quantile(witnesses, 0.5)
        # An analyser that moves clearly above zero may be upwind of a plume, unless two or more all contradict it.
        least = np.where(np.isfinite(witnesses).sum(axis=-1) > 1, np.fmin.reduce(witnesses, axis=-1), np.nan)
        contradicted = np.where(steady | (means < 1.5 * noise), around, least) > limits
        reasons = np.where(contradicted.any(axis=0), NEIGHBOURS, TRUSTED)
        # After an episode the air really is far cleaner than usual, but then a witness reads low as well.
        borne_out = around < 2 * means + noise
        if bounds.partner:
            partner = self._means(bounds.partner, stations, origin)
            expected = bounds.share * partner
            contradicted = (expected > limits) | (np.minimum(expected, around) > JOINT_FACTOR * means + margins)
            reasons[contradicted.any(axis=0)] = OTHER_POLLUTANT
            working = partner > 2 * BOUNDS[bounds.partner].lowest  # one instrument may measure both
            borne_out |= working & (expected < 2 * means + noise) & (not bounds.comes_and_goes)
        vanished = (means < np.maximum(noise * np.array([[1], [0.5], [0.25]]), bounds.lowest)) & ~borne_out
        vanished[1:] &= not bounds.comes_and_goes
        if len(rows := np.flatnonzero((reasons == TRUSTED) & vanished.any(axis=0))):
            days = self._days(pollutant, stations[rows], origin)
            usual = _quantile(days, 0.75)
            lately = np.fmax(usual, np.fmax(days[:, -1], days[:, -2]))
            fell = vanished[:, rows] & (np.array([usual, lately, lately]) > limits[:, rows])
            if (
                bounds.partner and bounds.comes_and_goes
            ):  # a partner that is always low is no evidence, but one that fell with it is
                fallen = partner[0, rows] < _quantile(self._days(bounds.partner, stations[rows], origin), 0.75) / 4
                fell &= ~(fallen & working[0, rows])
            reasons[rows[fell.any(axis=0)]] = BELOW_USUAL
        return reasons

    def _days(self, pollutant: str, stations: np.ndarray, origin: int) -> np.ndarray:
        """[stations, days]: the means of each 24 hours in USUAL_H."""
        hours = self._history.observed(pollutant, stations, origin, USUAL_H)
        return _means(hours.reshape(-1, SPANS_H[0]))[0].reshape(len(stations), -1)

    def _means(self, pollutant: str, stations: np.ndarray, origin: int) -> np.ndarray:
        return _means(self._history.observed(pollutant, stations, origin, SPANS_H[0]))

    def _neighbours(self, stations: np.ndarray) -> np.ndarray:
        """int [stations, WITNESSES], with NOBODY for a neighbour that has not reported."""
        known = len(self._site_of)
        if names := self._history.names[known:]:
            sites = np.array([self._site_number.get(name, NOBODY) for name in names])
            self._site_of = np.append(self._site_of, sites)
            self._station_of[sites[sites != NOBODY]] = known + np.flatnonzero(sites != NOBODY)
        return self._station_of[self._witnesses[self._site_of[stations]]]


def _witnesses(sites: list[Site]) -> np.ndarray:
    """Each site's nearest others, and a last row of NOBODY. No reference station is compared with a sensor."""
    table = np.full((len(sites) + 1, WITNESSES), NOBODY)
    degrees = np.array([(site.latitude, site.longitude) for site in sites]).reshape(-1, 2)
    indicative = np.array([site.indicative for site in sites], bool)
    reference, sensors = np.flatnonzero(~indicative), np.flatnonzero(indicative)
    table[reference] = np.append(reference, NOBODY)[nearest(degrees[reference], WITNESSES)]
    table[sensors] = nearest(degrees, WITNESSES, sensors)
    table[:-1][np.linalg.norm(offsets_km(degrees[:, None], degrees[table[:-1]]), axis=-1) > WITNESS_KM] = NOBODY
    return table


def _means(observed: np.ndarray) -> np.ndarray:
    """[SPANS_H, rows]: the means of the last hours of [rows, hours]; NaN where too few of them have values.

    For the last span it is the newest value of the six hours.
    """
    by_hour = np.ascontiguousarray(observed[:, -SPANS_H[0] :].T)
    present, values = ~np.isnan(by_hour), np.fmax(by_hour, 0) + np.fmin(by_hour, 0)  # with 0 for NaN
    counts = np.array([present[-hours:].sum(axis=0, dtype=np.float32) for hours in SPANS_H[:2]])
    means = np.array([values[-hours:].sum(axis=0) for hours in SPANS_H[:2]]) / counts.clip(min=1)
    means = np.where([_spread(present), counts[1] >= SPANS_H[1] / 2], means, np.float32("nan"))
    newest = reduce(lambda older, hour: np.where(np.isnan(hour), older, hour), by_hour[-SPANS_H[1] :])
    return np.vstack([means, newest])


def _spread(present: np.ndarray) -> np.ndarray:
    """Whether each third of [hours, rows] has a value. A night alone must not pass for a day."""
    return present.reshape(3, len(present) // 3, -1).max(axis=1).min(axis=0)


def _movement(observed: np.ndarray) -> np.ndarray:
    """The range of each row of [rows, hours]; NaN where too few of the hours have values."""
    by_hour = np.ascontiguousarray(observed.T)
    return np.where(_spread(~np.isnan(by_hour)), np.fmax.reduce(by_hour) - np.fmin.reduce(by_hour), np.nan)


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """As `np.nanquantile` over the last axis, which is far slower and warns of rows that are all NaN."""
    ordered = np.sort(values, axis=-1)
    place = share * (np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True) - 1).clip(min=0)
    return np.take_along_axis(ordered, np.concatenate([np.floor(place), np.ceil(place)], -1).astype(int), -1).mean(-1)
