"""Error and cover when inputs are missing, on tasks' test periods. Prints the tables of docs/accuracy.md.

python benchmarks/robustness.py BUNDLES TASK_DIR... [--targets pm25 o3]

BUNDLES is the folder that benchmarks/accuracy.py fills. Bundles that a case needs are trained there too.
"""

import argparse
import json
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from aircast.core import scores
from aircast.core.records import Readings, Site
from aircast.core.times import parse_hour
from aircast.core.variables import VARIABLES, WEATHER
from aircast.io.sites import read_sites
from aircast.io.tables import read_observations, read_runs
from aircast.models.bundle import Bundle, starter_path
from aircast.models.forecaster import Forecaster
from aircast.models.inputs.history import History
from aircast.models.inputs.version1.pollutant import newest
from aircast.models.runtimes.cpu import OnnxRuntime
from aircast.train.archive import Archive
from aircast.train.evaluate.backtest import backtest
from aircast.train.fit.export import write_bundle
from aircast.train.fit.recipe import Recipe
from aircast.train.fit.training import train

LEADS_H, SILENT_H, CYCLE_H, LATE_H = 48, 6, 61, 12
USELESS_DAYS = 20  # a useless provider sends the runs of this many days before
IS_WEATHER = np.isin(VARIABLES, WEATHER)


@dataclass(frozen=True)
class Case:
    bundle: Bundle
    readings: Readings
    runs: list
    sites: dict

    def forecast(self, first, last, count):
        """Forecasts [stations, origins, 4, leads] and persistence on the same inputs [stations, origins]."""
        history = History.of(self.readings, self.runs, first, last)
        made = backtest(Forecaster(self.bundle, OnnxRuntime(self.bundle), self.sites), history, first, last)
        at = made.stations, made.origins - first
        values = np.full((count, last - first + 1, 4, LEADS_H), np.nan, np.float32)
        persistence = np.full(values.shape[:2], np.nan)
        values[at] = made.values[..., :LEADS_H]
        persistence[at] = newest(history.observed(self.bundle.target, made.stations, made.origins, 24))[0]
        return values, persistence

    def retrained(self, readings, until, path):
        if not path.exists():
            history = Archive(readings, self.runs, {}).history(self.bundle.target, until)
            write_bundle(train(Recipe.of(self.bundle.target), history, self.sites), path)
        return replace(self, bundle=Bundle.load(path))


def blanked(readings, columns):
    return replace(readings, values=np.where(columns, np.nan, readings.values))


def split(case):
    """Each station's weather moves to a station of its own, a kilometre to the north."""
    readings, names = case.readings, case.readings.names
    both = replace(
        readings.take(np.tile(np.arange(len(readings)), 2)),
        names=[*names, *(f"{name} weather" for name in names)],
        station=np.concatenate([readings.station, readings.station + len(names)]),
        values=np.concatenate([blanked(readings, IS_WEATHER).values, blanked(readings, ~IS_WEATHER).values]),
    )
    masts = {f"{name} weather": site._replace(latitude=site.latitude + 0.009) for name, site in case.sites.items()}
    return replace(case, readings=both, sites=case.sites | masts)


def silence_phase(stations, hours):
    return (hours + 10 * stations) % CYCLE_H


