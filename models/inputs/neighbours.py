"""This module chooses the other stations that a forecast reads: those that the bundle names, or else the nearest.

A station that has neither is unplaced, and reads the unplaced ones that are most like it.
"""

import threading
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from aircast.core.records import Site
from aircast.core.variables import COLUMN, WEATHER
from aircast.models.card import Inputs
from aircast.models.inputs.history import NEVER, NOBODY, History
from aircast.models.inputs.similar import MOST_STATIONS, most_alike

EARTH_KM = 6371.0
FARTHEST_KM = 150.0  # beyond this a station tells little about the next hours
CANDIDATES = 32  # nearest sites, among which are sought those that measure the pollutant, and the weather


class Choice(NamedTuple):
    """These are the other stations that each forecast of a batch reads."""

    neighbours: np.ndarray  # int [batch, slots]; NOBODY in the last slots where there are too few
    links: np.ndarray  # float32 [batch, slots, 4]: km east, km north, likeness, ahead; NaN where unknown
    weather: np.ndarray  # int [batch, slots]; the station itself comes first if it reports weather


def offsets_km(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """[..., 2] east and north, between nearby points given as [..., 2] latitude and longitude."""
    east = ((end[..., 1] - start[..., 1] + 180) % 360 - 180) * np.cos(np.radians(start[..., 0]))
    return np.radians(np.stack([east, end[..., 0] - start[..., 0]], axis=-1)) * EARTH_KM


def nearest(
    degrees: np.ndarray, count: int, wanted: np.ndarray | None = None, among: np.ndarray | None = None
) -> np.ndarray:
    """int [wanted, count]: these sites' nearest others `among` all or some, within FARTHEST_KM, then NOBODY."""
    latitude, longitude = np.radians(degrees).T
    across = np.cos(latitude)
    points = EARTH_KM * np.stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)], axis=1)
    result = np.full((len(points), count), NOBODY, np.int32)
    everyone = np.arange(len(points))
    wanted = everyone if wanted is None else wanted
    for group, pool in _patches(points, wanted, everyone if among is None else among, count) if len(wanted) else ():
        km = np.sqrt(sum((axis[group, None] - axis[pool]) ** 2 for axis in points.T))
        km[group[:, None] == pool] = np.inf
        order = np.argsort(km, axis=1, kind="stable")[:, :count]
        result[group, : order.shape[1]] = np.where(np.take_along_axis(km, order, 1) <= FARTHEST_KM, pool[order], NOBODY)
    return result[wanted]


