"""This module makes training examples with the code that serves, and keeps them in half precision."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from aircast.core.records import Site
from aircast.models.card import Inputs
from aircast.models.inputs.history import NOBODY, History
from aircast.models.inputs.neighbours import Neighbours
from aircast.models.inputs.readers import READERS
from aircast.models.inputs.version2.windows import NOISE, POLLUTANTS, Windows, ahead_h
from aircast.models.nets.ensemble import Member
from aircast.train.data.augmentation import add_plumes, lose_inputs, move_elsewhere
from aircast.train.data.simulation import SimulatedProviders

CHUNK = 256  # examples that are made at once
SECOND_PROVIDER = 0.1  # the share of chunks with two simulated providers of each kind


class Augmentation(NamedTuple):
    """These settings say how far training examples depart from what was observed."""

    losses: float  # scales the chance of each kind of missing input
    weather_runs: float  # the share of the examples without a real weather forecast that get a simulated one
    target_runs: float  # the same for a chemistry model's run
    plumes: float  # the share of the particles' examples that get a plume
    elsewhere: bool  # whether levels and climates are changed


@dataclass(frozen=True)
class Examples:
    """Examples hold the network's inputs at some stations and origins, and what was observed afterwards."""

    arrays: dict[str, Tensor]  # the graph's inputs
    unit: Tensor  # [examples] µg/m³
    truth: Tensor  # [examples, horizon] µg/m³; NaN in each gap
    level: Tensor  # [examples] µg/m³: the mean of the example's network, against which an episode is measured
    series: Tensor  # [examples]: which network and pollutant it comes from

    def __len__(self) -> int:
        return len(self.unit)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(array.shape[1:]) for name, array in self.arrays.items()}

    def take(self, rows: Tensor | slice, device: torch.device | None = None) -> "Examples":
        """Return some of the examples in full precision."""
        arrays = {name: array[rows].to(device).float() for name, array in self.arrays.items()}
        return Examples(arrays, *(getattr(self, field.name)[rows].to(device) for field in fields(self)[1:]))

    def read_by(self, member: Member) -> "Examples":
        """Return a view with only the inputs and the leads that a member has, so that batches are quicker to take."""
        return replace(self, arrays=member.read(self.arrays), truth=self.truth[:, : member.horizon])

    def parts(self, device: torch.device | None = None) -> Iterator["Examples"]:
        return (self.take(slice(start, start + CHUNK), device) for start in range(0, len(self), CHUNK))

    @staticmethod
    def join(parts: Iterable["Examples"], count: int) -> "Examples":
        """Join parts that hold `count` examples in all. Each is copied as it comes, so that none is held twice."""
        whole: list[Tensor] = []
        start = 0
        for part in parts:
            tensors = [*part.arrays.values(), part.unit, part.truth, part.level, part.series]
            whole = whole or [each.new_empty(count, *each.shape[1:]) for each in tensors]
            for joined, each in zip(whole, tensors, strict=True):
                joined[start : start + len(part)] = each
            start += len(part)
        return Examples(dict(zip(part.arrays, whole, strict=False)), *whole[len(part.arrays) :])


