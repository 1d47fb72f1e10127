"""Readings and model runs that a damaged database still yields. They only fill gaps, so a backup's values stand."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from aircast.daemon.clock import RELEASED_AT
from aircast.daemon.store import Store
from aircast.daemon.store.database import Database
from aircast.daemon.store.merging import Tally
from aircast.daemon.store.observations import ObservationTable
from aircast.daemon.store.roster import Roster
from aircast.daemon.store.runs import RunTable
from aircast.records import Readings, Run
from aircast.times import HOUR_S


def salvage(damaged: Path, state_dir: Path) -> int:
    """Add them to the state in `state_dir`, and return the number of values that it gained."""
    store, tally = Store(state_dir), Tally()
    with closing(store.db), store.db.transaction():
        store.roster.load()
        for piece in _pieces(damaged):
            if isinstance(piece, Run):
                store.runs.add(piece, tally, overwrite=False)
            else:
                store.observations.fill(piece, tally, overwrite=False)
    return tally.added


def _pieces(path: Path) -> Iterator[Readings | Run]:
    """Damage raises errors of any kind. An hour that raises one is left out whole; the runs end at the first."""
    if not path.exists() or not path.stat().st_size:
        return
    with suppress(Exception), closing(Database.wreck(path)) as db:
        roster = Roster(db)
        roster.load()
        observations = ObservationTable(db, roster)
        first = max(int(roster.standing["first_hour"].min()), 0)
        last = min(roster.newest_hour, int(max(time.time(), RELEASED_AT) // HOUR_S) + 10 * 8760)
        for hour in range(first, last + 1):
            with suppress(Exception):
                yield from [chunk for chunk in list(observations.between(hour, hour)) if _sound(chunk, hour)]
        yield from RunTable(db, roster).all()


def _sound(readings: Readings, hour: int) -> bool:
    known = readings.station.max() < len(readings.names) and readings.flags.max() < len(readings.flag_names)
    return bool(known and len(readings.values) == len(readings) and (readings.hour == hour).all())
