"""This module reads columns of numbers, in whichever notation a file uses."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aircast.core.missing import means_no_value
from aircast.core.units import compass_degrees, is_unit
from aircast.io.tables.cells import GROUPS, NUMBERS, number, unguard
from aircast.io.tables.layout import Layout
from aircast.io.tables.report import Report, listed, quoted
from aircast.io.tables.sheets import Sheet, array_of, is_text, numbers_of

_NAN = array_of(np.array([np.nan]))[0]


class Numbers(NamedTuple):
    """These are a column's numbers, and its other text, whose sense depends on each row's variable."""

    values: np.ndarray  # float64 [rows]; NaN where empty, infinite or text
    codes: np.ndarray | None = None  # [rows], the keys of `texts`
    texts: Mapping[int, tuple[float, str]] = {}  # a leading number or NaN, and the rest


def _floats(cells: pa.ChunkedArray) -> np.ndarray:
    """NaN for nulls and infinities."""
    values = numbers_of(pc.coalesce(cells.cast(pa.float64(), safe=False), _NAN).combine_chunks())
    values = values.round(9) if pa.types.is_decimal(cells.type) else values
    return np.where(np.isinf(values), np.nan, values)


def _plain(cells: pa.ChunkedArray) -> np.ndarray | None:
    try:
        # A cast that fails is slow to say so, so try the top first.
        cells.slice(0, 1000).cast(pa.float64(), safe=False)
        return None if pa.types.is_boolean(cells.type) else _floats(cells)
    except pa.ArrowException:
        return None


def read_numbers(sheet: Sheet, columns: list[int], layout: Layout) -> dict[int, Numbers]:
    """All at once, because one column's `1,5` settles another's `1,234`."""
    points = layout.decimal == "point" or (not layout.decimal and sheet.delimiter in (",", None))
    plain = {
        column: _plain(sheet.columns[column]) for column in columns if points or not is_text(sheet.columns[column])
    }
    found = {column: Numbers(values) for column, values in plain.items() if values is not None}
    if not (distinct := {column: sheet.distinct(column) for column in columns if column not in found}):
        return found
    readings = {column: _readings(cells) for column, (_, cells) in distinct.items()}
    marks = {column: _marks(reading) for column, reading in readings.items()}
    others = set().union(*marks.values())
    if points and not layout.decimal and sheet.delimiter and "comma" in others:  # then 1.013 may be a thousand
        return read_numbers(replace(sheet, delimiter=";"), columns, layout)
    others = others or {"point" for each in found.values() if np.any(each.values % 1 > 0)}
    for column, (codes, cells) in distinct.items():
        shown = {layout.decimal} if layout.decimal else marks[column] or others
        decimal = next(iter(shown)) if len(shown) == 1 else "point"
        values, other = readings[column][decimal], readings[column]["comma" if decimal == "point" else "point"]
        if len(shown) != 1:
            unsure = (np.abs(values - other) > 0) & ~(points & (not shown) & (np.abs(values) < np.abs(other)))
            if unsure.any():
                code = codes[row := int(np.argmax(unsure[codes]))]
                cause = f"{quoted(cells[code])} may be {values[code]:g} or {other[code]:g}"
                sheet.need(cause, "--decimal", "point|comma", row, column)
            values = np.where(np.isnan(values), other, values)
        texts = {code: unguard(cells[code].as_py() or "") for code in np.flatnonzero(np.isnan(values)).tolist()}
        split = {code: _leading_number(text, decimal) for code, text in texts.items() if text}
        found[column] = Numbers(values[codes], codes, split)
    return found


def _readings(cells: pa.Array) -> dict[str, np.ndarray]:
    """By decimal mark, each cell's value or NaN."""
    cells = pc.replace_substring_regex(pc.utf8_trim_whitespace(cells), "^'?[−–-]", "-")
    cells = pc.replace_substring_regex(cells, "[\u00a0\u202f\u2009]", " ")
    readings = {}
    for decimal, pattern in NUMBERS.items():
        fits = pc.if_else(pc.match_substring_regex(cells, pattern), cells, pa.nulls(len(cells), pa.string()))
        digits = pc.replace_substring(pc.replace_substring_regex(fits, GROUPS[decimal], ""), ",", ".")
        readings[decimal] = _floats(pa.chunked_array([digits]))
    return readings


def _marks(readings: dict[str, np.ndarray]) -> set[str]:
    """The decimal marks that some cell shows beyond doubt."""
    fits = {decimal: ~np.isnan(values) for decimal, values in readings.items()}
    return {decimal for decimal in fits if (fits[decimal] & (fits["point"] != fits["comma"])).any()}


def _leading_number(text: str, decimal: str) -> tuple[float, str]:
    """Split `12.5 ppb` or `45%`."""
    match = re.fullmatch(r"([-+−]?[\d.,]+(?:[eE][-+]?\d+)?)\s*([^\d.,].*)?", unicodedata.normalize("NFKC", text))
    if not match or (value := number(match[1], decimal)) is None:
        return np.nan, text
    return (value, match[2] or "") if np.isfinite(value) else (np.nan, "inf")


def settle_texts(
    sheet: Sheet, column: int, numbers: Numbers, rows: np.ndarray | None, variable: str, layout: Layout, report: Report
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The values of `rows` (None for all), and by unit the mask of those whose cell names its own."""
    values = numbers.values if rows is None else numbers.values[rows]
    if numbers.codes is None or not numbers.texts:
        return values, {}
    codes = numbers.codes if rows is None else numbers.codes[rows]
    size = max(numbers.texts) + 1
    other = np.flatnonzero(np.isnan(values) & (codes < size))
    found, unit_codes, units = np.full(size, np.nan), np.zeros(size, int), {"": 0}
    gaps = {}
    for code, first, count in zip(*np.unique(codes[other], return_index=True, return_counts=True), strict=True):
        value, text = numbers.texts.get(code, (np.nan, ""))
        if variable == "wind_direction" and np.isnan(value) and (degrees := compass_degrees(text)) is not None:
            found[code] = degrees
        elif not np.isnan(value) and (not text or is_unit(variable, text)) and not text[:1].isdigit():
            found[code], unit_codes[code] = value, units.setdefault(text, len(units))
        else:
            row = other[first] if rows is None else rows[other[first]]
            cell = sheet.cell(row, column)
            given = any(cell == each or fnmatchcase(cell.casefold(), each.casefold()) for each in layout.missing)
            if not (given or means_no_value(cell if text != "inf" else text)):
                cause = f"{quoted(cell)} is not a number; correct it, unless it means that there is no value"
                sheet.need(cause, "--missing", cell, row, column)
            gaps[cell] = count
    gaps.pop("", None)
    report.count(f"{variable}: cells that hold no value ({listed(gaps, 4)})", sum(gaps.values()))
    values, stated = values.copy(), np.zeros(len(values), int)
    values[other], stated[other] = found[codes[other]], unit_codes[codes[other]]
    return values, {unit: stated == code for unit, code in units.items() if unit}