class ExampleMaker:
    """This class makes the examples of one pollutant in one network. An example's place is its station and origin."""

    def __init__(
        self,
        inputs: Inputs,
        history: History,
        sites: dict[str, Site],
        simulated: SimulatedProviders | None = None,
        series: int = 0,
    ) -> None:
        self.inputs = inputs
        self.history = history
        self._neighbours = Neighbours(inputs, sites)
        self._simulated = simulated or SimulatedProviders(history)
        self._reader = READERS[inputs.version]
        self._series = series
        truth = history.truth(inputs.target)
        known = np.isfinite(truth)
        self._level = float(truth[known].clip(0).mean()) + NOISE[inputs.target]
        padded = np.pad(truth, ((0, 0), (0, inputs.horizon_h)), constant_values=np.nan)
        self._ahead = sliding_window_view(padded, inputs.horizon_h, axis=1)[:, 1:]
        # An origin is usable if the station was heard in its last two hours, and is heard again within a day.
        heard = known | np.pad(known, ((0, 0), (1, 0)))[:, :-1]
        so_far = known.cumsum(axis=1, dtype=np.int32)
        later = np.minimum(np.arange(known.shape[1]) + min(inputs.horizon_h, 24), known.shape[1] - 1)
        hours, stations = np.nonzero((heard & (so_far[:, later] > so_far)).T)
        self.stations = stations  # of every usable place, in time order
        self.origins = hours + history.first

    def windows(self, places: np.ndarray) -> Any:
        stations, origins = self.stations[places], self.origins[places]
        choice = self._neighbours.choose(self.history, stations, origins)
        return self._reader.read_windows(self.inputs, self.history, stations, origins, choice)

    def truth(self, places: np.ndarray) -> np.ndarray:
        return self._ahead[self.stations[places], self.origins[places] - self.history.first]

    def make(
        self,
        places: np.ndarray,
        augmentation: Augmentation | None = None,
        rng: np.random.Generator | None = None,
        hidden: np.ndarray | None = None,
    ) -> Examples:
        """`places` are indices into `stations` and `origins`. The history's hours that are `hidden` have no truth."""
        return Examples.join(self._chunks(places, augmentation, rng, hidden), len(places))

    def _chunks(
        self,
        places: np.ndarray,
        augmentation: Augmentation | None,
        rng: np.random.Generator | None,
        hidden: np.ndarray | None,
    ) -> Iterator[Examples]:
        for chunk in np.split(places, range(CHUNK, len(places), CHUNK)):
            if augmentation and rng:
                windows, truth, scale = self.augmented(chunk, augmentation, rng)
            else:
                windows, truth, scale = self.windows(chunk), self.truth(chunk), np.ones(len(chunk), np.float32)
            if hidden is not None:
                hours = (self.origins[chunk] - self.history.first + 1)[:, None] + np.arange(truth.shape[1])
                truth[hidden.take(hours, mode="clip")] = np.nan
            made = self._reader.features(self.inputs, windows)
            arrays = {name: torch.from_numpy(array).half() for name, array in made.arrays.items()}
            rest = made.unit, truth, scale * self._level, np.full(len(chunk), self._series)
            yield Examples(arrays, *map(torch.from_numpy, rest))

    def augmented(
        self, places: np.ndarray, augmentation: Augmentation, rng: np.random.Generator
    ) -> tuple[Windows, np.ndarray, np.ndarray]:
        """Return the changed windows and truth, and the factor by which their concentrations were scaled."""
        windows = self._with_simulated_runs(self.windows(places), places, augmentation, rng)
        truth, target = self.truth(places), self.inputs.target
        scale = move_elsewhere(windows, truth, rng) if augmentation.elsewhere else np.ones(len(places), np.float32)
        add_plumes(target, windows, truth, augmentation.plumes, rng)
        lose_inputs(windows, augmentation.losses, rng)
        windows.pollutants[:, POLLUTANTS.index(target)] = windows.own[:, -24:]
        return windows, truth, scale

    def _with_simulated_runs(
        self, windows: Windows, places: np.ndarray, augmentation: Augmentation, rng: np.random.Generator
    ) -> Windows:
        stations, origins, ahead = self.stations[places], windows.origins, ahead_h(self.inputs)
        providers = 1 + (rng.random() < SECOND_PROVIDER)
        slots = self._neighbours.placed(self.history, stations, origins).weather
        weather_stations = slots[:, 0] if slots.size else np.full(len(places), NOBODY)

        def extended(real: np.ndarray, share: float, simulate: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
            """Real runs are sometimes missing. Where there are none, some examples get simulated ones."""
            real[rng.random(real.shape[:2]) < 0.3 * augmentation.losses] = np.nan
            lacking = np.isnan(real[..., -ahead]).reshape(len(real), -1).all(axis=1)
            rows = np.flatnonzero(lacking & (rng.random(len(real)) < share))
            if not len(rows):
                return real
            runs = np.full((len(real), max(providers, real.shape[1]), *real.shape[2:]), np.nan, np.float32)
            runs[:, : real.shape[1]] = real
            for provider in range(providers):
                runs[rows, provider] = simulate(rows)
            return runs

        return replace(
            windows,
            weather_runs=extended(
                windows.weather_runs,
                augmentation.weather_runs * np.isfinite(windows.weather[..., -1]).any(),
                lambda rows: self._simulated.weather(weather_stations[rows], origins[rows], ahead, rng),
            ),
            target_runs=extended(
                windows.target_runs,
                augmentation.target_runs,
                lambda rows: self._simulated.chemistry(self.inputs.target, stations[rows], origins[rows], ahead, rng),
            ),
        )
