"""A history holds what was known about each station at each origin, the last observed hour of a forecast.

The daemon holds one origin and advances it; training and backtests hold many. Every read ends at its origin, so no
caller can see the future.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

import numpy as np

from aircast.core import quality
from aircast.core.errors import InputError
from aircast.core.pollutants import POLLUTANTS
from aircast.core.records import Readings, Run
from aircast.core.scores import average
from aircast.core.times import hour_stamp
from aircast.core.variables import COLUMN, VARIABLES
from aircast.models.inputs.run_checks import JUDGED
from aircast.models.inputs.runs import ImplausibleRun, ModelRuns

_MONTHLY = (*POLLUTANTS, "temperature", "dew_point", "relative_humidity", "wind_speed", "wind_direction")
# The longest window that can be read, origin included.
DEPTH_H = {name: 28 * 24 if name in _MONTHLY else 7 * 24 for name in VARIABLES}
KEPT_H = {name: depth + quality.LOOKBACK_H for name, depth in DEPTH_H.items()}
NEVER = 2**30  # an hour later than any real one
NOBODY = -1  # a station index that reads as all gaps, for a missing neighbour
MOST_STATION_HOURS = 100_000_000
_LEVEL_H = 48  # of observations, against whose mean a model run is judged
_EARLIER_DAYS = (max(DEPTH_H.values()) - _LEVEL_H) // 24  # before the first origin, for which that mean is known
_FLAGGED = np.float32("inf")  # reported, but not to be used
_BLOCK = 2**17  # station-hours, which bounds the memory that quality control takes


class History:
    """This holds observations and runs for the origins `first` to `last`. Stations are indices into `names`."""

    def __init__(self, first: int, last: int, run_variables: Sequence[str] = VARIABLES) -> None:
        self.first, self.last = first, last
        self.names: list[str] = []
        self.first_hour = np.full((0, len(VARIABLES)), NEVER)  # of a possible, unflagged value [stations, VARIABLES]
        self.runs = ModelRuns(run_variables)
        self._rows = 1  # more than the stations, so that the last row stays empty for NOBODY
        self._raw: dict[str, np.ndarray] = {}  # float32 [rows, hours up to `last`], once a variable is reported
        self._verdicts: dict[str, np.ndarray] = {}  # uint8, alike: the verdict at once << 4 | the final verdict
        self._memo: tuple[Hashable, dict] | None = None
        self._unjudged: list[tuple[np.ndarray, int, int]] = []  # stations, first and last hour of each `put`

    @classmethod
    def of(
        cls,
        readings: Readings,
        runs: Iterable[Run] = (),
        first: int | None = None,
        last: int | None = None,
        run_variables: Sequence[str] = VARIABLES,
    ) -> "History":
        """From whole tables; by default for every origin that they span."""
        first = int(readings.hour.min()) if first is None else first
        last = int(readings.hour.max()) if last is None else last
        history = cls(first, last, run_variables)
        history.add_stations(readings.names)
        for start in range(0, len(readings), _BLOCK):
            history.put(readings.take(slice(start, start + _BLOCK)))
        history._judge()  # now, so that several threads can read it
        history.put_all_runs(runs)
        return history

    def has(self, variable: str) -> bool:
        """Whether any station has reported the variable."""
        return variable in self._raw

    def observed(self, variable: str, stations: np.ndarray, origins: np.ndarray | int, hours: int) -> np.ndarray:
        """float32 [*stations.shape, hours] ending at each origin: the values that pass quality control, else NaN."""
        if hours > DEPTH_H[variable]:
            raise IndexError(f"{hours} h of {variable} are not held")
        at = self._columns(origins)
        if variable not in self._raw:
            return np.full((*stations.shape, hours), np.nan, np.float32)
        self._judge()
        values = _windows(self._raw[variable], hours)[stations, at]
        verdicts = _windows(self._verdicts[variable], hours)[stations, at]
        if np.count_nonzero(verdicts):
            verdicts[..., -1] >>= 4  # the hour after the origin is not known yet
            values[verdicts & 15 != 0] = np.nan
        return values

    def reported(self, variable: str, stations: np.ndarray, origins: np.ndarray | int, hours: int) -> np.ndarray:
        """bool [*stations.shape, hours] ending at each origin: whether anything was reported, usable or not."""
        if hours > KEPT_H[variable]:
            raise IndexError(f"{hours} h of {variable} are not held")
        at = self._columns(origins)
        if variable not in self._raw:
            return np.zeros((*stations.shape, hours), bool)
        return ~np.isnan(_windows(self._raw[variable], hours)[stations, at])

    def verdicts(self, variable: str) -> np.ndarray:
        """Quality control's final verdicts [stations, hours from `first` to `last`]."""
        shape = len(self.names), self.last - self.first + 1
        self._judge()
        if variable not in self._raw:
            return np.zeros(shape, np.uint8)
        return self._verdicts[variable][: shape[0], -shape[1] :] & 15

    def truth(self, variable: str) -> np.ndarray:
        """float32 [stations, hours from `first` to `last`]: what finally passes. For targets, never for inputs."""
        good = self.verdicts(variable) == quality.GOOD
        if variable not in self._raw:
            return np.full(good.shape, np.nan, np.float32)
        return np.where(good, self._raw[variable][: len(good), -good.shape[1] :], np.float32("nan"))

    def forecastable(self, target: str, stations: np.ndarray, origins: np.ndarray | int, silence_h: int) -> np.ndarray:
        """Whether each station has measured the target, and has been silent for no more than `silence_h` hours."""
        heard = self.reported(target, stations, origins, silence_h + 1).any(axis=-1)
        return heard & (self.first_hour[stations, COLUMN[target]] <= origins)

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """Within this block the history must not change, and forecasts of several pollutants share their work."""
        self._memo = None, {}
        try:
            yield
        finally:
            self._memo = None

    def memo(self, key: Hashable) -> dict | None:
        """While `sharing`, a place for results that depend only on `key`. Those of the key before are forgotten."""
        if self._memo and self._memo[0] != key:
            self._memo = key, {}
        return self._memo and self._memo[1]

    def add_stations(self, names: Sequence[str]) -> None:
        if (self.last - self.first) * (len(self.names) + len(names)) > MOST_STATION_HOURS:
            raise InputError(
                f"the hours from {hour_stamp(self.first)} to {hour_stamp(self.last)} make more than "
                f"{MOST_STATION_HOURS:,} station-hours; shorten the period, or split the network"
            )
        self.names += names
        self.first_hour = np.concatenate([self.first_hour, np.full((len(names), len(VARIABLES)), NEVER)])
        if len(self.names) >= self._rows:
            extra = max(len(self.names) + 1 - self._rows, self._rows // 16)
            self._rows += extra
            for variable, raw in self._raw.items():
                self._raw[variable] = np.pad(raw, ((0, extra), (0, 0)), constant_values=np.nan)
                self._verdicts[variable] = np.pad(self._verdicts[variable], ((0, extra), (0, 0)))

    def put(self, readings: Readings) -> None:
        """Write whole rows, whose station indices are this history's. Hours that no origin can read are skipped."""
        if not len(readings):
            return
        flagged = readings.flags != 0
        values = np.where(flagged, _FLAGGED, readings.values.clip(-1e30, 1e30)).astype(np.float32)
        present = np.count_nonzero(~np.isnan(values), axis=0)
        sooner = quality.all_possible(values) & (readings.hour[:, None] < self.first_hour[readings.station])
        for column in np.flatnonzero(sooner.any(axis=0)).tolist():
            rows = sooner[:, column]
            np.minimum.at(self.first_hour[:, column], readings.station[rows], readings.hour[rows])

        held: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}  # by width
        for column, variable in enumerate(VARIABLES):
            width = self.last - self.first + KEPT_H[variable]
            if variable not in self._raw:
                if not present[column]:
                    continue
                self._raw[variable] = np.full((self._rows, width), np.nan, np.float32)
                self._verdicts[variable] = np.zeros((self._rows, width), np.uint8)
            if width not in held:
                rows = np.flatnonzero((readings.hour <= self.last) & (readings.hour > self.last - width))
                held[width] = rows, readings.station[rows], readings.hour[rows] - self.last - 1
            rows, stations, at = held[width]
            self._raw[variable][stations, at] = values[:, column][rows]
        self._unjudged.append((np.unique(readings.station), int(readings.hour.min()), int(readings.hour.max())))
        if len(self._unjudged) > 1000:  # nobody is reading
            self._judge()

    def put_runs(
        self, stations: Sequence[int], runs: Iterable[Iterable[Run]], span: tuple[int, int] | None = None
    ) -> list[ImplausibleRun]:
        """Replace these stations' runs, given station by station. Return those that are newly found implausible.

        To save memory, `span` can name the first and the last origin at which they will be read.
        """
        first, last = span or (self.first, self.last)
        days, found = np.arange(first, last + 1, 24), []

        @cache
        def means(variable: str) -> np.ndarray:
            """[stations, _EARLIER_DAYS + days]. An earlier day that is not known gets the first one's."""
            result = np.full((len(stations), _EARLIER_DAYS + len(days)), np.nan)
            if variable in JUDGED and self.has(variable):
                who, when = np.broadcast_arrays(np.array(stations)[:, None], days)
                result[:, _EARLIER_DAYS:] = average(self.observed(variable, who, when, _LEVEL_H), 2)
                before = self.observed(variable, who[:, 0], first, DEPTH_H[variable])
                earlier = average(_windows(before, _LEVEL_H)[:, :-1:24], 2)
                result[:, _EARLIER_DAYS - earlier.shape[1] : _EARLIER_DAYS] = earlier
                unknown = np.isnan(result[:, :_EARLIER_DAYS])
                np.copyto(result[:, :_EARLIER_DAYS], result[:, [_EARLIER_DAYS]], where=unknown)
            return result

        def levels(row: int, variables: tuple[str, ...], origins: list[int]) -> np.ndarray:
            day = np.maximum(np.trunc(np.subtract(origins, first) / 24).astype(int) + _EARLIER_DAYS, 0)
            return np.array([means(name)[row] for name in variables]).T[day]

        for row, (station, own) in enumerate(zip(stations, runs, strict=True)):
            before = self.runs.implausible.get(station, ())
            self.runs.put(station, own, first, last, partial(levels, row))
            found += [each for each in self.runs.implausible.get(station, ()) if each not in before]
        return found

    def put_all_runs(self, runs: Iterable[Run], span: tuple[int, int] | None = None) -> list[ImplausibleRun]:
        by_station: dict[str, list[Run]] = {name: [] for name in self.names}
        for run in runs:
            by_station.get(run.station, []).append(run)
        return self.put_runs(range(len(self.names)), by_station.values(), span)

    def advance(self, hours: int) -> None:
        """Move every origin forward, forgetting the oldest hours."""
        self._judge()
        self.first += hours
        self.last += hours
        for arrays, blank in ((self._raw, np.nan), (self._verdicts, 0)):
            for array in arrays.values():
                flat = array.reshape(-1)  # NumPy shifts one axis in place, but would first copy two
                flat[:-hours] = flat[hours:]
                array[:, -hours:] = blank

    def _columns(self, origins: np.ndarray | int) -> np.ndarray:
        """The origins, counted back from the end of every array."""
        at = np.asarray(origins - self.last - 1)
        if at.size and (at.min() < self.first - self.last - 1 or at.max() >= 0):
            raise IndexError(f"only the origins {self.first} to {self.last} are held")
        return at

    def _judge(self) -> None:
        """Renew the verdicts that new readings may have changed. Many reads follow each write, so they are kept."""
        if not self._unjudged:
            return
        written, firsts, lasts = zip(*self._unjudged, strict=True)
        self._unjudged, stations = [], np.unique(np.concatenate(written))
        for depth in set(DEPTH_H.values()):
            variables = [name for name in self._raw if DEPTH_H[name] == depth]
            first = max(min(firsts) - 1, self.first - depth + 1)
            hours = min(max(lasts) + quality.LOOKBACK_H, self.last) - first + 1
            if variables and hours > 0:
                step = max(_BLOCK // (hours + quality.LOOKBACK_H), 1)
                for start in range(0, len(stations), step):
                    self._judge_block(variables, stations[start : start + step], first, hours)

    def _judge_block(self, variables: list[str], stations: np.ndarray, first: int, hours: int) -> None:
        start = first - self.first + KEPT_H[variables[0]] - 1
        raw = np.full((len(variables), len(stations), quality.LOOKBACK_H + hours + 1), np.nan, np.float32)
        for block, variable in zip(raw, variables, strict=True):
            known = self._raw[variable][stations, start - quality.LOOKBACK_H : start + hours + 1]
            block[:, : known.shape[1]] = known
        at_once, final = quality.judge(variables, raw)
        for verdicts, variable in zip(at_once << 4 | final, variables, strict=True):
            self._verdicts[variable][stations, start : start + hours] = verdicts


def _windows(array: np.ndarray, hours: int) -> np.ndarray:
    """A view [rows, starts, hours], as from `sliding_window_view` but at a tenth of its cost per call."""
    shape = len(array), array.shape[1] - hours + 1, hours
    return np.ndarray(shape, array.dtype, array, strides=(*array.strides, array.itemsize))
