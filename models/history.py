"""The rolling windows: what was known about each station at each origin.

The daemon holds one origin and advances it; training and backtests hold many. Every read ends at its origin, so no
caller can see the future.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aircast import quality
from aircast.errors import InputError
from aircast.models.runs import ModelRuns
from aircast.records import Readings, Run
from aircast.times import hour_stamp
from aircast.variables import COLUMN, TARGETS, VARIABLES

# The longest window that can be read, origin included.
DEPTH_H = {name: 14 * 24 if name in TARGETS else 48 for name in VARIABLES}
KEPT_H = {name: depth + quality.LOOKBACK_H for name, depth in DEPTH_H.items()}
NEVER = 2**30  # an hour later than any real one
NOBODY = -1  # a station index that reads as all gaps, for a missing neighbour
MOST_STATION_HOURS = 100_000_000
_FLAGGED = np.float32("inf")  # reported, but not to be used


class History:
    """Observations and model runs for the origins `first` to `last`. Stations are indices into `names`."""

    def __init__(self, first: int, last: int, run_variables: Sequence[str] = VARIABLES) -> None:
        self.first, self.last = first, last
        self.names: list[str] = []
        self.first_hour = np.full((0, len(VARIABLES)), NEVER)  # of a possible, unflagged value [stations, VARIABLES]
        self.runs = ModelRuns(run_variables)
        self._rows = 1  # more than the stations, so that the last row stays empty for NOBODY
        self._raw: dict[str, np.ndarray] = {}  # float32 [rows, hours up to `last`], once a variable is reported

    @classmethod
    def of(
        cls, readings: Readings, runs: Iterable[Run] = (), first: int | None = None, last: int | None = None
    ) -> "History":
        """From whole tables; by default for every origin that they span."""
        first = int(readings.hour.min()) if first is None else first
        last = int(readings.hour.max()) if last is None else last
        if (last - first) * len(readings.names) > MOST_STATION_HOURS:
            raise InputError(
                f"{len(readings.names)} stations from {hour_stamp(first)} to {hour_stamp(last)} are more than "
                f"{MOST_STATION_HOURS:,} station-hours; check for a wrong date, or split the network"
            )
        history = cls(first, last)
        history.add_stations(readings.names)
        history.put(readings)
        by_station: dict[str, list[Run]] = {}
        for run in runs:
            by_station.setdefault(run.station, []).append(run)
        for station, name in enumerate(history.names):
            history.runs.put(station, by_station.get(name, []), first, last)
        return history

    def observed(self, variable: str, stations: np.ndarray, origins: np.ndarray | int, hours: int) -> np.ndarray:
        """float32 [*stations.shape, hours] ending at each origin: the values that pass quality control, else NaN."""
        raw = self._window(variable, stations, origins, hours + quality.LOOKBACK_H)
        return quality.usable(variable, raw)[..., quality.LOOKBACK_H :]

    def reported(self, variable: str, stations: np.ndarray, origins: np.ndarray | int, hours: int) -> np.ndarray:
        """bool [*stations.shape, hours] ending at each origin: whether anything was reported, usable or not."""
        return ~np.isnan(self._window(variable, stations, origins, hours))

    def verdicts(self, variable: str) -> np.ndarray:
        """Quality control's verdicts [stations, hours up to `last`], knowing all of those hours."""
        if variable not in self._raw:
            return np.zeros((self._rows, self.last - self.first + 1), np.uint8)
        return quality.verdicts(variable, self._raw[variable])

    def forecastable(self, target: str, stations: np.ndarray, origins: np.ndarray | int, silence_h: int) -> np.ndarray:
        """Whether each station has measured the target, and has been silent for no more than `silence_h` hours."""
        heard = self.reported(target, stations, origins, silence_h + 1).any(axis=-1)
        return heard & (self.first_hour[stations, COLUMN[target]] <= origins)

    def add_stations(self, names: Sequence[str]) -> None:
        self.names += names
        self.first_hour = np.concatenate([self.first_hour, np.full((len(names), len(VARIABLES)), NEVER)])
        if len(self.names) >= self._rows:
            extra = max(len(self.names) + 1 - self._rows, self._rows // 4)
            self._rows += extra
            for variable, raw in self._raw.items():
                self._raw[variable] = np.pad(raw, ((0, extra), (0, 0)), constant_values=np.nan)

    def put(self, readings: Readings) -> None:
        """Write whole rows, whose station indices are this history's. Hours that no origin can read are skipped."""
        flagged = readings.flags != 0
        present = flagged | ~np.isnan(readings.values)
        values = np.where(flagged, _FLAGGED, readings.values.clip(-1e30, 1e30)).astype(np.float32)
        for column, variable in enumerate(VARIABLES):
            if variable not in self._raw:
                if not present[:, column].any():
                    continue
                self._raw[variable] = np.full((self._rows, self.last - self.first + KEPT_H[variable]), np.nan, "f4")
            raw = self._raw[variable]
            at = readings.hour - self.last + raw.shape[1] - 1
            inside = (at >= 0) & (at < raw.shape[1])
            raw[readings.station[inside], at[inside]] = values[inside, column]
            good = quality.possible(variable, values[:, column])
            np.minimum.at(self.first_hour[:, column], readings.station[good], readings.hour[good])

    def advance(self, hours: int) -> None:
        """Move every origin forward, forgetting the oldest hours."""
        self.first += hours
        self.last += hours
        for raw in self._raw.values():
            raw[:, :-hours] = raw[:, hours:]
            raw[:, -hours:] = np.nan

    def _window(self, variable: str, stations: np.ndarray, origins: np.ndarray | int, hours: int) -> np.ndarray:
        if hours > KEPT_H[variable] or np.any(origins < self.first) or np.any(origins > self.last):
            raise IndexError(f"{hours} h of {variable} are not held for these origins")
        if variable not in self._raw:
            return np.full((*stations.shape, hours), np.nan, np.float32)
        windows = sliding_window_view(self._raw[variable], hours, axis=1)
        return windows[stations, origins - self.last - 1]
