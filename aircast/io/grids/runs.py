"""This module decides which files make one run, and samples that run at the stations."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from aircast.core import units
from aircast.core.errors import InputError
from aircast.core.pollutants import POLLUTANTS
from aircast.core.records import DEFAULT_PROVIDER, LONGEST_RUN_H, Run, Site
from aircast.core.times import HOUR_S, hour_stamp, stamp
from aircast.core.variables import VARIABLES
from aircast.io.grids.derivations import Derivation, StationCells
from aircast.io.grids.files import GridFile, naming
from aircast.io.grids.geometry import Grid, Placement
from aircast.io.grids.hourly import Values, hourly, on_the_hour
from aircast.io.grids.reading import ModelFile

Note = Callable[[str], None]


class SampledRun(NamedTuple):
    """A SampledRun is one run of a model at every station."""

    stations: list[str]
    start: int
    values: Values  # float32 [hours, stations]

    @property
    def end(self) -> int:
        return self.start + len(next(iter(self.values.values())))

    def runs(self, issued_at: int, provider: str = DEFAULT_PROVIDER) -> Iterator[Run]:
        """Of the stations that have any value."""
        present = {variable: np.isfinite(values).sum(axis=0) for variable, values in self.values.items()}
        for column, station in enumerate(self.stations):
            if series := {
                variable: values[:, column].astype(float).round(3)
                for variable, values in self.values.items()
                if present[variable][column]
            }:
                yield Run(station, issued_at, self.start, series, provider=provider)

    def __str__(self) -> str:
        stations = np.any([~np.isnan(values).all(axis=0) for values in self.values.values()], axis=0).sum()
        variables = ", ".join(self.values)
        return f"{self.end - self.start} h from {hour_stamp(self.start)} at {stations} station(s): {variables}"


class _SeriesKey(NamedTuple):
    """The steps of several files are joined into one series when they agree in all of this."""

    grid: Grid
    period_s: int
    simulation: str
    variables: tuple[str, ...]
    aloft: bool
    ambient: bool
    longest_step_s: int
    parts: tuple[str, ...] = ()  # what the variables are made of on the way to hours

    @classmethod
    def of(cls, file: GridFile, derivation: Derivation) -> "_SeriesKey":
        return cls(
            file.grid,
            file.period_s,
            file.simulation,
            derivation.variables,
            derivation.aloft,
            derivation.ambient,
            file.longest_step_s,
        )

    @property
    def rank(self) -> tuple[bool, float, bool, bool, bool]:
        """Finer grids are better; then fields at the surface, true averages, and WRF's own fields before MCIP's.

        Gases at ambient density come last, since they need the run's weather.
        """
        return not self.ambient, -round(self.grid.cell_km, 3), not self.aloft, self.period_s > 0, bool(self.simulation)


def group(sources: Iterable[ModelFile], per_folder: bool) -> list[list[ModelFile]]:
    """Runs, oldest first: the files of each folder, or else the files that begin in the same hour.

    Files that merely follow each other could be the days of one forecast, or one forecast a day. Joining them
    unasked could date a forecast before it was made.
    """
    ordered = sorted(sources, key=lambda source: source.file.begin)
    simulations: dict[str, int] = {}
    runs: dict[Hashable, list[ModelFile]] = defaultdict(list)
    for source in ordered:
        file = source.file
        begin = simulations.setdefault(file.simulation, file.begin) if file.simulation else file.started or file.begin
        runs[file.path.parent if per_folder else begin // HOUR_S].append(source)
    return list(runs.values())


def check_one_run(sources: Sequence[ModelFile], advice: str) -> None:
    """Refuse files that give two values for one place, hour and variable."""
    rivals = defaultdict(list)
    for file, derivations, *_ in sorted(sources, key=lambda source: source.file.begin):
        for derivation in derivations:
            rivals[_SeriesKey.of(file, derivation)._replace(simulation="")].append(file)
    for series, files in rivals.items():
        for earlier, later in pairwise(files):
            if later.begin < earlier.end or later.begin == earlier.begin:
                raise InputError(
                    f"{earlier.path} and {later.path} both give {series.variables[0]} at {stamp(later.begin)}, "
                    f"so they are not one run; {advice}"
                )


def variables_of(sources: Iterable[ModelFile]) -> list[str]:
    found = {variable for source in sources for derivation in source.derivations for variable in derivation.variables}
    return [variable for variable in VARIABLES if variable in found]


def started_at(sources: Sequence[ModelFile]) -> int:
    """Seconds: when a run's chemistry begins. Its weather may begin earlier, to spin up."""
    chemistry = [source for source in sources if not set(POLLUTANTS).isdisjoint(variables_of([source]))]
    return min(source.file.started or source.file.begin for source in chemistry or sources)


