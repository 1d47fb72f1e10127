"""This module opens any table file as Arrow columns that remember their line numbers, a few megabytes at a time."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from aircast.core.errors import InputError
from aircast.io.tables.cells import unguard
from aircast.io.tables.layout import Layout
from aircast.io.tables.report import Report, quoted
from aircast.io.tables.text import LARGEST_FILE, MOST_COLUMNS, Score, TableName, Text, kind_of, open_texts, unpacked

BATCH_CELLS = 1 << 21  # of Parquet


class Words(NamedTuple):
    """This is a column as its distinct texts, so that each is looked at once."""

    codes: np.ndarray  # [rows], into `texts`
    texts: list[str]

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def spread(self, by_text: Sequence) -> np.ndarray:
        """[rows] from what each text stands for."""
        return np.asarray(by_text)[self.codes]


@dataclass
class Sheet:
    """A sheet holds some or all of the rows under one header."""

    source: TableName
    titles: list[list[str]]
    headings: list[str]
    columns: list[pa.ChunkedArray]  # text, null where empty; from Parquet, any type
    lines: np.ndarray  # [rows]
    delimiter: str | None  # None for Parquet, whose text is taken as it is
    short_lines: Sequence[int] = ()  # that had fewer cells than the header
    report: Report | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def fault(self, cause: str, row: int | None = None, column: int | None = None) -> InputError:
        line = None if row is None else int(self.lines[row])
        return self.source.fault(cause, line, None if column is None else self.headings[column])

    def need(self, cause: str, option: str, value: str, row: int | None = None, column: int | None = None) -> None:
        """Ask for an option. With a report this returns, so that the caller can go on with a guess."""
        option = f"{option} {shlex.quote(value)}" if value.isprintable() else f"{option} TEXT"
        if self.report is None:
            raise self.fault(f"{cause}; give {option}", row, column)
        self.report.need(self.fault(cause, row, column), option)

    def keep(self, rows: np.ndarray) -> None:
        """Drop the rows where this mask is false."""
        if not rows.all():
            mask = array_of(rows.astype(np.uint8)).cast(pa.bool_())
            self.columns, self.lines = [column.filter(mask) for column in self.columns], self.lines[rows]

    def part(self, rows: np.ndarray) -> "Sheet":
        part = replace(self)
        part.keep(rows)
        return part

    def cell(self, row: int, column: int) -> str:
        value = self.columns[column][int(row)]
        return str(value.cast(pa.string())).strip() if value.is_valid else ""

    def cells(self, row: int) -> list[str]:
        return [self.cell(row, column) for column in range(len(self.columns))]

    def distinct(self, column: int) -> tuple[np.ndarray, pa.Array]:
        """Codes [rows] into the column's distinct cells as text, of which one may be null."""
        cells = self.columns[column]
        try:
            if pa.types.is_dictionary(cells.type):
                whole = cells.unify_dictionaries().combine_chunks()
                codes = pc.dictionary_encode(whole.indices, null_encoding="encode")
                return numbers_of(codes.indices), whole.dictionary.take(codes.dictionary).cast(pa.string())
            cells = cells.cast(pa.string()) if pa.types.is_null(cells.type) else cells
            codes = pc.dictionary_encode(cells, null_encoding="encode").combine_chunks()
            return numbers_of(codes.indices), codes.dictionary.cast(pa.string())
        except pa.ArrowException:
            raise self.fault(f"cannot be read from the type {cells.type}", column=column) from None

    def words(self, column: int) -> Words:
        codes, cells = self.distinct(column)
        texts = [text or "" for text in cells.to_pylist()]
        return Words(codes, texts if self.delimiter is None else [unguard(text) for text in texts])

    def matches(self, column: int, pattern: str) -> np.ndarray:
        """bool [rows]: whether the pattern is found in the cell."""
        codes, cells = self.distinct(column)
        found = pc.and_kleene(cells.is_valid(), pc.match_substring_regex(cells, pattern))
        return numbers_of(found.cast(pa.uint8())).view(bool)[codes]


def numbers_of(array: pa.Array) -> np.ndarray:
    """A view of numbers without nulls. `to_numpy` would import pandas, which takes as long as reading a big file."""
    return np.from_dlpack(array)


