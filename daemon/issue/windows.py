"""The daemon keeps every station's recent readings and model runs in memory, as they stand at the current origin."""

from collections.abc import Collection, Sequence

import numpy as np

from aircast.core.records import Readings
from aircast.core.times import HOUR_S, stamp
from aircast.core.variables import VARIABLES
from aircast.daemon.monitoring.metrics import IMPLAUSIBLE_RUN
from aircast.daemon.setup import Context
from aircast.models.forecaster import Forecaster
from aircast.models.inputs.history import KEPT_H, NEVER, History
from aircast.models.inputs.runs import RUN_DEPTHS_H, WEATHER_DEPTH_H
from aircast.store.tables.runs import FURTHEST_H

BITS = (1 << np.arange(len(VARIABLES))).astype(np.uint32)  # a set of variables is a sum of these
_KEPT_H = max(KEPT_H.values())
_LONGEST_WAIT_H = FURTHEST_H + WEATHER_DEPTH_H  # a provider that last issued a run before this has nothing to say


class LiveHistory:
    """This keeps a History in step with the store, and knows which readings of the origin hour have yet to come."""

    def __init__(self, context: Context, origin: int, forecasters: Sequence[Forecaster]) -> None:
        self._store = context.store
        self._metrics = context.metrics
        self._at_once = context.settings.used_at_once
        run_variables = sorted({variable for forecaster in forecasters for variable in forecaster.run_variables})
        # The hour after the origin is held too, because its readings may come a little before it ends.
        self.history = History(origin, origin + 1, run_variables)
        # Sets of variables by station, and a last one for NOBODY: reported last hour, but not yet for this one.
        self.awaited = np.zeros(1, BITS.dtype)
        self._follow_roster()
        self._open(origin - _LONGEST_WAIT_H)

    @property
    def origin(self) -> int:
        return self.history.first

    def observe(self, changes: Sequence[Readings], run_stations: Collection[int]) -> tuple[np.ndarray, np.ndarray]:
        """Take in what changed in the store. Returns the changed variables, like `awaited`, and the runs' stations."""
        self._follow_roster()
        changed = np.zeros_like(self.awaited)
        run_stations = set(run_stations)
        for readings in changes:
            unmeasured = self.history.first_hour[readings.station] == NEVER
            self.history.put(readings)
            if self.history.runs:  # those that came before a variable's first readings are now judged against them
                first = unmeasured & (self.history.first_hour[readings.station] != NEVER)
                run_stations.update(readings.station[first.any(axis=1)].tolist())
            read = (readings.hour <= self.origin) & (readings.hour > self.origin - _KEPT_H)
            present = ~np.isnan(readings.values[read]) | (readings.flags[read] != 0)
            np.bitwise_or.at(changed, readings.station[read], present @ BITS)
            self._await(np.flatnonzero(changed))
        self._load_runs(run_stations)
        return changed, np.fromiter(run_stations, np.int64)

    def advance(self, origin: int) -> None:
        previous = self.origin
        self.history.advance(origin - previous)
        self._open(previous)

    def _follow_roster(self) -> None:
        roster, known = self._store.roster, len(self.history.names)
        if len(roster.names) > known:
            self.history.add_stations(roster.names[known:])
            self.history.first_hour[known:] = roster.status["first_hour"][known:]
            self.awaited = np.pad(self.awaited, (0, len(roster.names) - known))

    def _open(self, previous: int) -> None:
        """Begin the origin, given that memory is up to date with the origin `previous`."""
        for readings in self._store.observations.between(max(previous + 2, self.origin - _KEPT_H), self.origin + 1):
            self.history.put(readings)
        first = max(previous + 1, self.origin - _LONGEST_WAIT_H)
        self._load_runs(self._store.runs.stations_issued(first, self.origin + bool(self._at_once)))
        self._await(np.arange(len(self.history.names)))
        self._store.db.remember("origin", self.origin)
        self._metrics.origin.set(self.origin * HOUR_S)

    def _load_runs(self, stations: Collection[int]) -> None:
        runs = (self._store.runs.known(station, self.origin, RUN_DEPTHS_H, self._at_once) for station in stations)
        for run in self.history.put_runs(list(stations), runs) if stations else ():
            detail = f"{', '.join(run.variables)} of {run.provider}'s run of {stamp(run.issued_at)} cannot be right"
            self._metrics.reject(run.station, IMPLAUSIBLE_RUN, detail)

    def _await(self, stations: np.ndarray) -> None:
        reported = np.stack([self.history.reported(name, stations, self.origin, 2) for name in VARIABLES], axis=-1)
        self.awaited[stations] = (reported[:, 0] & ~reported[:, 1]) @ BITS