class Sampler:
    """A Sampler takes each station's values from the best of a run's files that covers it."""

    def __init__(self, sites: Mapping[str, Site], note: Note, reference_c: float = units.REFERENCE_C) -> None:
        placed = {name: site for name, site in sites.items() if site.located}
        if not placed:
            raise InputError("no station in the stations file has a latitude and a longitude")
        if unplaced := [name for name in sites if name not in placed]:
            note(f"left out, without coordinates: {', '.join(unplaced)}")
        self._stations = list(placed)
        self._longitude = np.array([site.longitude for site in placed.values()])
        self._latitude = np.array([site.latitude for site in placed.values()])
        self._reference_c = reference_c
        self.note = note

    def sample(self, sources: Sequence[ModelFile]) -> SampledRun:
        """The run that these files make. Where equally good files share a step, the earlier in the list gives it."""
        files = [source.file for source in sources]
        start = int(min(np.nanmin(np.concatenate([file.times, *file.total_from.values()])) for file in files)) // HOUR_S
        end = -(-max(file.end for file in files) // HOUR_S)
        if end - start > LONGEST_RUN_H + 1:
            raise InputError(
                f"{_names(files)}: {end - start:,} h are too many for one run; the limit is {LONGEST_RUN_H:,}"
            )
        places = {grid: grid.place(self._longitude, self._latitude) for grid in {file.grid for file in files}}
        self._report(sources, places)

        pieces: dict[_SeriesKey, list[tuple[np.ndarray, Values]]] = defaultdict(list)
        for source in sources:
            if places[source.file.grid].usable.any():
                for derivation, values in _read(source, places[source.file.grid]):
                    times = source.file.times if source.file.period_s else on_the_hour(source.file.times)
                    pieces[_SeriesKey.of(source.file, derivation)._replace(parts=tuple(values))].append((times, values))

        run: Values = {}
        for series in sorted(pieces, key=lambda series: series.rank, reverse=True):
            hours, variables = hourly(*_join(pieces.pop(series), series.period_s), series.longest_step_s)
            where = np.ix_(hours - start, places[series.grid].usable)
            for variable, found in variables.items():
                if variable not in run:
                    run[variable] = np.full((end - start, len(self._stations)), np.nan, np.float32)
                if series.ambient:
                    found = found * self._to_reference(run, where)
                better = run[variable][where]
                run[variable][where] = np.where(np.isnan(better) & np.isfinite(found), found, better)

        filled = np.flatnonzero(np.any([~np.isnan(values).all(axis=1) for values in run.values()], axis=0))
        if not len(filled):
            raise InputError(f"{_names(files)}: no whole hour has a value; instants must include both ends of an hour")
        span = slice(filled[0], min(filled[-1] + 1, filled[0] + LONGEST_RUN_H))
        kept = {name: run[name][span] for name in VARIABLES if name in run and not np.isnan(run[name]).all()}
        if empty := [variable for variable in variables_of(sources) if variable not in kept]:
            self.note(f"{_names(files)}: no whole hour of {', '.join(empty)} at any station")
        return SampledRun(self._stations, start + int(filled[0]), kept)

    def _to_reference(self, run: Values, where: tuple[np.ndarray, ...]) -> np.ndarray | float:
        """The factor (T / T₀) (p₀ / p) from a gas's mass per volume of ambient air to that at the reference."""
        factor = np.array(np.nan)
        if "temperature" in run and "pressure" in run:
            factor = units.air_density(self._reference_c) / units.air_density(
                run["temperature"][where], run["pressure"][where]
            )
        if np.isnan(factor).any():
            self.note(
                "gases in µg/m³ stay at ambient density, which is low at altitude, where no weather file is given"
            )
        return np.nan_to_num(factor, nan=1)

    def _report(self, sources: Sequence[ModelFile], places: Mapping[Grid, Placement]) -> None:
        """Name the variables and the stations that no file of the run supplies."""
        served: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(self._stations), bool))
        on_grid = defaultdict(list)
        for source in sources:
            on_grid[source.file.model, source.file.grid].append(source)
            for variable in variables_of([source]):
                served[variable] |= places[source.file.grid].usable
        for variable, why in {key: why for source in sources for key, why in source.left_out.items()}.items():
            if variable not in served:
                self.note(f"no {variable}: {why}")
        for remark in dict.fromkeys(remark for source in sources for remark in source.remarks):
            self.note(remark)
        for (model, grid), together in on_grid.items():
            variables, place = variables_of(together), places[grid]
            lacking = ~np.all([served[variable] for variable in variables], axis=0)
            for where, which in (("outside", ~place.inside), ("on the invalid edge of", place.inside)):
                if names := [self._stations[index] for index in np.flatnonzero(lacking & which)]:
                    self.note(f"{where} the {grid.cell_km:.3g} km {model} grid, so not sampled: {', '.join(names)}")
        from_mcip = any(each.file.model == "CMAQ" and "WDIR10" in each.file.units for each in sources)
        if from_mcip and self._latitude.min() < 0 and all(each.file.model != "WRF" for each in sources):
            self.note("south of the equator MCIP's wind direction can be several degrees off; add the WRF files")
        if not any(place.usable.any() for place in places.values()):
            raise InputError(
                f"{_names([source.file for source in sources])}: no station lies on the grid; "
                "check that latitude and longitude are not swapped, and that west is negative"
            )


def _read(source: ModelFile, place: Placement) -> Iterator[tuple[Derivation, Values]]:
    file, usable = source.file, place.usable
    with naming(file.path), file.open() as reader:
        cells = StationCells(file, reader, place.row[usable], place.column[usable], place.north[usable])
        for derivation in source.derivations:
            with np.errstate(all="ignore"):  # what is not finite becomes a gap
                values = derivation.compute(cells)
            if any(len(series) != len(file.times) for series in values.values()):
                raise InputError("changed while it was read")
            yield derivation, values


def _join(pieces: list[tuple[np.ndarray, Values]], period_s: int) -> tuple[np.ndarray, int, Values]:
    times, first = np.unique(np.concatenate([times for times, _ in pieces]), return_index=True)
    return (
        times,
        period_s,
        {name: np.concatenate([values[name] for _, values in pieces])[first] for name in pieces[0][1]},
    )


def _names(files: Sequence[GridFile]) -> str:
    return f"{files[0].path}" + (f" and {len(files) - 1} more" if len(files) > 1 else "")
