"""This module reads the stations file. For CSV and Excel it imports neither pandas nor pyarrow."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

from aircast.core.errors import InputError
from aircast.core.missing import means_no_value
from aircast.core.pollutants import POLLUTANTS
from aircast.core.records import Site
from aircast.core.station_names import station_fault
from aircast.core.units import name_key
from aircast.io.tables.cells import number, unguard
from aircast.io.tables.headings import ROLES
from aircast.io.tables.layout import Layout
from aircast.io.tables.report import Report, quoted
from aircast.io.tables.text import TableName, kind_of, open_texts, unpacked

MOST_SITES = 1_000_000

# As `name_key` leaves them; the earliest that a file has is used.
_HEADINGS = {
    "station": [*ROLES["station"].split(), "name", "id", "code"],
    "latitude": ROLES["latitude"].split(),
    "longitude": ROLES["longitude"].split(),
    "area": ["area"],
    "shard": ["shard"],
    "class": ["class"],
    "measures": ["measures"],
}
_WANTED = "station, latitude and longitude"
_LIMITS = {"latitude": (-90, 90), "longitude": (-180, 360)}
_HEMISPHERES = {"latitude": "NS", "longitude": "EW"}
_DEGREES = re.compile(
    r"([NSEW])? *([-+−]?[\d.,]+) *(?:[°º] *(?:([\d.,]+) *['′’] *(?:([\d.,]+) *(?:[\"″”]|''))?)?)? *([NSEW])?"
)


def read_sites(path: Path) -> dict[str, Site]:
    sites: dict[str, Site] = {}
    for source, headings, rows in _tables(Path(path)):
        columns = _columns(headings)
        for role, column in columns.items():
            if [_key(heading) for heading in headings].count(_key(headings[column])) > 1:
                raise source.fault(f"has two columns for the {role}", heading=headings[column])
        for line, cells in rows:
            row = {role: cells[column] for role, column in columns.items()}
            if cells == headings or _is_remark(cells, row):
                continue
            if fault := station_fault(row["station"]):
                raise source.fault(f"the station's name {fault}", line)
            name, site = row["station"], _site(source, line, row)
            if repr(sites.setdefault(name, site)) != repr(site):  # as text, because NaN differs from itself
                raise source.fault(f"{quoted(name)} is listed again, with other details", line)
            if len(sites) > MOST_SITES:
                raise source.fault(f"lists more than {MOST_SITES:,} stations")
    if not sites:
        raise TableName(path).fault("lists no station")
    return sites


def _tables(path: Path) -> Iterable[tuple[TableName, list[str], Iterable[tuple[int, list[str]]]]]:
    for name, place in unpacked(path, Report()):
        if kind_of(name, place) != "Parquet":
            for text in open_texts(name, place, Layout(), _score, _WANTED, Report()):
                rows = (row for block in text.blocks() for row in text.rows(*block))
                yield text.source, text.headings, ((line, list(map(unguard, cells))) for line, cells, _ in rows)
            continue
        from aircast.io.tables.sheets import open_sheets

        for sheet in open_sheets(place, Layout(), _score, _WANTED):
            yield sheet.source, sheet.headings, ((line, sheet.cells(row)) for row, line in enumerate(sheet.lines))


def _key(heading: str) -> str:
    return name_key(
        re.sub(
            r"(?i)[(\[].*|[\s_]°?(dd|deg|degrees|wgs84|n|e|north|east)$|^(site|station)[\s_]?(?=lat|lon)",
            "",
            heading[:200],
        )
    )


def _columns(headings: list[str]) -> dict[str, int]:
    keys = [_key(heading) for heading in headings]
    found = {role: [keys.index(name) for name in names if name in keys] for role, names in _HEADINGS.items()}
    return {role: columns[0] for role, columns in found.items() if columns}


def _score(headings: list[str]) -> int:
    """A plain list of stations will do; but not one coordinate alone, nor other columns that may be the coordinates."""
    columns = _columns(headings)
    coordinates = {"latitude", "longitude"} & set(columns)
    complete = len(coordinates) == 2 or (not coordinates and len(columns) == sum(map(bool, headings)))
    return len(columns) if "station" in columns and complete else 0


def _is_remark(cells: list[str], row: dict[str, str]) -> bool:
    """A comment, a footer, a spreadsheet's totals or a row of units."""
    if not row["station"]:
        return not re.search(r"\d", "".join(row.values()))
    lone = sum(map(bool, cells)) == 1 and re.match(
        r"(?i)```|[-=_]{3,}$|(source|notes?|generated|exported)\b.* ", cells[0]
    )
    return bool(lone) or cells[0].startswith("#") or row["station"].casefold() in ("total", "grand total", "sum")


