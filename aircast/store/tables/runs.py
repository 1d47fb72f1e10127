"""This module keeps the model runs, one for each provider, issue time and station."""

import zlib
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from aircast.core.errors import InputError
from aircast.core.pollutants import POLLUTANTS
from aircast.core.records import LONGEST_RUN_H, Run
from aircast.core.times import HOUR_S, hour_stamp, stamp
from aircast.core.variables import VARIABLES
from aircast.store.arrays import ArrayLayout
from aircast.store.database import Database
from aircast.store.tables.merging import Tally, after_delivery
from aircast.store.tables.roster import Roster

LATEST_START_H = 7 * 24  # after its issue
FURTHEST_H = LONGEST_RUN_H + LATEST_START_H  # after its issue; memory holds every hour up to a run's end
_SELECT = "SELECT station, issued_at, start_hour, series, arrived_at, provider, seen FROM runs"
_PROVIDERS = """WITH RECURSIVE providers (name) AS (  -- steps through the index, where DISTINCT would read all of it
    SELECT min(provider) FROM runs
    UNION ALL SELECT (SELECT min(provider) FROM runs WHERE provider > name) FROM providers WHERE name NOT NULL)"""


class RunTable:
    """This table merges the parts of a run as they arrive. Providers are never mixed."""

    def __init__(self, db: Database, roster: Roster) -> None:
        self._db = db
        self._roster = roster

    def add(self, run: Run, tally: Tally, overwrite: bool, delivered: bool = False) -> bool:
        """Merge a run with what is stored for its issue time, and say whether that changed anything."""
        check_reach(run)
        station = int(self._roster.enrol([run.station])[0])
        key = (run.provider, station, run.issued_at)
        row = self._db.execute(f"{_SELECT} WHERE provider = ? AND station = ? AND issued_at = ?", key).fetchone()
        old, seen = (self._run(row), row[-1]) if row else (run._replace(values={}), b"")
        start, end = min(run.start, old.start), max(run.end, old.end) if row else run.end
        if end - start > LONGEST_RUN_H and delivered and _offset(run) < _offset(old):  # it corrects a mistyped start
            old, start, end = old._replace(values={}), run.start, run.end
        if end - start > LONGEST_RUN_H:
            raise InputError(f"the run issued at {stamp(run.issued_at)} would span more than {LONGEST_RUN_H} hours")
        variables = [name for name in VARIABLES if name in run.values or name in old.values]
        new, series = _aligned(run, variables, start, end), _aligned(old, variables, start, end)
        if delivered:
            content = repr((run.start, sorted(run.values))).encode() + b"".join(map(bytes, run.values.values()))
            if (seen := after_delivery(seen, zlib.crc32(content))) is None:
                return False
        taken = tally.choose(~np.isnan(new), ~np.isnan(series), new == series, overwrite)
        if tally.conflicts and not tally.first_conflict:
            tally.first_conflict = f"the run at {run.station!r} issued at {stamp(run.issued_at)}"
        np.copyto(series, new, where=taken)
        if delivered or taken.any():
            blob = self._db.arrays.pack(series[None], _layout(tuple(variables), end - start), compress=True)
            fields = (*key, old.arrived_at, start, end, seen, blob)
            self._db.execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", fields)
        return bool(taken.any())

    def known(self, station: int, origin: int, depths_h: tuple[int, int], at_once: Container[str] = ()) -> list[Run]:
        """List a station's runs that were issued by the end of the origin and reach into the last hours.

        The first depth holds for all. The second is larger, and holds for providers whose recent runs have pollutants.
        The runs of the providers in `at_once` count in the hour in which they are issued, too.
        """
        query = f"{_SELECT} INDEXED BY runs_by_end WHERE station = ? AND end_hour > ? AND issued_at <= ?"
        (recent, older), issued = (origin - depth_h + 1 for depth_h in depths_h), (origin + 2) * HOUR_S
        stored = list(map(self._run, self._db.execute(query, (station, recent, issued))))
        query += " AND end_hour <= ? AND provider = ?"
        for provider in {run.provider for run in stored if not POLLUTANTS.keys().isdisjoint(run.values)}:
            stored += map(self._run, self._db.execute(query, (station, older, issued, recent, provider)))
        # Being stored, a run has arrived.
        runs = (run._replace(arrived_at=None, at_once=run.provider in at_once) for run in stored)
        return [run for run in runs if run.first_origin <= origin]

    def stations_issued(self, first: int, last: int) -> list[int]:
        """List the stations with a run that one of the origins `first` to `last` is the first to be allowed."""
        query = f"""{_PROVIDERS} SELECT DISTINCT station FROM providers CROSS JOIN runs ON provider = name
            WHERE issued_at > ? AND issued_at <= ?"""
        return self._db.column(query, first * HOUR_S, (last + 1) * HOUR_S)

    def newest(self, now: float) -> dict[str, int]:
        """Return the time of each provider's newest run that has been issued by now."""
        newest = "SELECT max(issued_at) FROM runs WHERE provider = name AND issued_at <= ?"
        return {
            name: at
            for name, at in self._db.execute(f"{_PROVIDERS} SELECT name, ({newest}) FROM providers", (now,))
            if at
        }

    def newest_by_station(self, provider: str, now: float) -> dict[str, int]:
        """Return the time of each station's newest run from one provider, among those of the last week."""
        query = "SELECT station, max(issued_at) FROM runs WHERE provider = ? AND issued_at BETWEEN ? AND ? GROUP BY 1"
        rows = self._db.execute(query, (provider, now - 7 * 24 * HOUR_S, now))
        return {self._roster.names[station]: issued_at for station, issued_at in rows}

    def all(self, first: int = 0, last: int = 1 << 31, reaching: int = 0) -> Iterator[Run]:
        """Yield the runs that were issued in these hours, except those that end before the hour `reaching`."""
        query = f"""{_SELECT} WHERE issued_at >= ? AND issued_at < ? AND end_hour > ?
            ORDER BY provider, issued_at, station"""
        return map(self._run, self._db.execute(query, (first * HOUR_S, (last + 1) * HOUR_S, reaching)))

    def _run(self, row: tuple[Any, ...]) -> Run:
        station, issued_at, start, blob, arrived_at, provider, _ = row
        layout = self._db.arrays.layout_of(blob)
        values = dict(zip(layout.axes["values"][0], self._db.arrays.unpack([blob], layout)["values"][0], strict=True))
        return Run(self._roster.names[station], issued_at, start, values, arrived_at, provider)


def _offset(run: Run) -> float:
    """Count the hours between a run's issue and its start."""
    return abs(run.start - run.issued_at / HOUR_S)


def check_reach(run: Run) -> None:
    if run.start - run.issued_at // HOUR_S > LATEST_START_H or run.end - run.issued_at // HOUR_S > FURTHEST_H:
        raise InputError(
            f"the run at {run.station!r:.60} issued at {stamp(run.issued_at)} covers {hour_stamp(run.start)} to "
            f"{hour_stamp(run.end - 1)}, which is too long after; check both times"
        )


@lru_cache(maxsize=256)
def _layout(variables: tuple[str, ...], hours: int) -> ArrayLayout:
    return ArrayLayout(("values", "<f8", variables, hours))


def _aligned(run: Run, variables: list[str], start: int, end: int) -> np.ndarray:
    result = np.full((len(variables), end - start), np.nan, "<f8")
    for variable, series in run.values.items():
        result[variables.index(variable), run.start - start : run.end - start] = series
    return result
