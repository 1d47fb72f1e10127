"""This module finds out from a history what a bundle should read, such as the stations that tell most about another."""

import numpy as np
from msgspec.structs import replace

from aircast.core.errors import InputError
from aircast.core.pollutants import POLLUTANTS
from aircast.core.records import NOWHERE, Site
from aircast.core.times import hour_stamp
from aircast.core.variables import COLUMN
from aircast.models.card import Inputs, Neighbour, Station
from aircast.models.inputs.history import History
from aircast.models.inputs.neighbours import CANDIDATES, FARTHEST_KM, offsets_km
from aircast.models.inputs.version1.windows import WEATHER as PAPER_WEATHER
from aircast.models.inputs.version2.series import filled, present, root, zeroed
from aircast.models.inputs.version2.windows import WEATHER
from aircast.train.fit.recipe import WINDOW_H, Recipe

LEAST_HOURS = 21 * 24  # with a value of the target; two weeks to learn from and one to validate on
LEAST_VARIABLE_HOURS = 7 * 24
SEASONAL_HOURS = 500 * 24  # with less, the season would only tell the network which episode it is looking at
USUAL_DAYS = 150  # fewer would say little more than the last four weeks do
LEAST_LIKENESS = 0.1
SURVEYED_STATION_HOURS = 4_000_000
PAPER_MODELLED = ("so2", "no2", "pm25", "o3", "temperature", "relative_humidity", "wind_speed", "wind_direction")


def starter_inputs(target: str) -> Inputs:
    """Return what a starter reads, which is the same on any network."""
    return Inputs(
        version=2,
        target=target,
        preset="default",
        horizon_h=96,
        window_h=WINDOW_H[POLLUTANTS[target].recipe],
        neighbours=12,
        weather_stations=3,
        local=False,
        seasonal=False,
        stations={},
    )


def survey(recipe: Recipe, history: History, sites: dict[str, Site]) -> Inputs:
    """Return what a bundle that is trained on this history reads."""
    hours = int(np.isfinite(history.truth(recipe.target)).any(axis=0).sum())
    if hours < LEAST_HOURS:
        raise InputError(
            f"training needs {LEAST_HOURS // 24} days ({LEAST_HOURS} hours) with {recipe.target}, and up to "
            f"{hour_stamp(history.last)} there are {hours}; until then `aircast run` serves the starter bundle"
        )
    inputs = replace(starter_inputs(recipe.target), horizon_h=recipe.horizon_h, local=True)
    if recipe.preset == "paper":
        inputs = _as_published(inputs, recipe.paper, history)
    else:
        inputs = replace(inputs, seasonal=hours >= SEASONAL_HOURS)
    return replace(inputs, stations=describe_stations(inputs, history, sites))


def _as_published(inputs: Inputs, paper: str, history: History) -> Inputs:
    """MSAFormer reads the target and nine stations' weather, and MAM reads only model runs."""
    observed = {}
    for variable in (inputs.target, *(PAPER_WEATHER if paper == "msaformer" else ())):
        values = history.truth(variable)
        if np.isfinite(values).any(axis=0).sum() >= LEAST_VARIABLE_HOURS:
            observed[variable] = _scale(variable, values)
    inputs = replace(inputs, version=1, preset="paper", neighbours=0, observed=observed)
    if paper == "msaformer":
        return replace(inputs, weather_stations=9)
    return replace(inputs, weather_stations=0, modelled=_modelled(inputs.target, history))


def _scale(variable: str, values: np.ndarray) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    known = known.clip(0 if variable in POLLUTANTS else None, np.quantile(known, 0.9999))
    return round(float(known.mean(dtype=float)), 3), round(max(float(known.std(dtype=float)), 0.1), 3)


def _modelled(target: str, history: History) -> dict[str, tuple[float, float]]:
    """Return the scale of each of MAM's variables that runs have for enough days to learn from."""
    wanted = tuple(dict.fromkeys([*PAPER_MODELLED, target]))
    stations = np.arange(len(history.names))[:: -(-len(history.names) // 200)]
    days = range(history.first, history.last, 24)
    values = np.concatenate([history.runs.window(wanted, stations, origin, 0, 24) for origin in days], axis=-1)
    result = {
        variable: _scale(variable, series)
        for variable, series in zip(wanted, values.swapaxes(0, 1), strict=True)
        if np.isfinite(series).any(axis=0).sum() >= LEAST_HOURS
    }
    if not result:
        raise InputError(f"MAM's paper preset reads only model runs: give {LEAST_HOURS // 24} days with --model-runs")
    return result


def describe_stations(inputs: Inputs, history: History, sites: dict[str, Site]) -> dict[str, Station]:
    """Neighbours are the nearest stations; where coordinates are lacking, those whose changes are most alike."""
    truth = history.truth(inputs.target)
    names = history.names
    degrees = np.array([(site.latitude, site.longitude) for site in (sites.get(name, NOWHERE) for name in names)])
    measures = np.isfinite(truth).any(axis=1)
    has_weather = (history.first_hour[:, [COLUMN[name] for name in WEATHER]] <= history.last).any(axis=1)
    roots = root(truth[:, -max(SURVEYED_STATION_HOURS // len(names), LEAST_HOURS) :], 1.0)
    changes = roots[:, 3:] - roots[:, :-3]
    spread = np.sqrt(np.square(zeroed(changes)).sum(axis=1) / (present(changes).sum(axis=1) + 1)) + 1e-3
    scores, seen = zeroed(changes / spread[:, None]).clip(-5, 5), present(changes)

    def correlation(station: int, others: np.ndarray | slice, lag: int = 0) -> np.ndarray:
        """Between the station's changes and the others' `lag` hours earlier, shrunk where they seldom overlap."""
        return scores[others] @ np.roll(scores[station], -lag) / (seen[others] @ np.roll(seen[station], -lag) + 100)

    result, alphabetical = {}, np.argsort(np.argsort(names))
    for station in np.flatnonzero(measures).tolist():
        offsets = offsets_km(degrees[station], degrees)
        km, likeness = np.hypot(*offsets.T), correlation(station, slice(None))
        ranked = np.lexsort((alphabetical, -likeness, filled(km, np.inf)))
        ranked = ranked[(ranked != station) & ~(km[ranked] > FARTHEST_KM)]
        related = np.isfinite(km) | (likeness >= LEAST_LIKENESS)
        near = ranked[(measures & related)[ranked]][: min(inputs.neighbours, CANDIDATES)]
        ahead = correlation(station, near, 2) - correlation(station, near, -2)
        links = [
            Neighbour(names[other], *_rounded(offsets[other]), round(float(likeness[other]), 3), round(float(lead), 3))
            for other, lead in zip(near, ahead, strict=True)
        ]
        # A weather station with no coordinates is taken to belong to the network's area.
        weather = ranked[(has_weather & (related | ~measures))[ranked]][: inputs.weather_stations]
        usual = _usual_day(truth[station], history.first)
        result[names[station]] = Station(links, [names[other] for other in weather], usual)
    return result


def _rounded(offset: np.ndarray) -> tuple[float | None, float | None]:
    return (None, None) if np.isnan(offset).any() else (round(float(offset[0]), 2), round(float(offset[1]), 2))


def _usual_day(series: np.ndarray, first: int) -> list[float]:
    """Return a station's mean at each hour of the UTC day, if it has enough values."""
    hours = np.flatnonzero(np.isfinite(series))
    counts = np.bincount((hours + first) % 24, minlength=24)
    if counts.min() < USUAL_DAYS:
        return []
    return (np.bincount((hours + first) % 24, series[hours].clip(0)) / counts).round(1).tolist()
