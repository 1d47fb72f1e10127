"""This is the table of pollutants, which the store, the models, the page and the dashboards all follow."""

from typing import NamedTuple

import numpy as np

STEPS = 64_990  # a stored forecast counts steps of its resolution in 16 bits; the numbers above this mark gaps


class Pollutant(NamedTuple):
    """A pollutant's entry holds what aircast needs to know about it. Concentrations are in µg/m³."""

    title: str
    resolution: float  # the step in which forecasts are stored and published
    noise: float  # an analyser's usual scatter in clean air, below which differences mean nothing
    recipe: str  # the architecture that forecasts it by default

    @property
    def ceiling(self) -> float:
        """The highest forecast that can be stored."""
        return STEPS * self.resolution

    def steps(self, concentrations: np.ndarray) -> np.ndarray:
        """Concentrations as they are stored: uint16 counts of the resolution, from 0 to STEPS."""
        return np.rint(concentrations * (1 / self.resolution)).clip(0, STEPS).astype("<u2", order="C")

    def concentrations(self, steps: np.ndarray) -> np.ndarray:
        """The inverse of `steps`."""
        return from_steps(steps, self.resolution)


def from_steps(steps: np.ndarray, resolution: float | np.ndarray) -> np.ndarray:
    """Concentrations as float32. Dividing gives the nearest float to 0.3, which 3 * 0.1 is not."""
    return steps / np.float32(1 / resolution)


POLLUTANTS = {
    "pm25": Pollutant("PM2.5", resolution=0.1, noise=2, recipe="msaformer"),
    "pm10": Pollutant("PM10", resolution=0.5, noise=3, recipe="msaformer"),
    "o3": Pollutant("Ozone", resolution=0.1, noise=2, recipe="mam"),
    "no2": Pollutant("NO₂", resolution=0.1, noise=2, recipe="mam"),
    "so2": Pollutant("SO₂", resolution=0.2, noise=2, recipe="msaformer"),
    "co": Pollutant("CO", resolution=2, noise=50, recipe="msaformer"),
}
