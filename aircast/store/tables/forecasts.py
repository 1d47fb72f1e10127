"""This module keeps the issued forecasts, in the batches in which they were made.

Concentrations are stored as 16-bit counts of the resolution that their batch names, and are given back in µg/m³.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from aircast.core.clock import EARLY_S
from aircast.core.pollutants import POLLUTANTS, STEPS, from_steps
from aircast.core.records import UsedRuns
from aircast.core.times import HOUR_S
from aircast.models.calibration import RECORD
from aircast.store.arrays import ArrayLayout, lengths
from aircast.store.database import Database
from aircast.store.tables.outbox import retained_rows
from aircast.store.tables.roster import Roster

HEADS = ArrayLayout(
    ("station", "<i4"),
    ("revision", "<i4"),
    ("observed_hours", "<i4"),
    ("newest_observation", "<i4"),  # hour; -1 for none
    ("model_run", "<i8"),  # seconds; 0 for none
    ("provisional", "|b1"),
)
HEAD = HEADS.dtype
SERIES = RECORD[:4]  # value, q10, q50, q90
RESTORED_AT = "restored_at"  # in `meta`: when a daemon first ran on this state after a restore or a repair
_COLUMNS = "pollutant, origin, issued_at, expires_at, model, resolution, heads, record"


class Batch(NamedTuple):
    """A batch holds forecasts of one pollutant and origin that were issued together, in the order of station ids."""

    pollutant: str
    origin: int
    issued_at: int
    expires_at: int
    model: str
    leads: list[int]  # the fixed leads
    heads: np.ndarray  # HEAD [forecasts]
    record: np.ndarray  # float32 [forecasts, leads, calibration.RECORD]
    values: np.ndarray | None  # float32 [forecasts, SERIES, horizon] µg/m³; None once pruned, or if not asked for
    runs: UsedRuns | None = None

    def take(self, rows: np.ndarray) -> "Batch":
        return self._replace(
            heads=self.heads[rows],
            record=self.record[rows],
            values=None if self.values is None else self.values[rows],
            runs=self.runs and self.runs.take(rows),
        )


@lru_cache(maxsize=256)
def record_layout(leads: Sequence[int], providers: Sequence[str], columns: tuple[str, ...] = RECORD) -> ArrayLayout:
    return ArrayLayout(
        ("steps", "<u2", SERIES, leads),
        ("columns", "<f4", leads, columns[len(SERIES) :]),
        ("run_issued_at", "<i8", providers),
        ("runs", "<f4", providers, leads),
    )


@lru_cache(maxsize=256)
def _series_layout(leads: Sequence[int]) -> ArrayLayout:
    return ArrayLayout(("steps", "<u2", SERIES, leads), fill={"steps": STEPS + 1})


class ForecastTable:
    """This table keeps every lead of recent forecasts, and the fixed leads of all."""

    def __init__(self, db: Database, roster: Roster) -> None:
        self._db = db
        self._roster = roster

    def add(self, batch: Batch) -> int:
        """Store a batch, and return its number."""
        assert batch.values is not None
        pollutant, pack = POLLUTANTS[batch.pollutant], self._db.arrays.pack
        runs = batch.runs or UsedRuns((), np.zeros(1), np.zeros(1))
        layout = record_layout(tuple(batch.leads), tuple(runs.providers), RECORD[: batch.record.shape[2]])
        record = layout.rows(
            steps=pollutant.steps(batch.record[..., : len(SERIES)].swapaxes(1, 2)),
            columns=batch.record[..., len(SERIES) :],
            run_issued_at=runs.issued_at,
            runs=runs.values,
        )
        fields = (*batch[:5], pollutant.resolution, pack(batch.heads, HEADS), pack(record, layout))
        number = self._db.execute(f"INSERT INTO batches ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", fields).lastrowid
        steps = pack(pollutant.steps(batch.values), _series_layout(range(1, batch.values.shape[2] + 1)))
        self._db.execute("INSERT INTO series VALUES (?, ?)", (number, steps))
        return int(number or 0)

    def get(self, number: int, series: bool = True) -> Batch:
        arrays = self._db.arrays
        query = f"SELECT {_COLUMNS} FROM batches WHERE id = ?"
        *label, resolution, heads, packed = self._db.execute(query, (number,)).fetchone()
        providers, leads = arrays.layout_of(packed).axes["runs"]
        rows = arrays.unpack([packed], record_layout(leads, providers))
        record = np.concatenate([from_steps(rows["steps"], resolution).swapaxes(1, 2), rows["columns"]], axis=2)
        runs = UsedRuns(tuple(providers), rows["run_issued_at"], rows["runs"]) if providers else None
        values = None
        if series and (packed := self._db.value("SELECT steps FROM series WHERE batch = ?", number)):
            steps = arrays.unpack([packed], _series_layout(arrays.layout_of(packed).axes["steps"][1]))["steps"]
            values = from_steps(steps, resolution)
        return Batch._make([*label, list(leads), arrays.unpack([heads], HEADS), record, values, runs])

    def numbers(self, pollutant: str, origin: int) -> list[int]:
        """List an origin's batches in the order of issue."""
        return self._db.column(
            "SELECT id FROM batches WHERE origin = ? AND pollutant = ? ORDER BY id", origin, pollutant
        )

    def final(self, pollutant: str, origin: int, series: bool = False) -> Iterator[Batch]:
        """Yield an origin's batches, cut down to each station's last revision."""
        revised: set[int] = set()
        for number in reversed(self.numbers(pollutant, origin)):
            batch = self.get(number, series)
            stations = batch.heads["station"].tolist()
            yield (
                batch
                if revised.isdisjoint(stations)
                else batch.take(np.array([each not in revised for each in stations]))
            )
            revised.update(stations)

    def current(self, pollutant: str, leads: Sequence[int], station: int | None = None) -> np.ndarray:
        """Return a row for each station's retained forecast. Given a `station`, only its row is filled.

        A row has `origin` (0 where there is none), `expires_at`, the fields of HEAD, and `values` [SERIES, leads] in
        µg/m³, which are NaN beyond the forecast's horizon.
        """
        fields = [("origin", "i8"), ("expires_at", "i8"), *HEAD.descr, ("values", "f4", (len(SERIES), len(leads)))]
        result = np.zeros(len(self._roster.names), fields)
        result["newest_observation"], result["values"] = -1, np.nan
        query = """SELECT heads, CASE WHEN ? THEN steps END, resolution, id, origin, expires_at
            FROM batches JOIN series ON batch = id
            WHERE id IN (SELECT batch FROM retained WHERE channel = ? AND subject BETWEEN ? AND ?)"""
        bounds = (0, len(result)) if station is None else (station, station)
        if not (found := self._db.execute(query, (len(leads), pollutant, *bounds)).fetchall()):
            return result
        packed_heads, packed_steps, *labels = zip(*found, strict=True)
        resolution, number, origin, expires_at = (np.repeat(each, lengths(packed_heads)) for each in labels)
        heads = self._db.arrays.unpack(packed_heads, HEADS)
        asked = np.flatnonzero((heads["station"] >= bounds[0]) & (heads["station"] <= bounds[1]))
        rows = asked[retained_rows(self._db, pollutant, number[asked], heads["station"][asked])]
        columns = {name: heads[name][rows] for name in HEADS.axes}
        columns |= {"origin": origin[rows], "expires_at": expires_at[rows]}
        if len(leads):
            steps = self._db.arrays.unpack(packed_steps, _series_layout(tuple(leads)))["steps"][rows]
            columns["values"] = np.where(steps > STEPS, np.nan, from_steps(steps, resolution[rows, None, None]))
        for name, column in columns.items():
            result[name][columns["station"]] = column
        return result

    def first_revision(self, origin: int) -> int:
        """Return the lowest number that a new revision of this origin may have.

        A restored state cannot know which numbers were published after its backup. Revisions are at least a second
        apart, so for origins that could have been issued before the restore, it counts on from the seconds since then.
        """
        elapsed_s = (self._db.recall(RESTORED_AT) or 0) - ((origin + 1) * HOUR_S - EARLY_S)
        return int(np.clip(elapsed_s, 0, 2_000_000_000))

    def origins(self, first: int = 0, last: int = 1 << 31) -> list[tuple[int, str]]:
        query = "SELECT DISTINCT origin, pollutant FROM batches WHERE origin BETWEEN ? AND ? ORDER BY 1, 2"
        return self._db.execute(query, (first, last)).fetchall()

    def next_origin(self, first: int) -> int | None:
        """Find the earliest origin from `first` on that has forecasts."""
        return self._db.value("SELECT min(origin) FROM batches WHERE origin >= ?", first)

    def models(self, pollutant: str, first: int, last: int) -> list[str]:
        """Name the models that forecast from any of these origins."""
        query = "SELECT DISTINCT model FROM batches WHERE origin BETWEEN ? AND ? AND pollutant = ?"
        return self._db.column(query, first, last, pollutant)

    def prune(self, before: int) -> None:
        """Keep only the fixed leads of origins before this one, unless they may still have to be published."""
        # Ids rise with origins, so bounding them spares reading the series that stay. One out of order goes later.
        self._db.execute(
            """DELETE FROM series WHERE batch IN (
                SELECT batch FROM series CROSS JOIN batches ON id = batch WHERE origin < ?1 AND batch <= (
                    SELECT max(id) FROM batches WHERE origin = (SELECT max(origin) FROM batches WHERE origin < ?1))
                EXCEPT SELECT batch FROM outbox WHERE channel NOT LIKE '%/%'
                EXCEPT SELECT batch FROM retained WHERE channel NOT LIKE '%/%')""",
            (before,),
        )
