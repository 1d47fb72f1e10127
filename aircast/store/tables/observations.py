"""This module keeps the raw hourly readings, merged field by field."""

import time
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from struct import pack

import numpy as np
import orjson

from aircast.core.records import Readings
from aircast.core.times import hour_stamp
from aircast.core.variables import VARIABLES
from aircast.store.arrays import ArrayLayout
from aircast.store.database import Database
from aircast.store.tables import scores
from aircast.store.tables.merging import Tally, after_delivery
from aircast.store.tables.outages import OutageTable
from aircast.store.tables.roster import Roster

RECORD = ArrayLayout(("values", "<f8", VARIABLES), ("flags", "<u2", VARIABLES))
STATION_BITS = 24
LAST_HOUR = 1 << 31  # later than any that is stored
OLD_H = 48  # before the origin: a feed rarely corrects an earlier hour on purpose
CHUNK_ROWS = 5_000
_MOST_FLAGS, _INVALID = 60_000, 1  # further names are stored as "invalid"
_ALWAYS_FINGERPRINTED = 15  # the variables that existed in format 1
# SQLite cuts one blob into rows in a third of the time that Python takes to bind them.
_WRITE_RECORDS = """INSERT INTO observations
    SELECT value, substr(?1, key * ?2 + 1, ?2), x'' FROM json_each(?3) WHERE true
    ON CONFLICT (key) DO UPDATE SET record = excluded.record"""


