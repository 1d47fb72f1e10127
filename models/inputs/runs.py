"""This module holds model runs as a forecast may see them: those that were available by the end of its origin hour.

Each provider's runs are laid over each other, and providers are never mixed. For each hour the newest run that was
issued before it wins, so the past shows what was really forecast. A run's hours before its issue only fill gaps.

Inputs of version 1 were defined with the newest run winning every hour. They know only the default provider, so its
runs are also kept in that form, as a second layer, wherever that differs from the first.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np

from aircast.core.pollutants import POLLUTANTS
from aircast.core.records import DEFAULT_PROVIDER, LONGEST_RUN_H, Run
from aircast.core.times import HOUR_S
from aircast.core.variables import COLUMN, VARIABLES
from aircast.models.inputs.run_checks import check_runs

# The most past hours that can be read, origin included. It takes weeks to tell a chemistry model from chance.
RUN_DEPTHS_H = WEATHER_DEPTH_H, POLLUTANT_DEPTH_H = 7 * 24, 28 * 24
Levels = Callable[[tuple[str, ...], list[int]], np.ndarray]  # a station's recent means [origins, variables], or NaN


class ImplausibleRun(NamedTuple):
    """This names the variables of a run that are left out of every forecast."""

    station: str
    provider: str
    issued_at: int
    variables: tuple[str, ...]


class _Block(NamedTuple):
    """A block holds a provider's pollutants, or its weather."""

    columns: range  # of VARIABLES
    depth_h: int
    values: np.ndarray  # float32 [layers, variables, hours], where the view's origin is at `depth_h` - 1


class _View(NamedTuple):
    """One provider's runs at one station, as they stood from `origin` until its next run."""

    origin: int
    blocks: list[_Block]
    reach: list[tuple[int, list[int]]]  # newest run first: issued_at, and the last hour of each of VARIABLES


class ModelRuns:
    """This holds each provider's runs at each station. It keeps only the `wanted` variables."""

    def __init__(self, wanted: Sequence[str]) -> None:
        self.implausible: dict[int, list[ImplausibleRun]] = {}  # by station
        self._wanted = set(wanted)
        self._views: dict[str, dict[int, list[_View]]] = {}  # by provider and station
        self._carried: dict[str, set[str]] = {}  # by provider

    def __bool__(self) -> bool:
        return any(self._views.values())

    @property
    def variables(self) -> set[str]:
        """Those that any provider has sent."""
        return set().union(*self._carried.values())

    def providers(self, variables: Iterable[str] = VARIABLES) -> list[str]:
        """Those that have sent any of the variables: the default one first, and then by name."""
        found = (name for name, carried in self._carried.items() if not carried.isdisjoint(variables))
        return sorted(found, key=lambda name: (name != DEFAULT_PROVIDER, name))

    def put(self, station: int, runs: Iterable[Run], first: int, last: int, levels: Levels | None = None) -> None:
        """Replace a station's runs, keeping what the origins `first` to `last` can read."""
        by_provider: dict[str, list[Run]] = {name: [] for name in self._views}
        for run in sorted(runs, key=attrgetter("first_origin", "issued_at")):
            origin, wanted = max(run.first_origin, first), self._wanted & run.values.keys()
            readable = origin - _depth_h(wanted) + 1 < run.end and run.start < origin + LONGEST_RUN_H
            if wanted and readable and run.first_origin <= last:
                by_provider.setdefault(run.provider, []).append(run)
        self.implausible.pop(station, None)
        for provider, own in by_provider.items():
            self._views.setdefault(provider, {}).pop(station, None)
            if own:
                column, values = self._checked(station, own, levels)
                self._views[provider][station] = list(_overlay(own, column, values, first))

    def by_provider(
        self,
        variables: Sequence[str],
        stations: np.ndarray,
        origins: np.ndarray | int,
        past: int,
        future: int,
        layer: int = 0,
    ) -> np.ndarray:
        """float32 [stations, `providers(variables)`, variables, past + future], with NaN in each gap.

        The `past` hours end at the origin, and leads 1 to `future` follow.
        """
        if past > min(_depth_h([name]) for name in variables):
            raise IndexError(f"{past} past hours of model runs are not held")
        providers, columns = self.providers(variables), [COLUMN[name] for name in variables]
        low, high = min(columns), max(columns) + 1  # slices copy much faster than lists of rows
        result = np.full((len(stations), len(providers), high - low, past + future), np.nan, np.float32)
        for slot, provider in enumerate(providers):
            for sample, origin, (since, blocks, _) in self._current(provider, stations, origins):
                for held, depth_h, values in blocks:
                    if held.start < high and low < held.stop:
                        at, row = origin - since + depth_h, max(low, held.start)
                        part = values[layer, row - held.start : high - held.start, at - past : at + future]
                        result[sample, slot, row - low : row - low + len(part), : part.shape[1]] = part
        return result if len(columns) == 1 else result.take(np.subtract(columns, low), axis=2)

    def window(
        self, variables: Sequence[str], stations: np.ndarray, origins: np.ndarray | int, past: int, future: int
    ) -> np.ndarray:
        """float32 [stations, variables, past + future]: as `by_provider`, but each series from one provider.

        That is the first provider whose runs reach past the origin, or else the first that has any value.
        """
        if not self.providers(variables):
            return np.full((len(stations), len(variables), past + future), np.nan, np.float32)
        values = self.by_provider(variables, stations, origins, past, future, layer=-1)
        if values.shape[1] == 1:
            return values[:, 0]
        known = ~np.isnan(values)
        best = (2 * known[..., past:].any(axis=3) + known.any(axis=3)).argmax(axis=1)
        return np.take_along_axis(values, best[:, None, :, None], axis=1)[:, 0]

    def issued(
        self, providers: Sequence[str], variables: Sequence[str], stations: np.ndarray, origins: np.ndarray | int
    ) -> np.ndarray:
        """int64 [stations, providers]: seconds of the newest run with one of `variables` after the origin, or 0."""
        result = np.zeros((len(stations), len(providers)), np.int64)
        hours_of = itemgetter(COLUMN[variables[0]], *(COLUMN[name] for name in variables))
        for slot, provider in enumerate(providers):
            for sample, origin, view in self._current(provider, stations, origins):
                result[sample, slot] = next((at for at, last in view.reach if max(hours_of(last)) > origin), 0)
        return result

    def issued_for_window(
        self, providers: Sequence[str], variables: Sequence[str], stations: np.ndarray, origins: np.ndarray | int
    ) -> np.ndarray:
        """As `issued`, but 0 for a provider from which `window` takes none of the variables."""
        if len(self.providers(variables)) < 2:
            return self.issued(providers, variables, stations, origins)
        each = np.stack([self.issued(providers, [name], stations, origins) for name in variables])
        return np.where(np.cumsum(each > 0, axis=2) == 1, each, 0).max(axis=0)

    def _current(
        self, provider: str, stations: np.ndarray, origins: np.ndarray | int
    ) -> Iterator[tuple[int, int, _View]]:
        by_station, since = self._views[provider], itemgetter(0)
        pairs = zip(stations.tolist(), np.broadcast_to(origins, stations.shape).tolist(), strict=True)
        for sample, (station, origin) in enumerate(pairs):
            views = by_station.get(station, ())
            if count := bisect_right(views, origin, key=since):
                yield sample, origin, views[count - 1]

    def _checked(self, station: int, runs: list[Run], levels: Levels | None) -> tuple[int, np.ndarray]:
        """The first variable's column, and the usable values [runs, variables, hours from each run's start]."""
        carried = self._wanted & set().union(*(run.values for run in runs))
        self._carried.setdefault(runs[0].provider, set()).update(carried)
        column = min(COLUMN[name] for name in carried)
        variables = VARIABLES[column : max(COLUMN[name] for name in carried) + 1]
        values = np.full((len(runs), len(variables), max(run.end - run.start for run in runs)), np.nan, np.float32)
        with np.errstate(over="ignore"):
            for block, run in zip(values, runs, strict=True):
                for name in carried & run.values.keys():
                    block[COLUMN[name] - column, : len(run.values[name])] = run.values[name]
        origins = [run.first_origin for run in runs]
        failed = check_runs(
            variables, values, levels(variables, origins) if levels else np.full(values.shape[:2], np.nan)
        )
        for at in np.flatnonzero(failed.any(axis=1)):
            run, names = runs[at], tuple(variables[row] for row in np.flatnonzero(failed[at]))
            self.implausible.setdefault(station, []).append(
                ImplausibleRun(run.station, run.provider, run.issued_at, names)
            )
        return column, values


