"""Readings, model runs and sites pass between files, feeds, the store and the models in these types."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from aircast.core.times import HOUR_S

DEFAULT_PROVIDER = "default"  # of a run that names none
LONGEST_RUN_H = 24 * 45
LONGEST_NAME_BYTES = 65_000  # a whole MQTT topic has at most 65,535


@dataclass(frozen=True)
class Readings:
    """Readings are raw hourly values, with one row for each station and hour."""

    names: list[str]
    station: np.ndarray  # int64 [rows], into `names`
    hour: np.ndarray  # int64 [rows]
    values: np.ndarray  # float64 [rows, VARIABLES]; NaN where absent, never infinite
    flags: np.ndarray  # uint16 [rows, VARIABLES], into `flag_names`; a flagged value is kept but never used
    flag_names: list[str]  # the first is "", which means good

    def __len__(self) -> int:
        return len(self.hour)

    def take(self, rows: np.ndarray | slice) -> "Readings":
        return replace(
            self, station=self.station[rows], hour=self.hour[rows], values=self.values[rows], flags=self.flags[rows]
        )


class Run(NamedTuple):
    """A run is one forecast of a weather or chemistry model at one station."""

    station: str
    issued_at: int  # seconds since 1970
    start: int  # the hour of each array's first element
    values: dict[str, np.ndarray]  # per variable float64 [hours], all of one length; NaN for a gap
    arrived_at: int | None = None  # seconds; known only for a run that was delivered live
    provider: str = DEFAULT_PROVIDER
    at_once: bool = False  # set only by a daemon that has fetched it, and never stored

    @property
    def end(self) -> int:
        """The hour after its last."""
        return self.start + len(next(iter(self.values.values())))

    @property
    def first_origin(self) -> int:
        """The first origin whose hour ends once the run is available; `at_once`, the one that had last ended then."""
        return -(-max(self.issued_at, self.arrived_at or 0) // HOUR_S) - 1 - self.at_once


class UsedRuns(NamedTuple):
    """These are the providers' runs that some forecasts used."""

    providers: tuple[str, ...]
    issued_at: np.ndarray  # int64 [forecasts, providers] in seconds; 0 where a provider was not used
    values: np.ndarray  # float32 [forecasts, providers, fixed leads]: the raw run of the pollutant, or NaN

    def take(self, rows: np.ndarray) -> "UsedRuns":
        return UsedRuns(self.providers, self.issued_at[rows], self.values[rows])

    def by_provider(self) -> list[tuple[str, np.ndarray]]:
        return list(zip(self.providers, self.values.swapaxes(0, 1), strict=True))


class Site(NamedTuple):
    """A site is one row of the stations file. Its coordinates are in degrees, and NaN where unknown."""

    latitude: float
    longitude: float
    area: str = ""  # the town or region that it stands for
    shard: str = ""  # the daemon that serves it, where there are several
    indicative: bool = False  # a low-cost sensor, as against a reference station
    measures: tuple[str, ...] | None = None  # its pollutants, where the file says which they are

    @property
    def located(self) -> bool:
        return math.isfinite(self.latitude + self.longitude)


NOWHERE = Site(np.nan, np.nan)  # for a station that the stations file does not list


def provider_fault(name: object) -> str | None:
    """Why this cannot name a provider; None if it can."""
    fits = isinstance(name, str) and 0 < len(name) <= 64 and name.isprintable() and name == name.strip()
    return None if fits else "must be text of 1 to 64 printable characters, with no space at either end"


def name_fault(name: str) -> str | None:
    """Why MQTT would not carry this station name in one topic level; None if it would."""
    if not name:
        return "is empty"
    if len(name.encode()) > LONGEST_NAME_BYTES:
        return f"is longer than {LONGEST_NAME_BYTES} bytes"
    for character in name:
        code = ord(character)
        if character in "/+#" or code < 0x20 or 0x7F <= code <= 0x9F or 0xFDD0 <= code <= 0xFDEF or ~code & 0xFFFE == 0:
            return f"contains {character!r}, which MQTT does not allow in a topic level"
    return None