def site_at(latitude: str, longitude: str) -> Site | None:
    """From two cells of another table; None unless they are possible coordinates."""
    try:
        site = _site(TableName(Path()), 0, {"latitude": latitude, "longitude": longitude})
    except InputError:
        return None
    return site if site.located else None


def _site(source: TableName, line: int, row: dict[str, str]) -> Site:
    degrees = {}
    for role in _LIMITS:
        cell = row.get(role, "")
        if (value := _degrees(cell, _HEMISPHERES[role])) is None:
            raise source.fault(f"the {role} {quoted(cell)} is not a number of degrees", line)
        degrees[role] = value
    latitude, longitude = degrees.values()
    if math.isnan(latitude) != math.isnan(longitude):
        raise source.fault("has only one coordinate; give both or neither", line)
    for role, (low, high) in _LIMITS.items():
        if degrees[role] < low or degrees[role] > high:
            swapped = abs(longitude) <= 90 and abs(latitude) <= 180
            hint = "latitude and longitude seem to be swapped" if swapped else "it must be in degrees"
            raise source.fault(f"the {role} {degrees[role]:g} is impossible; {hint}", line)
    if latitude == longitude == 0:  # open sea, and what databases write for "unknown"
        latitude = longitude = math.nan
    longitude = round(longitude - 360, 10) if longitude > 180 else longitude
    if (kind := row.get("class", "").casefold()) not in ("", "reference", "indicative"):
        raise source.fault(f"the class {quoted(kind)} is neither reference nor indicative", line)
    measures = _measures(source, line, row.get("measures", ""))
    return Site(latitude, longitude, row.get("area", ""), row.get("shard", ""), kind == "indicative", measures)


def _measures(source: TableName, line: int, cell: str) -> tuple[str, ...] | None:
    """The pollutants in a cell such as `PM2.5, O3` or `weather`; None for an empty one."""
    words = {name_key(word): word for word in re.findall(r"[^\s,;/|+]+", cell)}
    if unknown := words.keys() - {*POLLUTANTS, "weather"}:
        choices = f"{', '.join(POLLUTANTS)} or weather"
        raise source.fault(f"`measures` has {quoted(words[min(unknown)])}, which is not one of {choices}", line)
    return tuple(name for name in POLLUTANTS if name in words) if words else None


def _degrees(cell: str, hemispheres: str) -> float | None:
    """`39.98`, `39,98`, `39.98° N` or `39°58'55"N`. No coordinate has thousands, so either mark is a decimal one."""
    if means_no_value(cell):
        return math.nan
    if (plain := number(cell.replace(",", "."), "point")) is not None:
        return plain
    if not (match := _DEGREES.fullmatch(cell.upper()[:100])) or (match[1] and match[5]):
        return None
    whole, minutes, seconds = (number((part or "0").replace(",", "."), "point") for part in match.group(2, 3, 4))
    side = match[1] or match[5] or ""
    if whole is None or minutes is None or seconds is None or max(minutes, seconds) >= 60 or side not in hemispheres:
        return None
    return math.copysign(abs(whole) + minutes / 60 + seconds / 3600, -1 if side == hemispheres[1] else whole)
