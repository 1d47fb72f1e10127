"""This module checks history from files, and has the store take all of it or none."""

import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from aircast.core import files
from aircast.core.clock import pause, premature
from aircast.core.errors import InputError
from aircast.core.records import Readings, Run
from aircast.core.times import hour_stamp
from aircast.core.variables import COLUMN, VARIABLES
from aircast.store import Store, folder
from aircast.store.access import opened, prepare
from aircast.store.tables.observations import CHUNK_ROWS, STATION_BITS
from aircast.store.tables.runs import check_reach
from aircast.store.transfer import spool
from aircast.store.transfer.spool import Part, Progress

WITHDRAWN = "withdrawn"  # the flag of a stored value that a replacing file leaves blank
PART_RUNS = 100
STORED_ROW_BYTES = 250
PATIENCE_S = 30  # with a daemon that applies nothing, after which the command does it
_BITS = 1 << np.arange(len(VARIABLES), dtype=np.uint32)  # a set of variables is a sum of these

Cover = tuple[str, int, int, Sequence[str]]  # a station in one file: its first hour, its last, and the variables


@dataclass
class Import:
    """An import is some history, and what to do where it meets stored values."""

    source: str  # names the files of readings in messages
    readings: Iterable[Readings] = ()  # no station and hour is in two chunks
    covers: list[Cover] = field(default_factory=list)  # complete once the readings have been read
    runs: Iterable[list[Run]] = ()
    replace: bool = False
    withdraw_blanks: bool = False


class Blanks(NamedTuple):
    """These are the stored, valid values that replacing files cover but leave blank."""

    values: int = 0
    first: str = ""


def import_history(state_dir: Path, job: Import) -> tuple[Progress, Blanks]:
    """Spool the history, and return once it is stored. After an error before that, nothing has changed."""
    prepare(state_dir)
    is_new = not state_dir.exists()
    path = state_dir / spool.FOLDER / f"{time.time_ns()}{spool.SUFFIX}"
    path.parent.mkdir(parents=True, exist_ok=True)
    folder.hand_over(state_dir, path.parent)
    try:
        with folder.lock(path.parent, wait_s=float("inf")):
            for temporary in path.parent.glob(".*"):  # of an import that was killed while it read its files
                temporary.unlink()
            with files.replacing(path) as file:
                folder.hand_over(state_dir, Path(file.name))
                blanks = _write_spool(file, job, state_dir)
    except InputError:
        if is_new and list(state_dir.rglob("*")) == [path.parent]:
            shutil.rmtree(state_dir)
        raise
    progress = _finish(state_dir, path)
    path.unlink(missing_ok=True)
    return progress, blanks


def _write_spool(file: BinaryIO, job: Import, state_dir: Path) -> Blanks:
    given = _GivenValues()
    rows = 0
    for readings in job.readings:
        _check_readings(readings, job.source)
        rows += len(readings)
        if job.replace:
            given.add(readings)
        for start in range(0, len(readings), CHUNK_ROWS):
            Part.of_readings(readings.take(slice(start, start + CHUNK_ROWS)), job.replace).write(file)
    readings_end = file.tell()
    for runs in job.runs:
        _check_runs(runs)
        for start in range(0, len(runs), PART_RUNS):
            Part.of_runs(runs[start : start + PART_RUNS], job.replace).write(file)
    _check_room(state_dir, rows * STORED_ROW_BYTES + file.tell() - readings_end)
    blanks = Blanks()
    with opened(state_dir, create=True) as store:
        for withdrawals in given.blanks(store, job.covers) if job.replace else ():
            blanks = Blanks(blanks.values + int(withdrawals.flags.sum()), blanks.first or _first_flag(withdrawals))
            if job.withdraw_blanks:
                Part.of_readings(withdrawals, replace=True, is_counted=False).write(file)
    return blanks