def array_of(numbers: np.ndarray) -> pa.Array:
    """The inverse of `numbers_of`, for contiguous numbers. `pa.array` and `pa.scalar` would import pandas too."""
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, pa.py_buffer(numbers)])


def is_text(column: pa.ChunkedArray) -> bool:
    kind = column.type
    return not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def combinations(*codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct combinations of some columns' codes: the first row of each, and each row's number."""
    key = np.zeros(len(codes[0]), np.int64)
    for each in codes:
        if int(key.max()) * int(np.ptp(each)) >= 1 << 62:
            key = np.unique(key, return_inverse=True)[1]
        key = key * (int(np.ptp(each)) + 1) + (each - each.min())
    # Rows come in runs, so only the first of each run is sorted.
    starts = np.flatnonzero(np.diff(key, prepend=-1))
    _, first, number = np.unique(key[starts], return_index=True, return_inverse=True)
    return starts[first], np.repeat(number, np.diff(starts, append=len(key)))


def open_tables(path: Path, layout: Layout, score: Score, wanted: str, report: Report) -> Iterator[Iterator[Sheet]]:
    """Each table of a file, as its batches of rows."""
    for name, place in unpacked(path, report):
        if kind_of(name, place) == "Parquet":
            yield _parquet_batches(TableName(name, "row"), place, score, wanted)
        else:
            for text in open_texts(name, place, layout, score, wanted, report):
                yield (_regular(text, line, block) or _ragged(text, line, block) for line, block in text.blocks())


def open_sheets(path: Path, layout: Layout, score: Score, wanted: str) -> Iterator[Sheet]:
    return chain.from_iterable(open_tables(path, layout, score, wanted, Report()))


def _parquet_batches(source: TableName, path: Path, score: Score, wanted: str) -> Iterator[Sheet]:
    try:
        about = pyarrow.parquet.read_metadata(path)
        size = sum(about.row_group(index).total_byte_size for index in range(about.num_row_groups))
        if size > LARGEST_FILE or about.num_columns > MOST_COLUMNS:
            raise source.fault(f"has over {MOST_COLUMNS:,} columns or {LARGEST_FILE >> 30} GiB unpacked; split it")
        names = [field.name for field in about.schema.to_arrow_schema() if not pa.types.is_nested(field.type)]
        if not score(names):
            raise source.fault(f"found no header with {wanted}. It has {quoted(', '.join(names))}")
        first = 1
        # As dictionaries, a long text in every row costs its length once.
        with pyarrow.parquet.ParquetFile(path, read_dictionary=names, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_CELLS // len(names), columns=list(dict.fromkeys(names))):
                batch.validate(full=True)
                table = pa.Table.from_batches([batch])
                yield Sheet(source, [], table.column_names, table.columns, np.arange(len(table)) + first, None)
                first += len(table)
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise source.fault(f"is a damaged or unfinished Parquet file ({quoted(error)})") from None


def _regular(text: Text, line: int, block: str) -> Sheet | None:
    """The quick way, for a block in which every line is one full row."""
    if text.delimiter == " " or f'{text.delimiter} "' in block:
        return None
    data, names = block.encode(), [str(index) for index in range(len(text.headings))]
    # A copy that Arrow owns: its threads may let go of it late, and releasing Python's bytes during exit aborts.
    body = pa.allocate_buffer(len(data))
    memoryview(body).cast("B")[:] = data
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=text.delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != block.count("\n") + (block[-1] != "\n"):  # a stray quote swallows lines without a word
        return None
    return Sheet(text.source, text.titles, text.headings, table.columns, np.arange(len(table)) + line, text.delimiter)


def _ragged(text: Text, line: int, block: str) -> Sheet:
    if block.count("\n") * len(text.headings) > 1_000_000 + 4 * len(block):
        raise text.source.fault(f"most rows are far shorter than the header's {len(text.headings):,} columns", line)
    rows = list(text.rows(line, block))
    cells = zip(*(cells for _, cells, _ in rows), strict=True) if rows else [()] * len(text.headings)
    columns = [pa.chunked_array([[cell or None for cell in column]], pa.string()) for column in cells]
    lines = np.array([line for line, _, _ in rows], np.int64)
    short = [line for line, _, short in rows if short]
    return Sheet(text.source, text.titles, text.headings, columns, lines, text.delimiter, short)