def cases(whole, first, last):
    """Each case's name, the case that it is set against, and the rows that are scored [stations, origins]."""
    readings, card, path = whole.readings, whole.bundle.card, whole.bundle.path
    stations, origins = np.indices((len(readings.names), last - first + 1))
    kept = np.random.default_rng(0).random(len(readings)) > 0.2
    yield "20 % of readings dropped", replace(whole, readings=readings.take(kept)), whole, True
    speaking = readings.take(silence_phase(readings.station, readings.hour) >= SILENT_H)
    last_silent = silence_phase(stations, origins + first) == SILENT_H - 1
    yield f"After {SILENT_H} h of silence", replace(whole, readings=speaking), whole, last_silent
    yield "No weather readings", replace(whole, readings=blanked(readings, IS_WEATHER)), whole, True
    alone = msgspec.structs.replace(card, inputs=msgspec.structs.replace(card.inputs, stations={}))
    far_apart = {name: Site(0, 2 * row) for row, name in enumerate(readings.names)}
    yield "No neighbours", replace(whole, bundle=Bundle(path, alone), sites=far_apart), whole, True
    if whole.runs:
        late = [run._replace(issued_at=run.issued_at + LATE_H * 3600) for run in whole.runs]
        yield f"Runs {LATE_H} h late", replace(whole, runs=late), whole, True
        yield "No runs", replace(whole, runs=[]), whole, True
        shift = USELESS_DAYS * 24
        stale = [run._replace(issued_at=run.issued_at + shift * 3600, start=run.start + shift) for run in whole.runs]
        yield "A useless provider, against none", replace(whole, runs=stale), replace(whole, runs=[]), True
        both = [*whole.runs, *(run._replace(provider="useless") for run in stale)]
        yield "A useless provider beside the real one", replace(whole, runs=both), whole, True
    if whole.bundle.starter:
        return
    if whole.sites:
        apart, starter = split(whole), Bundle.load(starter_path(whole.bundle.target))
        yield "Weather stations apart", apart.retrained(apart.readings, first, Path(f"{path}-apart")), whole, True
        yield "The same, starter", replace(apart, bundle=starter), replace(whole, bundle=starter), True
    else:
        unseen = len(readings.names) - 1
        without = whole.retrained(readings.take(readings.station != unseen), first, Path(f"{path}-unseen"))
        yield "A station never trained on", without, whole, stations == unseen


def row(ours, theirs, persistence, truth):
    """Pairs for lead 1 and for the later leads."""
    truth = np.where(np.isnan(persistence[:, None] + theirs[:, 0]), np.nan, truth)
    cells = []
    for leads in (slice(1), slice(1, None)):
        seen = truth[:, leads]
        error, whole, naive = (
            np.sqrt(np.nanmean((predicted - seen) ** 2))
            for predicted in (ours[:, 0, leads], theirs[:, 0, leads], persistence[:, None])
        )
        wide, usual = (np.nanmean(each[:, 3, leads] - each[:, 1, leads] + 0 * seen) for each in (ours, theirs))
        cover = scores.cover(ours[:, 1, leads], ours[:, 3, leads], seen)
        cells.append([f"{error / whole:.2f}", f"{error / naive:.2f}", f"{wide / usual:.2f}", f"{cover:.0f}"])
    return " | ".join(map(", ".join, zip(*cells, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", type=Path)
    parser.add_argument("tasks", type=Path, nargs="+")
    parser.add_argument("--targets", nargs="+", default=["pm25", "o3"])
    parser.add_argument("--starters", action="store_true", help="in place of BUNDLES")
    given = parser.parse_args()
    print("| Task | Case | RMSE ÷ whole | RMSE ÷ persistence | Width ÷ whole | Cover % |\n" + "|---" * 6 + "|")
    for folder in given.tasks:
        task = json.loads((folder / "task.json").read_text())
        first, last = (parse_hour(task[key], key) for key in ("test_start", "test_end"))
        readings = read_observations([folder / "observations.parquet"])
        runs = read_runs([folder / "model_runs.parquet"]) if (folder / "model_runs.parquet").exists() else []
        sites = read_sites(folder / "stations.csv") if (folder / "stations.csv").exists() else {}
        for target in given.targets:
            path = starter_path(target) if given.starters else given.bundles / f"{folder.name}-{target}"
            whole = Case(Bundle.load(path), readings, runs, sites)
            series = History.of(readings, [], first + 1, last + LEADS_H).truth(target)
            truth = np.lib.stride_tricks.sliding_window_view(series, LEADS_H, axis=1)
            span = first, last, len(readings.names)
            intact = whole.forecast(*span)[0]
            for name, case, against, scored in cases(whole, first, last):
                ours, persistence = case.forecast(*span)
                theirs = intact if against is whole else against.forecast(*span)[0]
                scored = np.broadcast_to(scored, persistence.shape)
                cells = row(*(array[scored] for array in (ours, theirs, persistence, truth)))
                print(f"| {folder.name} {target} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
