"""The SQLite file: its format version and its transactions."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aircast.errors import InputError

FILE_NAME = "aircast.db"
FORMAT_VERSION = 1

SCHEMA = ("CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID",)


class Database:
    def __init__(self, state_dir: Path, create: bool, schema: Sequence[str]) -> None:
        self.path = state_dir / FILE_NAME
        if not create and not self.path.exists():
            raise InputError(f"{state_dir}: is not a state folder (it has no {FILE_NAME})")
        state_dir.mkdir(parents=True, exist_ok=True)
        try:
            connection = sqlite3.connect(self.path, isolation_level=None, timeout=60)
            self._connection = connection
            self.execute, self.executemany, self.close = connection.execute, connection.executemany, connection.close
            self._prepare(schema)
        except sqlite3.Error as error:
            raise InputError(f"{self.path}: {error}") from None
        self._data_version = self.value("PRAGMA data_version")

    def _prepare(self, schema: Sequence[str]) -> None:
        version = self.value("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise InputError(f"{self.path}: has format {version}, but this aircast reads up to {FORMAT_VERSION}")
        self.execute("PRAGMA journal_mode = WAL")
        self.execute("PRAGMA synchronous = FULL")
        self.execute("PRAGMA journal_size_limit = 67108864")  # gives back the disk after a large import
        if not version:
            with self.transaction():
                if not self.value("PRAGMA user_version"):  # unless another process came first
                    for statement in (*schema, f"PRAGMA user_version = {FORMAT_VERSION}"):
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