def _patches(
    points: np.ndarray, group: np.ndarray, pool: np.ndarray, count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Halve `group` into compact patches, each with the part of `pool` that must hold its members' nearest."""
    if len(pool) > count + 1:
        centre = points[group].mean(axis=0)
        km = np.linalg.norm(points[pool] - centre, axis=1)
        radius = np.linalg.norm(points[group] - centre, axis=1).max()
        pool = pool[km <= np.partition(km, count)[count] + 2 * radius + 1e-6]
    if len(group) <= 16:
        yield group, pool
        return
    along = points[group, np.ptp(points[group], axis=0).argmax()]
    for half in np.array_split(group[np.argsort(along)], 2):
        yield from _patches(points, half, pool, count)


class Neighbours:
    """This ranks each station's candidates once, and at each origin picks those that have begun to report.

    A reference station never reads the pollutant of an indicative one, whatever the bundle names.
    Its tables have a row for each name that the bundle or the stations file knows, and a last, empty one.
    """

    def __init__(self, inputs: Inputs, sites: dict[str, Site]) -> None:
        self._inputs = inputs
        self._weather_columns = [COLUMN[name] for name in WEATHER if inputs.reads(name)]
        located = sorted(name for name, site in sites.items() if site.located)
        self._row = {name: row for row, name in enumerate(dict.fromkeys([*located, *sorted(inputs.named)]))}
        table = np.array([(*sites[name][:2], sites[name].indicative) for name in located], float)
        shared = _candidates(table.tobytes(), len(self._row) + 1)
        self._weather, self._pollutant, self._links = map(np.copy, shared) if inputs.stations else shared
        self._indicative = indicative = {name for name, site in sites.items() if site.indicative}
        for name, station in inputs.stations.items():
            row = self._row[name]
            self._pollutant[row] = self._weather[row] = NOBODY
            self._weather[row, : len(station.weather)] = [self._row[other] for other in station.weather]
            allowed = (link for link in station.neighbours if name in indicative or link.name not in indicative)
            for slot, link in enumerate(allowed):
                self._pollutant[row, slot] = self._row[link.name]
                self._links[row, slot] = np.array([link.east_km, link.north_km, link.likeness, link.ahead], float)
        # The listed ones are counted too, so that a shard, which hears only some of them, decides as one daemon does.
        self._compares = inputs.version > 1 and len(sites) - len(located) <= MOST_STATIONS
        self._names: list[str] | None = None
        self._following = threading.Lock()  # a backtest chooses on several threads

    def __bool__(self) -> bool:
        return bool(self._row)

    def choose(self, history: History, stations: np.ndarray, origins: np.ndarray | int) -> Choice:
        """Choose for each station at its origin. Slots that nobody fills are left off."""
        choice, origins = self.placed(history, stations, origins), np.broadcast_to(origins, stations.shape)
        pool, until = self.unplaced(history)
        rows = np.flatnonzero(np.isin(stations, pool) & (origins < until)) if len(pool) else pool
        if not len(rows):
            return choice
        indicative = np.array([history.names[each] in self._indicative for each in pool.tolist()])
        allowed = indicative[np.searchsorted(pool, stations[rows]), None] | ~indicative
        alike = most_alike(history, self._inputs.target, pool, stations[rows], origins[rows], allowed)
        count = min((alike != NOBODY).sum(axis=1).max(), self._inputs.neighbours)
        added = (0, max(count - choice.neighbours.shape[1], 0))
        neighbours = np.pad(choice.neighbours, ((0, 0), added), constant_values=NOBODY)
        neighbours[rows, :count] = alike[:, :count]
        links = np.pad(choice.links, ((0, 0), added, (0, 0)), constant_values=np.nan)
        return Choice(neighbours, links, choice.weather)

    def unplaced(self, history: History) -> tuple[np.ndarray, int]:
        """Return the unplaced stations that read each other, and the origin from which on they are too many."""
        if not self._compares:
            return np.empty(0, int), NEVER
        with self._following:
            self._follow(history)
        began = history.first_hour[:, COLUMN[self._inputs.target]]
        pool = np.flatnonzero((self._row_of == NOBODY) & (began != NEVER))
        until = int(np.partition(began[pool], MOST_STATIONS)[MOST_STATIONS]) if len(pool) > MOST_STATIONS else NEVER
        pool = pool[began[pool] < until]
        return (pool if len(pool) > 1 and until > history.first else pool[:0]), until

    def placed(self, history: History, stations: np.ndarray, origins: np.ndarray | int) -> Choice:
        """Choose the first candidates that had reported by each origin. An unplaced station has none."""
        with self._following:
            self._follow(history)
        rows, origins = self._row_of[stations], np.reshape(origins, (-1, 1))
        if (rows == NOBODY).all():
            return Choice(np.empty((len(rows), 0), int), np.empty((len(rows), 0, 4), np.float32), stations[:, None])
        candidates = self._station_of[self._pollutant[rows]]
        began = history.first_hour[candidates, COLUMN[self._inputs.target]]
        neighbours, slots = _first(candidates, began <= origins, self._inputs.neighbours)
        candidates = np.column_stack([stations, self._station_of[self._weather[rows]]])
        distinct, back = np.unique(candidates, return_inverse=True)
        began = self._weather_began(history, distinct)[back.reshape(candidates.shape)]
        weather, _ = _first(candidates, began <= origins, self._inputs.weather_stations)
        return Choice(neighbours, self._links[rows[:, None], slots], weather)

    def eligible(self, history: History, origin: int) -> bytes:
        """Changes whenever `placed` may give other stations."""
        began = history.first_hour[:, COLUMN[self._inputs.target]], self._weather_began(history, slice(None))
        return (np.stack(began) <= origin).tobytes()

    def _weather_began(self, history: History, stations: np.ndarray | slice) -> np.ndarray:
        return history.first_hour[stations].T[self._weather_columns].min(axis=0, initial=NEVER)

    def _follow(self, history: History) -> None:
        """Map table rows to the history's stations, which only ever grow."""
        if self._names is not history.names:
            self._names = history.names
            self._row_of = np.empty(0, int)
            self._station_of = np.full(len(self._row) + 1, NOBODY)
        if added := history.names[len(self._row_of) :]:
            rows = np.array([self._row.get(name, NOBODY) for name in added])
            self._station_of[rows[rows != NOBODY]] = np.flatnonzero(rows != NOBODY) + len(self._row_of)
            self._row_of = np.concatenate([self._row_of, rows])


@lru_cache(maxsize=1)  # every pollutant asks the same
def _candidates(sites: bytes, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nearest for the weather and for the pollutant, and the links to the latter, from rows of degrees and class.

    Each table is filled up with empty rows until it has `rows`.
    """
    table = np.frombuffer(sites).reshape(-1, 3)
    degrees, reference = table[:, :2], np.flatnonzero(table[:, 2] == 0)
    weather = np.full((rows, CANDIDATES), NOBODY, np.int32)
    weather[: len(table)] = nearest(degrees, CANDIDATES)
    pollutant = weather.copy()
    if len(reference) < len(table):
        pollutant[reference] = nearest(degrees, CANDIDATES, reference, reference)
    links = np.full((rows, CANDIDATES, 4), np.nan, np.float32)
    links[: len(table), :, :2] = offsets_km(degrees[:, None], degrees[pollutant[: len(table)]])
    return weather, pollutant, links


def _first(candidates: np.ndarray, eligible: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's first `count` eligible candidates, and their columns."""
    eligible = eligible & (candidates != NOBODY)
    slots = np.argsort(~eligible, axis=1, kind="stable")[:, : min(count, eligible.sum(axis=1).max())]
    return np.take_along_axis(np.where(eligible, candidates, NOBODY), slots, axis=1), slots
