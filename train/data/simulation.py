"""This module simulates providers' runs for training, from later observations with errors added.

Few networks have an archive of runs, yet a network must learn to read them. The errors are sized from WRF-CMAQ's at six
sites in China, July 2020 to March 2021, and are scaled up and down so that providers range from excellent to useless.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aircast.models.inputs.history import History
from aircast.models.inputs.version2.series import DAY_H, present, repeated, zeroed
from aircast.models.inputs.version2.windows import MONTH_H, NOISE, WEATHER, WEEK_H

USELESS = 0.15  # the share of providers that know nothing
BRIDGED_H = 12  # gaps in the observations up to this long are interpolated, since a run has none
NOISE_H = 2**17


class Errors(NamedTuple):
    """These are a provider's usual errors in one variable: in its own unit, or in its log if it has an `offset`."""

    bias: float  # the deviation of the bias among stations
    cycle: float  # of the part that repeats every day
    slow: float  # of the part that lasts about a day
    fast: float  # of the part that lasts a few hours
    offset: float | None = None  # added before the log is taken
    lowest: float = -np.inf
    highest: float = np.inf


WEATHER_ERRORS = {
    "temperature": Errors(1.0, 1.2, 1.6, 1.1),
    "dew_point": Errors(1.5, 0.8, 2.2, 1.3),
    "relative_humidity": Errors(7, 4, 8.5, 6, lowest=2, highest=100),
    "pressure": Errors(2, 0.5, 1.5, 0.35),
    "wind_speed": Errors(0.4, 0.15, 0.3, 0.3, offset=0.5, lowest=0),
    "wind_direction": Errors(15, 8, 28, 28),
    "precipitation": Errors(0.4, 0.2, 0.8, 0.8, offset=1e-6, lowest=0),
    "cloud_cover": Errors(10, 5, 20, 18, lowest=0, highest=100),
    "boundary_layer_height": Errors(0.3, 0.2, 0.3, 0.3, offset=20, lowest=0),
    "shortwave_radiation": Errors(0.1, 0.05, 0.3, 0.25, offset=1e-6, lowest=0),
}


@cache
def _red_noise(memory_h: int) -> np.ndarray:
    """Return a long series of variance 1 whose correlation falls by a factor of e in `memory_h` hours."""
    white = np.random.default_rng(memory_h).standard_normal(NOISE_H + 8 * memory_h)
    red = np.convolve(white, np.exp(-np.arange(8 * memory_h) / memory_h), "valid")
    return (red / red.std()).astype(np.float32)


def red_noise(memory_h: int, count: int, hours: int, rng: np.random.Generator) -> np.ndarray:
    return sliding_window_view(_red_noise(memory_h), hours)[rng.integers(NOISE_H - hours, size=count)]


