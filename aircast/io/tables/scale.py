"""This module finds values whose scale cannot be right, such as ozone in ppm that is taken for µg/m³."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from aircast.core.quality import possible
from aircast.core.variables import UNITS
from aircast.io.tables.shapes import Series
from aircast.io.tables.sheets import Sheet

# Real air does not keep below these, in aircast's units. Values in ppm, mg/m³, km or fractions do.
FLOORS = {
    "pm25": 0.25,
    "pm10": 0.25,
    "o3": 0.25,
    "no2": 0.25,
    "so2": 0.05,
    "co": 20,
    "relative_humidity": 1,
    "cloud_cover": 1,
    "wind_direction": 6.3,
    "boundary_layer_height": 5,
    "shortwave_radiation": 1.5,
}
# Nor does it keep above these, as values in °F or km/h may. Quality control allows more, for single hours.
CEILINGS = {"pm25": 2500, "pm10": 8000, "temperature": 50, "dew_point": 35, "wind_speed": 40}
_FEWEST = 3  # values that it takes to tell
_FEWEST_LOW = {"wind_direction": 5, "shortwave_radiation": 24}  # a north wind or a night also keeps below the floor


class ScaleCheck:
    """This class judges the scale of each variable in one file: for each station, and for all of them together."""

    def __init__(self) -> None:
        self._counts: dict[str, np.ndarray] = {}
        self._refusals: dict[str, Callable[[], None]] = {}

    def wrong(self, sheet: Sheet, series: Series, station: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For some good values, whether each belongs to a station whose scale is wrong."""
        name, floor = series.variable, FLOORS.get(series.variable, 0)
        fits = possible(name, values) & (values < CEILINGS.get(name, np.inf))
        total = np.bincount(station)
        rare = ((values > 0) & (values < floor), values <= floor, ~fits, values <= 0)  # and so quick to count
        low, not_high, impossible, not_positive = (np.bincount(station[kind], minlength=len(total)) for kind in rare)
        counts = np.array([low, total - not_high, impossible, total - impossible, not_positive])  # [kinds, stations]
        self._counts[name] = self._counts.get(name, 0) + counts.sum(axis=1)
        if name not in self._refusals or _is_wrong(name, counts.sum(axis=1), whole_file=True):
            cause = f"{name} is typically {np.median(values[:1000]):g} {UNITS[name]} here, which cannot be right; "
            cause += f"give its real unit, or --trust-scale {name}"
            self._refusals[name] = partial(replace(sheet, columns=[]).need, cause, "--column", series.unit_option)
        return _is_wrong(name, counts, whole_file=False)[station]

    def conclude(self) -> None:
        """Refuse the file if a variable's scale is wrong in all of it."""
        for name, counts in self._counts.items():
            if _is_wrong(name, counts, whole_file=True):
                self._refusals[name]()


def _is_wrong(name: str, counts: np.ndarray, whole_file: bool) -> np.ndarray:
    """Whether 95 % of the counted values are below the floor, zeros aside, or most are impossible."""
    low, high, impossible, fitting, not_positive = counts
    # A file of one or two values is judged by those, unless one is a zero or a dead sensor's, which shows no scale.
    fewest = min(impossible + fitting, _FEWEST) if whole_file and not not_positive else _FEWEST
    too_low = (low >= _FEWEST_LOW.get(name, fewest)) & (low > 19 * high)
    return too_low | ((impossible >= fewest) & (impossible > fitting))
