"""Observations and model runs from the design's own tables."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from aircast.records import Readings, Run
from aircast.tables.layout import Layout, Note, ignore
from aircast.tables.spreadsheet import unguard
from aircast.times import HOUR_S
from aircast.variables import VARIABLES


def _frame(paths: Sequence[Path]) -> pd.DataFrame:
    frames = []
    for path in paths:
        if path.suffix == ".parquet":
            frames.append(pd.read_parquet(path))
        else:
            frames.append(pd.read_csv(path, converters={"station": unguard}, float_precision="round_trip"))
    return pd.concat(frames, ignore_index=True)


def _seconds(column: pd.Series) -> np.ndarray:
    return pd.to_datetime(column, utc=True).to_numpy("datetime64[s]").astype(np.int64)


def read_observations(paths: Sequence[Path], layout: Layout | None = None, note: Note = ignore) -> Readings:
    frame = _frame(paths)
    frame = frame.assign(time=_seconds(frame["time"]) // HOUR_S).groupby(["time", "station"], as_index=False).first()
    station, names = pd.factorize(frame["station"], sort=True)
    flags = frame.reindex(columns=[f"{name}_flag" for name in VARIABLES]).astype(object).fillna("").to_numpy().ravel()
    codes, words = pd.factorize(np.append("", flags))
    codes[np.array([word.startswith("qc-") for word in words])[codes]] = 0
    values = frame.reindex(columns=list(VARIABLES)).to_numpy(float).copy()
    note(f"read {len(frame):,} rows")
    flags = codes[1:].astype(np.uint16).reshape(values.shape)
    return Readings(list(names), station, frame["time"].to_numpy(), values, flags, list(words))


def read_runs(paths: Sequence[Path], layout: Layout | None = None, note: Note = ignore) -> list[Run]:
    if not paths:
        return []
    frame = _frame(paths)
    hour, issued = _seconds(frame["time"]) // HOUR_S, _seconds(frame["issued_at"])
    columns = {name: frame[name].to_numpy(float) for name in VARIABLES if name in frame}
    runs = []
    for rows in frame.groupby([issued, "station"]).indices.values():
        start = int(hour[rows].min())
        values = {name: np.full(hour[rows].max() + 1 - start, np.nan) for name in columns}
        for name, column in columns.items():
            values[name][hour[rows] - start] = column[rows]
        runs.append(Run(frame["station"].iloc[rows[0]], int(issued[rows[0]]), start, values))
    note(f"read {len(runs):,} runs")
    return runs
