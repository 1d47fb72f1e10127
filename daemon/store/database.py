"""The SQLite file: its schema, its format version and its transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aircast.errors import InputError

FILE_NAME = "aircast.db"
FORMAT_VERSION = 1

# Times named `hour` or `origin` count hours since 1970, and those named `..._at` seconds. Blobs are little-endian.
SCHEMA = (
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID",
    """CREATE TABLE stations (
        id INTEGER PRIMARY KEY,  -- dense from 0: the row of the station in every array
        name TEXT NOT NULL UNIQUE,
        standing BLOB NOT NULL  -- roster.STANDING
    )""",
    "CREATE TABLE flags (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "INSERT INTO flags VALUES (0, ''), (1, 'invalid')",
    """CREATE TABLE observations (
        key INTEGER PRIMARY KEY,  -- hour << 24 | station, so that an hour is written and read in one piece
        record BLOB NOT NULL,  -- observations.RECORD
        seen BLOB NOT NULL  -- CRC-32 of each reading that a feed delivered for it
    )""",
    """CREATE TABLE runs (
        station INTEGER NOT NULL,
        issued_at INTEGER NOT NULL,
        arrived_at INTEGER,
        start_hour INTEGER NOT NULL,
        end_hour INTEGER NOT NULL,  -- exclusive
        variables TEXT NOT NULL,  -- separated by commas
        seen BLOB NOT NULL,
        series BLOB NOT NULL,  -- float64 [variables, hours]
        UNIQUE (issued_at, station)
    )""",
    "CREATE INDEX runs_by_end ON runs (station, end_hour)",
    """CREATE TABLE held (
        station TEXT NOT NULL,
        reading BLOB NOT NULL,  -- messages.Reading as MessagePack
        arrival BLOB NOT NULL,  -- clock.Arrival as MessagePack
        UNIQUE (station, reading)
    )""",
    """CREATE TABLE batches (  -- forecasts that were issued together
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        pollutant TEXT NOT NULL,
        origin INTEGER NOT NULL,
        issued_at INTEGER NOT NULL,
        expires_at INTEGER NOT NULL,
        model TEXT NOT NULL,
        leads TEXT NOT NULL,  -- the fixed leads, as JSON
        heads BLOB NOT NULL,  -- forecasts.HEAD [forecasts]
        record BLOB NOT NULL  -- float32 [forecasts, leads, columns], starting with value, q10, q50, q90
    )""",
    "CREATE INDEX batches_by_origin ON batches (origin, pollutant)",
    """CREATE TABLE series (  -- every lead of a batch, until it is pruned
        batch INTEGER PRIMARY KEY,
        tenths BLOB NOT NULL  -- uint16 [forecasts, 4, horizon], in 0.1 ug/m3
    )""",
    """CREATE TABLE outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        pollutant TEXT NOT NULL,
        batch INTEGER NOT NULL,  -- 0 clears the retained forecasts
        stations BLOB NOT NULL  -- int32, those that the broker has yet to accept
    )""",
    """CREATE TABLE retained (  -- the batch that holds each station's current forecast, or 0
        pollutant TEXT NOT NULL,
        station INTEGER NOT NULL,
        batch INTEGER NOT NULL,
        PRIMARY KEY (pollutant, station)
    ) WITHOUT ROWID""",
    """CREATE TABLE calibration (
        model TEXT PRIMARY KEY,
        origin INTEGER NOT NULL,  -- the last that it learnt from
        width INTEGER NOT NULL,
        state BLOB NOT NULL  -- float32 [stations, width]
    )""",
)


class Database:
    def __init__(self, state_dir: Path, create: bool) -> None:
        self.path = state_dir / FILE_NAME
        if not create and not self.path.exists():
            raise InputError(f"{state_dir}: is not a state folder (it has no {FILE_NAME})")
        state_dir.mkdir(parents=True, exist_ok=True)
        try:
            connection = sqlite3.connect(self.path, isolation_level=None, timeout=60)
            self._connection = connection
            self.execute, self.executemany, self.close = connection.execute, connection.executemany, connection.close
            self._prepare()
        except sqlite3.Error as error:
            raise InputError(f"{self.path}: {error}") from None
        self._data_version = self.value("PRAGMA data_version")

    def _prepare(self) -> None:
        version = self.value("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise InputError(f"{self.path}: has format {version}, but this aircast reads up to {FORMAT_VERSION}")
        self.execute("PRAGMA journal_mode = WAL")
        self.execute("PRAGMA synchronous = FULL")
        self.execute("PRAGMA journal_size_limit = 67108864")  # gives back the disk after a large import
        if not version:
            with self.transaction():
                if not self.value("PRAGMA user_version"):  # unless another process came first
                    for statement in (*SCHEMA, f"PRAGMA user_version = {FORMAT_VERSION}"):
                        self.execute(statement)

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        """All or nothing, and on disk when it ends."""
        self.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        with self._connection:
            yield

    def changed_elsewhere(self) -> bool:
        """Whether another process has written since the last call."""
        before, self._data_version = self._data_version, self.value("PRAGMA data_version")
        return before != self._data_version

    def value(self, query: str, *parameters: Any) -> Any:
        row = self.execute(query, parameters).fetchone()
        return row[0] if row else None

    def recall(self, key: str) -> Any:
        return self.value("SELECT value FROM meta WHERE key = ?", key)

    def remember(self, key: str, value: Any) -> None:
        if self.recall(key) != value:
            self.execute("REPLACE INTO meta VALUES (?, ?)", (key, value))
