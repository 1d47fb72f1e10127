"""A plan decides when each station's forecast of one pollutant goes out."""

from typing import NamedTuple

import numpy as np

from aircast.core.variables import COLUMN
from aircast.daemon.issue.windows import BITS, LiveHistory
from aircast.daemon.setup import Context
from aircast.models.forecaster import Forecaster

QUIET_S = 1.0  # without input, after which a burst has ended
PATIENCE_S = 3.0  # the longest that a forecast waits for quiet, once the station has reported the origin hour
# Until then, the rest of its readings may lie further back in a queue that is being worked off.
QUEUE_QUIET_S, QUEUE_PATIENCE_S = 5.0, 30.0
RETRY_S = 30.0  # for forecasts that failed
NO_FINGERPRINT = -1

_ROW = np.dtype(
    [
        ("alive", "?"),  # gets forecasts
        ("reported", "?"),  # the pollutant, for the origin hour
        ("stale", "?"),  # has no forecast from its present inputs
        ("stale_since", "f8"),  # seconds of uptime
        ("changed_at", "f8"),
        ("revisions", "i4"),  # issued for this origin
        ("fingerprint", "i8"),  # of the last revision
    ]
)


class Moment(NamedTuple):
    """A moment is all that issuing needs to know about time, whether the wall clock or a replay tells it."""

    now: int  # seconds since 1970
    past_deadline: bool = False  # so missing readings are no longer waited for
    catching_up: bool = False  # so more input is about to come
    closing: bool = False  # the origin ends, so nothing waits


class ForecastPlan:
    """The plan has a row for each station, which says whether its forecast is stale and what was issued last."""

    def __init__(self, context: Context, windows: LiveHistory, forecaster: Forecaster) -> None:
        self.forecaster = forecaster
        self.pollutant = forecaster.bundle.target
        self.rows = np.zeros(0, _ROW)
        self._context = context
        self._windows = windows

    def reset(self) -> None:
        """Begin an origin, for which every forecast is stale."""
        self.rows = self.rows[:0]
        self._grow()
        everyone = np.arange(len(self.rows))
        self._note_readings(everyone)
        self._make_stale(everyone)

    def review(self, changed: np.ndarray, run_stations: np.ndarray) -> None:
        """Mark forecasts as stale, given the changes that `LiveHistory.observe` returned."""
        self._grow()
        if changed.any():
            measured = changed & BITS[COLUMN[self.pollutant]]
            self._note_readings(np.flatnonzero(measured))
            self._make_stale(np.flatnonzero(self._reads_any(changed, slice(None))))
            unplaced = self.forecaster.unplaced(self._windows.history)
            if measured[unplaced].any():  # they revise each other's forecasts, but do not wait for each other
                self._make_stale(unplaced)
        if len(run_stations):
            self._make_stale(run_stations)

    def due(self, moment: Moment) -> np.ndarray:
        """The stations to forecast now."""
        stale = np.flatnonzero(self.rows["stale"])
        if moment.closing or not len(stale):
            return stale
        rows, now = self.rows[stale], self._context.clock.uptime()
        first = rows["revisions"] == 0
        queued = ~rows["reported"] & moment.catching_up
        quiet = now - rows["changed_at"] >= np.where(queued, QUEUE_QUIET_S, QUIET_S)
        overdue = now - rows["stale_since"] >= np.where(queued, QUEUE_PATIENCE_S, PATIENCE_S)
        ready = (first & rows["reported"]) | quiet | overdue
        if not moment.past_deadline:
            ready &= ~first | ~self._reads_any(self._windows.awaited, stale)
        return stale[ready]

    def postpone(self, stations: np.ndarray) -> None:
        """Put these stations' forecasts off by RETRY_S."""
        self.rows["changed_at"][stations] = self.rows["stale_since"][stations] = self._context.clock.uptime() + RETRY_S
        self.rows["reported"][stations] = False

    def note_forecasts(self, stations: np.ndarray, fingerprints: np.ndarray) -> np.ndarray:
        """Returns whether each forecast says something new, and so counts as a revision."""
        new = fingerprints != self.rows["fingerprint"][stations]
        self.rows["stale"][stations] = False
        self.rows["fingerprint"][stations] = fingerprints
        self.rows["revisions"][stations] += new
        return new

    def _grow(self) -> None:
        if added := len(self._windows.history.names) - len(self.rows):
            self.rows = np.concatenate([self.rows, np.zeros(added, _ROW)])
            self.rows["fingerprint"][-added:] = NO_FINGERPRINT

    def _note_readings(self, stations: np.ndarray) -> None:
        history, origin = self._windows.history, self._windows.origin
        alive = history.forecastable(self.pollutant, stations, origin, self._context.settings.silence_hours)
        self.rows["alive"][stations] = alive & self._context.store.roster.served(stations)
        self.rows["reported"][stations] = history.reported(self.pollutant, stations, origin, 1)[:, 0]

    def _make_stale(self, stations: np.ndarray) -> None:
        rows, now = self.rows, self._context.clock.uptime()
        stations = stations[rows["alive"][stations]]
        rows["stale_since"][stations[~rows["stale"][stations]]] = now
        rows["changed_at"][stations] = now
        rows["stale"][stations] = True

    def _reads_any(self, sets: np.ndarray, stations: np.ndarray | slice) -> np.ndarray:
        """Whether each station's forecast reads one of the variables in `sets`, of its own or at a neighbour."""
        sources, variables = self.forecaster.reads(self._windows.history, self._windows.origin)
        return (sets.take(sources[stations].T) & (variables @ BITS)[:, None]).any(axis=0)  # far quicker than axis=1
