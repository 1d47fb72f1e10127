"""This module gives the stored readings, runs and forecasts as tables, in chunks, so that memory stays flat."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from aircast.core import quality
from aircast.core.times import HOUR_S
from aircast.core.variables import VARIABLES
from aircast.io.feeds.samples import Sample
from aircast.io.messages import Reading, tabulate
from aircast.io.tables import observations_frame, runs_frame
from aircast.models.inputs.history import History
from aircast.store import Store
from aircast.store.tables.forecasts import SERIES
from aircast.store.tables.observations import LAST_HOUR

BLOCK_ROWS = 200_000
BLOCK_RUNS = 2000
_KEYS = ["issued_at", "time", "station", "provider", "arrived_at", "replaced_at"]
_COLUMNS = [*_KEYS, *(name + end for name in VARIABLES for end in ("", "_flag"))]

Frames = Iterator[pd.DataFrame]


class Selection(NamedTuple):
    """A selection narrows an export to one variable, and to the hours, issue times or origins in a span."""

    only: str | None = None
    first: int = 0
    last: int = LAST_HOUR


def observation_frames(store: Store, selection: Selection) -> Frames:
    """Yield the raw values. Each has its own flag, or else quality control's."""
    return _same_columns(lambda: _observation_blocks(store, selection), ["time", "station"], selection.only)


def superseded_frames(store: Store, selection: Selection) -> Frames:
    """Yield the values that were corrected or replaced, each with the time at which that happened."""

    def blocks() -> Frames:
        for readings, replaced_at in store.observations.superseded(selection.first, selection.last):
            yield observations_frame(readings).assign(replaced_at=pd.to_datetime(replaced_at, unit="s", utc=True))

    return _same_columns(blocks, ["time", "station", "replaced_at"], selection.only)


def held_frames(store: Store, selection: Selection) -> Frames:
    """Yield what came before its time, with the time that it claimed and the time at which it arrived."""
    readings, times = [], []
    for _, _, item, arrival in store.held.all():
        if isinstance(item, Sample):
            values = [item.values.get(column, (np.nan,))[0] for column in range(len(VARIABLES))]
            flags = {column: flag for column, (_, flag) in item.values.items() if flag}
            start, reading = item.start, Reading(item.station, item.hour, values, flags)
        elif isinstance(item, Reading):
            start, reading = item.hour * HOUR_S, item
        else:
            continue
        if selection.first <= reading.hour <= selection.last:
            readings.append(reading)
            times.append((start, arrival.wall))
    frames = []
    if readings:
        time, arrived_at = (pd.to_datetime(each, utc=True) for each in np.array(times, np.int64).T.astype("M8[s]"))
        frames.append(observations_frame(tabulate(readings)).assign(time=time, arrived_at=arrived_at))
    return _same_columns(lambda: iter(frames), ["time", "station", "arrived_at"], selection.only)


def run_frames(store: Store, selection: Selection) -> Frames:
    def blocks() -> Frames:
        runs = store.runs.all(selection.first, selection.last)
        while block := list(islice(runs, BLOCK_RUNS)):
            yield runs_frame(block)

    return _same_columns(blocks, ["issued_at", "time", "station"], selection.only)


def forecast_frames(store: Store, selection: Selection) -> Frames:
    """Yield the last revisions: every lead while it is kept, and the fixed leads after that."""
    columns = ["origin", "station", "lead_h", *SERIES, "pollutant", "revision"]
    return in_blocks(_forecast_parts(store, selection), columns)


def in_blocks(parts: Iterable[dict[str, np.ndarray]], columns: list[str]) -> Frames:
    """Join many small sets of columns into frames of about BLOCK_ROWS. `origin` turns from hours into times."""

    def frame(block: list[dict[str, np.ndarray]]) -> pd.DataFrame:
        joined = pd.DataFrame(
            {name: np.concatenate([part[name] for part in block] or [np.zeros(0)]) for name in columns}
        )
        return joined.assign(origin=pd.to_datetime(joined.origin.astype(np.int64) * HOUR_S, unit="s", utc=True))

    block, rows = [], 0
    for part in parts:
        block.append(part)
        if (rows := rows + len(part["origin"])) >= BLOCK_ROWS:
            yield frame(block)
            block, rows = [], 0
    yield frame(block)


def _observation_blocks(store: Store, selection: Selection) -> Frames:
    hours = max(BLOCK_ROWS // max(len(store.roster.names), 1), 24)
    first = store.observations.next_hour(selection.first)
    while first is not None and first <= selection.last:
        end = min(first + hours, selection.last + 1)
        history = History(first, end)  # one hour more than is written, which a verdict may need
        history.add_stations(store.roster.names)
        chunks = list(store.observations.between(first - quality.LOOKBACK_H, history.last, BLOCK_ROWS // 4))
        for chunk in chunks:
            history.put(chunk)
        verdicts = {variable: history.verdicts(variable) for variable in VARIABLES}
        for chunk in chunks:
            chunk = chunk.take((chunk.hour >= first) & (chunk.hour < history.last))
            at = (chunk.station, chunk.hour - history.last - 1)
            judged = np.column_stack([verdicts[variable][at] for variable in VARIABLES]).astype(np.uint16)
            flags = np.where((chunk.flags == 0) & (judged != 0), judged + len(chunk.flag_names) - 1, chunk.flags)
            yield observations_frame(
                replace(chunk, flags=flags, flag_names=[*chunk.flag_names, *quality.FLAG_NAMES[1:]])
            )
        first = store.observations.next_hour(history.last)


def _same_columns(blocks: Callable[[], Frames], keys: list[str], only: str | None) -> Frames:
    """A first pass finds the columns that occur anywhere, and their types."""
    others = {name + end for name in VARIABLES if only not in (None, name) for end in ("", "_flag")}
    kinds = {str(name): kind for frame in blocks() for name, kind in frame.dtypes.items() if name not in others}
    if not kinds:
        yield pd.DataFrame(columns=keys)
    for frame in blocks():
        gaps = {
            name: pd.Series(dtype=kind).reindex(frame.index, fill_value="" if name.endswith("_flag") else np.nan)
            for name, kind in kinds.items()
            if name not in frame
        }
        yield frame.assign(**gaps)[[name for name in _COLUMNS if name in kinds]]


def _forecast_parts(store: Store, selection: Selection) -> Iterator[dict[str, np.ndarray]]:
    names = np.array(store.roster.names, object)
    for origin, pollutant in store.forecasts.origins(selection.first, selection.last):
        for batch in (
            store.forecasts.final(pollutant, origin, series=True) if selection.only in (None, pollutant) else ()
        ):
            if batch.values is None:
                leads, series = np.array(batch.leads), batch.record[..., : len(SERIES)]
            else:
                leads, series = np.arange(1, batch.values.shape[2] + 1), batch.values.transpose(0, 2, 1)
            heads = np.repeat(batch.heads, len(leads))
            yield {
                "origin": np.full(len(heads), origin),
                "station": names[heads["station"]],
                "lead_h": np.tile(leads, len(batch.heads)),
                **dict(zip(SERIES, series.reshape(-1, len(SERIES)).astype(float).round(2).T, strict=True)),
                "pollutant": np.full(len(heads), pollutant, object),
                "revision": heads["revision"],
            }