def _finish(state_dir: Path, path: Path) -> Progress:
    """Wait while the daemon applies the spool file, or apply it here if none is running."""
    offset, moved_at = 0, time.monotonic()
    while True:
        with folder.ownership(state_dir) as no_daemon:
            applies = no_daemon or time.monotonic() - moved_at > PATIENCE_S
        with opened(state_dir, write=applies) as store:
            if applies:
                store.imports.advance()
            progress = store.imports.progress(path)
        if progress.is_done:
            return progress
        if not path.exists() and progress.offset == offset:
            raise InputError(f"{path} was deleted before all of it was stored; import the files again")
        if progress.offset != offset:
            offset, moved_at = progress.offset, time.monotonic()
        pause(0 if applies else 0.1)


def _check_readings(readings: Readings, source: str) -> None:
    if len(readings) and premature(int(readings.hour.max()), time.time(), early_s=600):
        row = readings.hour.argmax()
        raise InputError(
            f"{source}: the hour {hour_stamp(readings.hour[row])} at {readings.names[readings.station[row]]!r} "
            "has not ended yet; check --zone, --stamp and this box's clock"
        )


def _check_runs(runs: Sequence[Run]) -> None:
    for run in runs:
        check_reach(run)


def _check_room(state_dir: Path, needed: int) -> None:
    """A disk that filled halfway would stop the daemon too."""
    if (free := shutil.disk_usage(state_dir).free) < needed:
        raise InputError(f"{state_dir}: the import needs {needed / 1e6:,.1f} MB, and {free / 1e6:,.1f} MB are free")


def _first_flag(readings: Readings) -> str:
    row, column = np.argwhere(readings.flags)[0]
    return f"{VARIABLES[column]} at {readings.names[readings.station[row]]!r}, {hour_stamp(readings.hour[row])}"


class _GivenValues:
    """This class remembers which variables the files give for each station and hour, in 12 bytes a row."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._keys = [np.array([np.iinfo(np.int64).max])]  # so that every search finds a place
        self._variables = [np.zeros(1, np.uint32)]

    def add(self, readings: Readings) -> None:
        self._keys.append(self._key(readings))
        self._variables.append((~np.isnan(readings.values) | (readings.flags != 0)) @ _BITS)

    def blanks(self, store: Store, covers: list[Cover]) -> Iterator[Readings]:
        """Yield readings that withdraw the valid stored values which the files cover and do not give."""
        ids = store.roster.ids
        spans = [
            (ids[name], first, last, sum(_BITS[COLUMN[each]] for each in set(names)))
            for name, first, last, names in covers
            if name in ids
        ]
        if not spans:
            return
        import pandas as pd  # it takes longer to load than a usual import to run

        table = pd.DataFrame(spans, columns=["station", "first", "last", "variables"])
        keys, self._keys = np.concatenate(self._keys), []
        given, self._variables = np.concatenate(self._variables), []
        given = given[np.argsort(keys)]
        keys.sort()
        for stored in store.observations.raw(int(table["first"].min()), int(table["last"].max())):
            near = table[(table["first"] <= stored.hour[-1]) & (table["last"] >= stored.hour[0])]
            pairs = pd.DataFrame({"station": stored.station, "hour": stored.hour}).reset_index().merge(near)
            pairs = pairs[pairs["hour"].between(pairs["first"], pairs["last"])]
            covered = np.zeros(len(stored), np.uint32)
            np.bitwise_or.at(covered, pairs["index"].to_numpy(), pairs["variables"].to_numpy(np.uint32))
            place = np.searchsorted(keys, wanted := self._key(stored))
            covered &= ~np.where(keys[place] == wanted, given[place], np.uint32(0))
            blank = (covered[:, None] & _BITS != 0) & ~np.isnan(stored.values) & (stored.flags == 0)
            if blank.any():
                nothing, flags = np.full(blank.shape, np.nan), blank.astype(np.uint16)
                withdrawals = Readings(stored.names, stored.station, stored.hour, nothing, flags, ["", WITHDRAWN])
                yield withdrawals.take(blank.any(axis=1))

    def _key(self, readings: Readings) -> np.ndarray:
        used, back = np.unique(readings.station, return_inverse=True)
        ids = np.array([self._ids.setdefault(readings.names[each], len(self._ids)) for each in used], np.int64)
        return readings.hour << STATION_BITS | ids[back]