class SimulatedProviders:
    """This class makes runs [examples, ..., hours of the record and ahead] for one network.

    No run reads an hour after the history's.
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self._series: dict[str, np.ndarray] = {}

    def weather(self, stations: np.ndarray, origins: np.ndarray, ahead_h: int, rng: np.random.Generator) -> np.ndarray:
        count, hours = len(stations), WEEK_H + ahead_h
        size = self._error_size(count, WEEK_H, ahead_h, 0.4, 1.5, rng)
        at = self._hours(origins - WEEK_H, hours, 1.3 * size, rng)
        at += self._other_days(count, rng) * (rng.random((count, 1)) < USELESS)
        runs = np.full((count, len(WEATHER), hours), np.nan, np.float32)
        for row, variable in enumerate(WEATHER):
            if self._history.has(variable):
                truth = self._read(variable, stations, at)
                if variable == "precipitation":  # rain is missed or comes early, and is spread over more hours
                    mistimed = self._read(variable, stations, at + rng.integers(-36, 37, (count, 1)))
                    wrong = red_noise(12, count, hours, rng) * size > 0.8
                    truth = _smoothed(np.where(wrong, mistimed, truth), 1)
                runs[:, row] = _spoil(truth, WEATHER_ERRORS[variable], size, rng)
        runs[rng.random(runs.shape[:2]) < 0.1] = np.nan
        return _cut(runs, WEEK_H, rng)

    def chemistry(
        self, target: str, stations: np.ndarray, origins: np.ndarray, ahead_h: int, rng: np.random.Generator
    ) -> np.ndarray:
        """A run is some other days, moved part of the way to the truth's slow changes, with errors of its own.

        Its hourly detail is not the truth's, because a real model says next to nothing about the coming hour.
        """
        count, hours = len(stations), MONTH_H + ahead_h
        size = self._error_size(count, MONTH_H, ahead_h, 0.2, 1.3, rng)
        at = self._hours(origins - MONTH_H, hours, 2, rng)
        offset = NOISE[target]
        truth, unrelated = (
            np.log(self._read(target, stations, hour).clip(0) + offset)
            for hour in (at, at + self._other_days(count, rng))
        )
        known = (rng.uniform(0.4, 1, (count, 1)) * (rng.random((count, 1)) > USELESS)).astype(np.float32)
        slow = _smoothed(truth - unrelated, int(rng.choice([5, 9, 14])))
        run = np.exp(_smoothed(unrelated, 1) + known * slow) - offset
        return _cut(_spoil(run, Errors(0.5, 0.18, 0.42, 0.25, offset, lowest=0), size, rng), MONTH_H, rng)

    @staticmethod
    def _error_size(
        count: int, past_h: int, ahead_h: int, best: float, worst: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw each provider's errors as a multiple of the usual. Its record shows those of the first day."""
        lead = np.concatenate([np.full(past_h, 12), np.arange(12, ahead_h + 12)])
        growth = 1 + (lead - 12) / rng.uniform(70, 250, (count, 1))
        return (rng.uniform(best, worst, (count, 1)) * growth).astype(np.float32)

    def _hours(
        self, before: np.ndarray, hours: int, mistiming_h: np.ndarray | float, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the columns of the history that a run shows after the hour `before`, mistimed by a drifting amount."""
        drift = np.rint(mistiming_h * red_noise(48, len(before), hours, rng)).astype(np.int64)
        return (before - self._history.first + 1)[:, None] + np.arange(hours) + drift

    @staticmethod
    def _other_days(count: int, rng: np.random.Generator) -> np.ndarray:
        return -DAY_H * rng.integers(12, 30, (count, 1))

    def _read(self, variable: str, stations: np.ndarray, at: np.ndarray) -> np.ndarray:
        if variable not in self._series:
            bridged = _bridge(self._history.truth(variable))
            self._series[variable] = np.pad(bridged, ((0, 1), (1, 1)), constant_values=np.nan)  # a last row for NOBODY
        series = self._series[variable]
        return series.take(stations[:, None] * series.shape[1] + (at + 1).clip(0, series.shape[1] - 1))


def _smoothed(values: np.ndarray, reach: int) -> np.ndarray:
    """Average [examples, hours] under a triangle that spans `reach` hours either way."""
    sums = np.pad(np.stack([zeroed(values), present(values)]), ((0, 0), (0, 0), (reach + 2, reach)))
    for _ in range(2):  # two running sums make a triangle
        sums = sums.cumsum(axis=2, dtype=float)
        sums = sums[..., reach + 1 :] - sums[..., : -reach - 1]
    return (sums[0] / np.where(sums[1] > 0, sums[1], np.nan)).astype(np.float32)


def _bridge(values: np.ndarray) -> np.ndarray:
    """Fill the short gaps of [stations, hours] with the last value before them."""
    hours = np.arange(values.shape[1], dtype=np.int32)
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, hours), axis=1)
    return np.where(hours - latest <= BRIDGED_H, np.take_along_axis(values, latest, axis=1), np.float32("nan"))


def _spoil(truth: np.ndarray, errors: Errors, size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count, hours = truth.shape
    phase = np.arange(DAY_H) * 2 * np.pi / DAY_H
    waves = np.stack([np.ones(DAY_H), np.sin(phase), np.cos(phase), np.sin(2 * phase) / 2, np.cos(2 * phase) / 2])
    lasting = (rng.standard_normal((count, 5)) * [errors.bias, *[errors.cycle] * 4]) @ waves
    passing = errors.slow * red_noise(30, count, hours, rng) + errors.fast * red_noise(4, count, hours, rng)
    error = repeated(lasting.astype(np.float32), hours) + size * passing
    spoilt = truth + error if errors.offset is None else (truth + errors.offset) * np.exp(error) - errors.offset
    return spoilt.clip(errors.lowest, errors.highest)


def _cut(runs: np.ndarray, past_h: int, rng: np.random.Generator) -> np.ndarray:
    """Some providers are new and have a short record, and some runs end before the horizon."""
    count, hours = len(runs), runs.shape[-1]
    first = np.where(rng.random(count) < 0.2, past_h - np.exp(rng.uniform(0, np.log(past_h), count)) + 1, 0)
    end = np.where(rng.random(count) < 0.5, past_h + rng.integers(1, 97, count), hours)
    outside = (np.arange(hours) < first.astype(int)[:, None]) | (np.arange(hours) >= end[:, None])
    runs += np.where(outside, np.float32("nan"), np.float32(0)).reshape(count, *[1] * (runs.ndim - 2), hours)
    return runs
