"""This module reads the networks that the starters learn from, and draws a balanced mix of examples from them."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from aircast.core.records import Site
from aircast.core.times import hour_stamp, parse_hour
from aircast.io.tables import read_observations
from aircast.models.card import CorpusCredit, Period
from aircast.models.inputs.history import History
from aircast.models.inputs.version2.windows import POLLUTANTS, WEATHER
from aircast.train.data.augmentation import PARTICLES
from aircast.train.data.examples import CHUNK, Augmentation, ExampleMaker, Examples
from aircast.train.data.simulation import SimulatedProviders
from aircast.train.data.survey import LEAST_HOURS, describe_stations, starter_inputs

EMPHASIS = {"pm25": 1.3, "pm10": 0.9, "o3": 1.7, "no2": 1.3, "so2": 0.4, "co": 0.5}
WEATHER_EMPHASIS = 0.3  # more for each weather variable, since only such networks teach how to read a forecast


class About(msgspec.Struct):
    """This is what a set's about.json says."""

    publisher: str
    terms: str
    until: str | None = None  # only the hours before this are learnt from


@dataclass
class CorpusSet:
    """A set is one network of the corpus: a folder with observations.parquet, stations.csv and about.json."""

    credit: CorpusCredit
    history: History
    sites: dict[str, Site]

    @classmethod
    def read(cls, folder: Path) -> "CorpusSet":
        stations = pd.read_csv(folder / "stations.csv", dtype={"station": str})
        if "accuracy" in stations:  # otherwise the coordinates are those of a city or region
            stations = stations[stations.accuracy == "station"]
        sites = dict(zip(stations.station, map(Site, stations.latitude, stations.longitude), strict=True))
        about = msgspec.json.decode((folder / "about.json").read_bytes(), type=About)
        readings = read_observations([folder / "observations.parquet"])
        if about.until:
            readings = readings.take(readings.hour < parse_hour(about.until, f"`until` in {folder / 'about.json'}"))
        history = History.of(readings)
        period = Period(hour_stamp(history.first), hour_stamp(history.last + 1))
        return cls(CorpusCredit(folder.name, about.publisher, about.terms, period, history.names), history, sites)


class Corpus:
    """The corpus draws examples from its series, each of which is one pollutant of one set.

    A series' share grows only slowly with its size.
    """

    def __init__(self, sets: list[CorpusSet]) -> None:
        self.makers: dict[tuple[str, str], ExampleMaker] = {}
        weights = []
        for each in sets:
            history, simulated = each.history, SimulatedProviders(each.history)
            has_weather = sum(history.has(variable) for variable in WEATHER)
            for target in filter(history.has, POLLUTANTS):
                truth = history.truth(target)
                hours = np.isfinite(truth).any(axis=0).sum()
                if hours < LEAST_HOURS:
                    continue
                own = starter_inputs(target)
                own = msgspec.structs.replace(own, stations=describe_stations(own, history, each.sites))
                maker = ExampleMaker(own, history, each.sites, simulated, len(self.makers))
                self.makers[each.credit.name, target] = maker
                size = float(hours) ** 0.25 * len(maker.origins) ** 0.3
                emphasis = EMPHASIS[target] * (1 + WEATHER_EMPHASIS * has_weather) * _episodes(target, truth)
                weights.append(size * emphasis)
        self.shares = np.array(weights) / sum(weights)

    def draw(self, count: int, augmentation: Augmentation, rng: np.random.Generator) -> Examples:
        """Draw about `count` examples. Each series gets its share of the chunks, rounded up or down at random."""
        edges = np.floor(self.shares.cumsum() * count / CHUNK + rng.random()).astype(int)
        drawn = (
            maker.make(rng.integers(len(maker.origins), size=chunks * CHUNK), augmentation, rng)
            for maker, chunks in zip(self.makers.values(), np.diff(edges, prepend=0), strict=True)
            if chunks
        )
        return Examples.join(drawn, edges[-1] * CHUNK)


def _episodes(target: str, truth: np.ndarray) -> float:
    """Return up to 3 for particles whose peaks stand far above their mean, as they do in smoke and dust."""
    if target not in PARTICLES:
        return 1.0
    return float(np.clip(np.nanquantile(truth, 0.998) / np.nanmean(truth) / 6, 1, 3))