def _depth_h(variables: Iterable[str]) -> int:
    return WEATHER_DEPTH_H if POLLUTANTS.keys().isdisjoint(variables) else POLLUTANT_DEPTH_H


def _overlay(runs: list[Run], column: int, values: np.ndarray, first: int) -> Iterator[_View]:
    """Yield a view for each origin from `first` on at which runs became available. They come in that order."""
    origins = [max(run.first_origin, first) for run in runs]
    held = range(column, column + values.shape[1])
    pollutants = max(len(POLLUTANTS) - column, 0)
    kinds = [kind for kind in (held[:pollutants], held[pollutants:]) if kind]
    depths = [_depth_h([VARIABLES[kind.start]]) for kind in kinds]
    start = origins[0] - max(depths) + 1
    layers = 1 + (runs[0].provider == DEFAULT_PROVIDER)
    merged = np.full((layers, values.shape[1], max(run.end for run in runs) - start), np.nan, np.float32)
    ranks = np.full(merged.shape, -np.inf)  # of the run that gave each value

    present = ~np.isnan(values)
    hours = np.array([run.start for run in runs])[:, None] + np.arange(values.shape[2])
    issued = np.array([run.issued_at for run in runs])[:, None]
    ranked = np.where(hours * HOUR_S >= issued, issued, -issued), np.broadcast_to(issued, hours.shape)
    rank = np.stack(ranked[:layers], axis=1)[:, :, None]
    last_hours = np.zeros((len(runs), len(VARIABLES)), int)
    last_hours[:, column : column + values.shape[1]] = (present * hours[:, None]).max(axis=2)

    reach: list[tuple[int, list[int]]] = []
    for at, (run, origin, last) in enumerate(zip(runs, origins, last_hours.tolist(), strict=True)):
        own = slice(max(start - run.start, 0), run.end - run.start)
        span = slice(run.start + own.start - start, run.end - start)
        wins = present[at, :, own] & (rank[at, ..., own] >= ranks[..., span])
        np.copyto(merged[..., span], values[at, :, own], where=wins)
        np.copyto(ranks[..., span], rank[at, ..., own], where=wins)
        reach = [each for each in (*reach, (run.issued_at, last)) if max(each[1]) > origin]
        if origins[at + 1 : at + 2] != [origin]:
            end = max([origin, *(max(last) for _, last in reach)]) + 1
            blocks = []
            for kind, depth_h in zip(kinds, depths, strict=True):
                kept = merged[:, kind.start - column : kind.stop - column, origin - depth_h + 1 - start : end - start]
                alike = kept[0].tobytes() == kept[-1].tobytes()
                blocks.append(_Block(kind, depth_h, kept[: 1 if alike else layers].copy()))
            yield _View(origin, blocks, sorted(reach, reverse=True))
