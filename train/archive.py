"""An archive is a network's past readings and model runs, which training, backtests and retraining start from."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow

from aircast.core.errors import InputError
from aircast.core.pollutants import POLLUTANTS
from aircast.core.records import Readings, Run, Site
from aircast.core.times import hour_stamp, stamp
from aircast.core.variables import COLUMN, VARIABLES
from aircast.io import tables
from aircast.io.sites import read_sites
from aircast.models.inputs.history import NEVER, History
from aircast.models.inputs.runs import ImplausibleRun

log = logging.getLogger("aircast")

# Hours are stray if they lie beyond a gap that is this long, and this many times longer than they are together.
STRAY_GAP_H, STRAY_SPARSENESS = 30 * 24, 20


@dataclass(frozen=True)
class Archive:
    """This holds a network's tables in single precision, before quality control."""

    readings: Readings
    runs: list[Run]
    sites: dict[str, Site]

    @classmethod
    def read(
        cls,
        observations: Sequence[Path],
        model_runs: Sequence[Path] | None,
        stations: Path | None,
        layout: tables.Layout,
    ) -> "Archive":
        sites = read_sites(stations) if stations else {}
        chunks = [
            replace(each, values=_single(each.values)) for each in tables.observation_chunks(observations, layout)
        ]
        if not chunks:
            raise InputError(f"there are no observations in {', '.join(map(str, observations))}")
        runs = [
            run._replace(values={name: _single(series) for name, series in run.values.items()})
            for run in (chain.from_iterable(tables.run_chunks(model_runs, layout)) if model_runs else ())
        ]
        pyarrow.default_memory_pool().release_unused()
        return cls(joined(chunks), runs, sites)

    def history(self, target: str, until: int = NEVER, run_variables: Sequence[str] = VARIABLES) -> History:
        """The hours to train on: those before `until`, from the target's first value to its last.

        The weights serve reference stations, so indicative stations' pollutants count only where there are no others.
        """
        readings = self.readings.take(self.readings.hour < until)
        reported = np.isfinite(readings.values[:, COLUMN[target]])
        if not reported.any():
            before = f" before {hour_stamp(until)}" if until < NEVER else ""
            raise InputError(f"no station has reported {target}{before}")
        indicative = np.array([name in self.sites and self.sites[name].indicative for name in readings.names])
        if (reference := reported & ~indicative[readings.station]).any():
            readings.values[indicative[readings.station], : len(POLLUTANTS)] = np.nan
            readings.flags[indicative[readings.station], : len(POLLUTANTS)] = 0
            reported = reference
        return History.of(readings, self.runs, *span_of(readings.hour[reported]), run_variables)


def span_of(hours: np.ndarray) -> tuple[int, int]:
    """The first and the last hour, leaving out a few that lie far before or after the rest, as from a wrong year."""
    distinct = np.unique(hours)
    gaps = np.diff(distinct)
    middle = len(distinct) // 2
    before = np.arange(1, len(distinct))  # the hours before each gap
    beyond = np.where(before <= middle, before, len(distinct) - before)
    cuts = before[(gaps > STRAY_GAP_H) & (gaps > STRAY_SPARSENESS * beyond)]
    start, stop = cuts[cuts <= middle].max(initial=0), cuts[cuts > middle].min(initial=len(distinct))
    for stray in (distinct[:start], distinct[stop:]):
        if len(stray):
            log.warning(
                "Note: %d hours from %s to %s lie far from all others and are left out; check their dates.",
                *(len(stray), hour_stamp(stray[0]), hour_stamp(stray[-1])),
            )
    return int(distinct[start]), int(distinct[stop - 1])


def describe_runs(
    runs: list[Run], history: History, used: Collection[str], implausible: Collection[ImplausibleRun]
) -> list[str]:
    """Say which of each provider's variables are among the `used` ones, and how many of its runs were left out."""
    carried: dict[str, set[str]] = {run.provider: set() for run in runs}
    names, lines = set(history.names), []
    for run in runs:
        if run.first_origin <= history.last and run.end > history.first and run.station in names:
            carried[run.provider].update(run.values)
    for provider, variables in sorted(carried.items()):
        taken = ", ".join(name for name in VARIABLES if name in variables and name in used)
        unused = ", ".join(sorted(variables)) or "it has no runs for these stations and hours"
        lines.append(f"provider {provider}: " + (f"used for {taken}" if taken else f"not used ({unused})"))
        if bad := [each for each in implausible if each.provider == provider]:
            lines[-1] += (
                f"; {len(bad):,} runs of single stations had implausible variables left out, such as "
                f"{bad[0].variables[0]} at {bad[0].station!r}, issued at {stamp(bad[0].issued_at)}"
            )
    return lines


def joined(chunks: list[Readings]) -> Readings:
    """The chunks as one table. They must share their names and flags."""
    parts = [(each.station, each.hour, each.values, each.flags) for each in chunks]
    station, hour, values, flags = map(np.concatenate, zip(*parts, strict=True))
    return replace(chunks[0], station=station, hour=hour, values=values, flags=flags)


def _single(values: np.ndarray) -> np.ndarray:
    """In the precision of a History, which halves the memory."""
    return values.clip(-1e30, 1e30).astype(np.float32)
