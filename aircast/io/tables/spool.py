"""This module keeps large tables in temporary files, so that reading takes little memory however large they are."""

import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from tempfile import SpooledTemporaryFile, TemporaryFile

import numpy as np
import pyarrow as pa

from aircast.io.tables.hours import TimedValues
from aircast.io.tables.sheets import Sheet, Words, array_of

HELD_BYTES = 400 << 20  # of memory, that a table may take to be read in one piece
ROW_BYTES, VALUE_BYTES = 150, 50  # that reading takes beside the cells themselves
PARTS = 64  # of a larger one
SPOOLED_BYTES = 16 << 20  # of values that stay in memory
CHUNK_ROWS = 200_000


def whole_stations(batches: Iterator[Sheet], stations: Callable[[Sheet], Words], values: int) -> Iterator[Sheet]:
    """A table's batches, regrouped so that all rows of a station are in one sheet. A row holds so many `values`."""
    held: list[Sheet] = []
    size = 0
    for batch in batches:
        held.append(batch)
        if (size := size + _weight(batch, values)) > HELD_BYTES:
            break
    else:
        yield from [_joined(held)] if held else []
        return
    with TemporaryFile() as file:
        places: list[list[int]] = [[] for _ in range(PARTS)]
        every_batch = chain((held.pop(0) for _ in range(len(held))), batches)
        for batch in _gathered(([each] for each in every_batch), values):
            # Otherwise `take` would join the chunks again for every part.
            batch.columns = [pa.chunked_array([column.combine_chunks()]) for column in batch.columns]
            words = stations(batch)
            part_of = words.spread([zlib.crc32(text.encode()) % PARTS for text in words.texts])
            for part in np.flatnonzero(np.bincount(part_of)).tolist():
                indices = array_of(chosen := np.flatnonzero(part_of == part))
                places[part].append(file.tell())
                pickle.dump(([column.take(indices) for column in batch.columns], batch.lines[chosen]), file, 5)

        def load(offset: int) -> Sheet:
            file.seek(offset)
            columns, lines = pickle.load(file)
            return replace(batch, columns=columns, lines=lines)

        yield from _gathered((map(load, offsets) for offsets in places), values)


def _weight(sheet: Sheet, values: int) -> int:
    """The memory that reading it takes."""
    return sum(column.nbytes for column in sheet.columns) + (ROW_BYTES + VALUE_BYTES * values) * len(sheet)


def _gathered(groups: Iterable[Iterable[Sheet]], values: int) -> Iterator[Sheet]:
    """Join whole groups until they weigh an eighth of HELD_BYTES. Stations and times are parsed once a sheet."""
    held: list[Sheet] = []
    size = 0
    for group in groups:
        known = len(held)
        held += group
        if (size := size + sum(_weight(each, values) for each in held[known:])) > HELD_BYTES // 8:
            size = 0
            yield _joined(held)
    yield from [_joined(held)] if held else []


def _joined(sheets: list[Sheet]) -> Sheet:
    """This empties the list, so that the caller holds no second reference to the cells."""
    by_column = zip(*(sheet.columns for sheet in sheets), strict=True)
    columns = [
        pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type) for parts in by_column
    ]
    whole = replace(sheets[0], columns=columns, lines=np.concatenate([sheet.lines for sheet in sheets]))
    sheets.clear()
    return whole


class ValueSpool:
    """This class takes values in any order, and gives them back a few days at a time."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(SPOOLED_BYTES)  # noqa: SIM115
        # For each block: its offset, its type of record, its days, and the first row of each and the end.
        self._blocks: list[tuple[int, np.dtype, np.ndarray, np.ndarray]] = []

    def add(self, block: TimedValues, day: np.ndarray) -> None:
        order = np.argsort(day, kind="stable")
        starts = np.flatnonzero(np.diff(day[order], prepend=-1))
        kind = block.take(order[:0]).records().dtype
        self._blocks.append((self._file.tell(), kind, day[order[starts]], np.append(starts, len(day))))
        for first in range(0, len(order), CHUNK_ROWS // 4):
            self._file.write(block.take(order[first : first + CHUNK_ROWS // 4]).records().view(np.uint8).data)

    def chunks(self) -> Iterator[list[TimedValues]]:
        """In order of time. The blocks of a chunk are in the order in which they were added."""
        with self._file:
            if not self._blocks:
                return
            days = np.concatenate([days for _, _, days, _ in self._blocks])
            rows = np.bincount(days, np.concatenate([np.diff(starts) for *_, starts in self._blocks])).cumsum()
            ends = np.append(np.flatnonzero(np.diff(rows // CHUNK_ROWS)) + 1, len(rows))
            for bounds in zip([0, *ends], ends, strict=False):
                blocks = []
                for offset, kind, days, starts in self._blocks:
                    first, end = starts[days.searchsorted(bounds)].tolist()
                    if first < end:
                        self._file.seek(offset + first * kind.itemsize)
                        records = np.frombuffer(self._file.read((end - first) * kind.itemsize), kind)
                        blocks.append(TimedValues.of(records))
                yield from [blocks] if blocks else []
