"""What a file cannot say about itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from aircast.units import REFERENCE_C

Note = Callable[[str], None]


def ignore(line: str) -> None:
    """The `Note` of a caller who wants none."""


@dataclass(frozen=True)
class Layout:
    """The file options of the command line."""

    format: str | None = None
    zone: str | None = None  # for times that have none
    stamp: str | None = None  # "begin" or "end"
    runs_stamp: str | None = None
    dates: str | None = None  # "day-first" or "month-first"
    decimal: str | None = None  # "point" or "comma"
    encoding: str = "utf-8"
    sheet: str | None = None
    station_name: str | None = None  # for a file that names none
    columns: Mapping[str, str] = field(default_factory=dict)  # heading -> meaning
    units: Mapping[str, str] = field(default_factory=dict)  # variable -> unit, where the file gives none
    missing: tuple[str, ...] = ()  # further words and numbers that mean "no value"
    good_flags: tuple[str, ...] = ()
    reference_c: float = REFERENCE_C