class ObservationTable:
    """This table has a record of values and flags for each station and hour."""

    def __init__(self, db: Database, roster: Roster) -> None:
        self._db = db
        self._roster = roster
        self.outages = OutageTable(db)

    def deliver(self, readings: Readings, revisions: np.ndarray, tally: Tally) -> Readings:
        """Apply a feed's readings in order: each corrects what is stored, unless it was delivered before.

        Returns the rows that changed, whole and with the store's station ids. Their flags only say yes or no.
        """
        keys, records = self._encode(readings)
        fingerprints = _fingerprints(records, revisions)
        changed: dict[int, bytes] = {}
        for rows in _rounds(keys):
            merged = self._merge(keys[rows], records[rows], tally, True, fingerprints[rows].tolist())
            changed.update(zip(merged[0].tolist(), _blobs(merged[1]), strict=True))
        result = self._decode(
            np.array(list(changed), np.int64), np.frombuffer(b"".join(changed.values()), RECORD.dtype)
        )
        self._roster.note(result)
        return self.outages.flagged(replace(result, flag_names=[""]))

    def fill(self, readings: Readings, tally: Tally, overwrite: bool) -> None:
        """Add a table, which has one row per station and hour."""
        for start in range(0, len(readings), CHUNK_ROWS):
            keys, records = self._encode(readings.take(slice(start, start + CHUNK_ROWS)))
            self._roster.note(self._decode(*self._merge(keys, records, tally, overwrite, None)))

    def between(self, first: int, last: int, chunk_rows: int = CHUNK_ROWS) -> Iterator[Readings]:
        """Yield these hours in chunks, by hour and then by station id. Values that were out of service come flagged."""
        return map(self.outages.flagged, self.raw(first, last, chunk_rows))

    def raw(self, first: int, last: int, chunk_rows: int = CHUNK_ROWS) -> Iterator[Readings]:
        """Do as `between` does, with only the flags that the values came with."""
        cursor = self._db.execute(
            "SELECT key, record FROM observations WHERE key >= ? AND key < ?", _bounds(first, last)
        )
        while rows := cursor.fetchmany(chunk_rows):
            yield self._read(rows)

    def superseded(self, first: int, last: int) -> Iterator[tuple[Readings, np.ndarray]]:
        """Yield the values of these hours that were replaced, and when that was, in the order in which it happened."""
        query = "SELECT key, record, replaced_at FROM superseded WHERE key >= ? AND key < ?"
        cursor = self._db.execute(query, _bounds(first, last))
        while rows := cursor.fetchmany(CHUNK_ROWS):
            yield self._read([row[:2] for row in rows]), np.array([row[2] for row in rows])

    def of_station(self, station: int, first: int, last: int) -> Readings:
        """Do as `between` does, without reading the other stations' rows."""
        keys = _json(np.arange(first, last + 1) << STATION_BITS | station)
        query = "SELECT key, record FROM observations WHERE key IN (SELECT value FROM json_each(?))"
        return self.outages.flagged(self._read(self._db.execute(query, (keys,)).fetchall()))

    def next_hour(self, first: int) -> int | None:
        """Find the earliest stored hour from `first` on."""
        key = self._db.value("SELECT min(key) FROM observations WHERE key >= ?", first << STATION_BITS)
        return None if key is None else int(key) >> STATION_BITS

    def count(self, first: int, last: int = LAST_HOUR, most: int = -1) -> int:
        """Count the rows of these hours, but stop at `most`."""
        query = "SELECT count(*) FROM (SELECT 1 FROM observations WHERE key >= ? AND key < ? LIMIT ?)"
        return int(self._db.value(query, *_bounds(first, last), most))

    def flag_names(self) -> list[str]:
        return self._db.column("SELECT name FROM flags ORDER BY id")

    def _read(self, rows: list[tuple[int, bytes]]) -> Readings:
        keys = np.array([key for key, _ in rows], np.int64)
        readings = self._decode(keys, self._db.arrays.unpack([record for _, record in rows], RECORD))
        return replace(readings, flag_names=self.flag_names())

    def _merge(
        self, keys: np.ndarray, new: np.ndarray, tally: Tally, overwrite: bool, fingerprints: list[int] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Merge records with distinct keys, and return the keys and records that changed."""
        records = RECORD.blank(len(keys))
        seen = [b""] * len(keys)
        query = "SELECT wanted.key, record, seen FROM json_each(?) wanted JOIN observations o ON o.key = wanted.value"
        hours = keys >> STATION_BITS
        may_meet = len(keys) and self.count(int(hours.min()), int(hours.max()), most=1)  # spares a search for each
        if may_meet and (found := self._db.execute(query, (_json(keys),)).fetchall()):
            records[[row for row, _, _ in found]] = self._db.arrays.unpack([blob for _, blob, _ in found], RECORD)
            for row, _, deliveries in found:
                seen[row] = deliveries

        has_value = ~np.isnan(new["values"])
        given = has_value | (new["flags"] != 0)
        stored = ~np.isnan(records["values"]) | (records["flags"] != 0)
        equal = ((new["values"] == records["values"]) | ~has_value) & (new["flags"] == records["flags"])
        first_delivery = np.zeros(len(keys), bool)
        if fingerprints is not None:
            updated = list(map(after_delivery, seen, fingerprints))
            first_delivery = np.array([deliveries is not None for deliveries in updated])
            seen = [deliveries or b"" for deliveries in updated]
            outdated = given & ~equal & ~first_delivery[:, None]
            tally.outdated += int(np.count_nonzero(outdated))
            given &= ~outdated
        taken = tally.choose(given, stored, equal, overwrite)
        if tally.conflicts and not tally.first_conflict:
            tally.first_conflict = self._name_first(keys, given & stored & ~equal)
        if (replaced := taken & stored).any():
            self._keep_superseded(keys, records, replaced)
            if fingerprints is not None:
                self._count_old(keys, replaced, tally)
        np.copyto(records["values"], new["values"], where=taken & has_value)  # a withdrawn value stays, flagged
        np.copyto(records["flags"], new["flags"], where=taken)

        changed = taken.any(axis=1)
        rows = np.flatnonzero(changed | first_delivery)
        blobs = self._db.arrays.pack_each(records[rows], RECORD)
        if fingerprints is None:
            self._db.execute(_WRITE_RECORDS, (blobs.tobytes(), blobs.itemsize, _json(keys[rows])))
        else:
            written = zip(keys[rows].tolist(), blobs.tolist(), map(seen.__getitem__, rows.tolist()), strict=True)
            self._db.executemany("REPLACE INTO observations VALUES (?, ?, ?)", written)
        scores.reopen(self._db, hours[changed])
        return keys[changed], records[changed]

    def _keep_superseded(self, keys: np.ndarray, records: np.ndarray, replaced: np.ndarray) -> None:
        rows = replaced.any(axis=1)
        old = RECORD.rows(values=np.where(replaced, records["values"], np.nan), flags=records["flags"] * replaced)
        blobs = self._db.arrays.pack_each(old[rows], RECORD).tolist()
        fields = zip(keys[rows].tolist(), repeat(int(time.time())), blobs)
        self._db.executemany("INSERT INTO superseded VALUES (NULL, ?, ?, ?)", fields)

    def _count_old(self, keys: np.ndarray, replaced: np.ndarray, tally: Tally) -> None:
        origin = self._db.recall("origin") or 0
        if (old := replaced & (keys >> STATION_BITS < origin - OLD_H)[:, None]).any():
            tally.old_corrections += int(np.count_nonzero(old))
            tally.first_old_correction = tally.first_old_correction or self._name_first(keys, old)

    def _name_first(self, keys: np.ndarray, cells: np.ndarray) -> str:
        row, column = np.argwhere(cells)[0]
        hour, station = divmod(int(keys[row]), 1 << STATION_BITS)
        return f"{VARIABLES[column]} at {self._roster.names[station]!r}, {hour_stamp(hour)}"

    def _encode(self, readings: Readings) -> tuple[np.ndarray, np.ndarray]:
        records = np.empty(len(readings), RECORD.dtype)
        records["values"] = readings.values
        stations = self._roster.enrol(readings.names)[readings.station]
        ids = np.array([self._flag_id(name) for name in readings.flag_names])
        records["flags"] = ids[self.outages.own_flags(readings, stations)]
        return readings.hour << STATION_BITS | stations, records

    def _decode(self, keys: np.ndarray, records: np.ndarray) -> Readings:
        hour, station = np.divmod(keys, 1 << STATION_BITS)
        return Readings(self._roster.names, station, hour, records["values"], records["flags"], [])

    def _flag_id(self, name: str) -> int:
        known = self._db.value("SELECT id FROM flags WHERE name = ?", name)
        if known is None and self._db.value("SELECT max(id) FROM flags") < _MOST_FLAGS:
            known = self._db.execute("INSERT INTO flags (name) VALUES (?)", (name,)).lastrowid
        return _INVALID if known is None else known


def _bounds(first: int, last: int) -> tuple[int, int]:
    return first << STATION_BITS, (last + 1) << STATION_BITS


def _json(keys: np.ndarray) -> str:
    return orjson.dumps(keys, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _blobs(records: np.ndarray) -> list[bytes]:
    return records.view(f"V{records.itemsize}").tolist()


def _fingerprints(records: np.ndarray, revisions: np.ndarray) -> np.ndarray:
    """Take each record's CRC-32. Later variables count only where they are given, so adding one changes no sum."""
    values, flags = records["values"], records["flags"]
    parts = [np.ascontiguousarray(each[:, :_ALWAYS_FINGERPRINTED]).view(np.uint8) for each in (values, flags)]
    sums = list(map(zlib.crc32, np.hstack(parts), revisions.tolist()))
    given = ~np.isnan(values) | (flags != 0)
    given[:, :_ALWAYS_FINGERPRINTED] = False
    for row, column in np.argwhere(given).tolist():
        sums[row] = zlib.crc32(pack("<HdH", column, values[row, column], flags[row, column]), sums[row])
    return np.array(sums, np.int64)


def _rounds(keys: np.ndarray) -> list[np.ndarray]:
    """Put rows in groups of distinct keys: each key's first appearance, then each key's second, and so on."""
    order = np.argsort(keys, kind="stable")
    appearance = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    by_appearance = order[np.argsort(appearance, kind="stable")]
    return np.split(by_appearance, np.cumsum(np.bincount(appearance))[:-1])
