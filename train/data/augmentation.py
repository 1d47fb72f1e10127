"""This module changes training windows at random, so that a network learns what its own data lack.

It makes the gaps of real service, other climates and levels, and plumes of smoke or dust.
"""

import numpy as np

from aircast.models.inputs.version2.windows import BASIC, DAYS, NEAR_H, NOISE, POLLUTANTS, WEATHER, Windows
from aircast.train.data.simulation import red_noise

PARTICLES = ("pm25", "pm10")


def lose_inputs(windows: Windows, share: float, rng: np.random.Generator) -> None:
    """Take away whole inputs, or some hours of them. Each kind of loss has its own chance, so they also coincide."""
    count = len(windows.origins)
    everything = windows.own, windows.pollutants, windows.near, windows.weather, windows.stations

    def some(chance: float) -> np.ndarray:
        return rng.random(count) < chance * share

    def mostly(chance: float) -> np.ndarray:
        return rng.random(count) < chance

    def hours(longest: int) -> np.ndarray:
        return np.exp(rng.uniform(0, np.log(longest + 1), count)).astype(int)

    patchy = np.flatnonzero(some(0.1))
    lost = rng.uniform(0.05, 0.5, len(patchy))
    for values in everything:
        gaps = rng.random((len(patchy), *values.shape[1:]), np.float32) < _along(lost, values)
        values[patchy] = np.where(gaps, np.nan, values[patchy])

    silence = np.where(some(0.01), hours(14) * 48, hours(48) * some(0.12))
    network_wide = mostly(0.5)
    _blank_newest(windows.own, silence)
    _blank_newest(windows.pollutants, silence * mostly(0.8))
    _blank_newest(windows.near, np.maximum(silence * network_wide, some(0.03)))
    weather_silence = np.maximum(silence * network_wide, hours(3) * some(0.04))
    _blank_newest(windows.weather, weather_silence)
    _blank_newest(windows.stations, weather_silence)

    age = np.where(some(0.08), hours(DAYS * 24), np.where(some(0.08), rng.integers(72, DAYS * 24, count), DAYS * 24))
    for values in everything:
        own = values is windows.own or values is windows.pollutants
        _blank_newest(values[..., ::-1], values.shape[-1] - np.where(network_wide | own, age, DAYS * 24))

    _blank_newest(windows.earlier[..., ::-1], (DAYS * 24 - np.where(network_wide, age, DAYS * 24)) // 3)

    windows.near[some(0.12)] = np.nan
    windows.near[some(0.2)[:, None] & (rng.random(windows.near.shape[:2]) < 0.6)] = np.nan
    windows.links[some(0.5), :, 2:] = np.nan
    windows.links[some(0.1), :, :2] = np.nan
    windows.usual[some(0.6)] = np.nan
    windows.pollutants[some(0.3)[:, None] & (rng.random(windows.pollutants.shape[:2]) < 0.7)] = np.nan
    unmeasured = some(0.25)[:, None] | some(0.3)[:, None] & (rng.random((count, len(WEATHER))) < 0.3)
    windows.weather[unmeasured] = np.nan
    windows.earlier[unmeasured[:, :BASIC]] = np.nan
    windows.stations.swapaxes(1, 2)[unmeasured] = np.nan
    windows.stations[some(0.3), 1:] = np.nan


def move_elsewhere(windows: Windows, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Scale the concentrations and shift the temperatures, so that no level gives a network away. Return the scale."""
    count = len(truth)
    scale = np.exp(rng.normal(0, 0.3, count)).astype(np.float32)
    for values in (windows.own, windows.usual, windows.pollutants, windows.near, windows.target_runs, truth):
        values *= _along(scale, values)
    windows.pollutants *= np.exp(rng.normal(0, 0.15, (count, len(POLLUTANTS), 1)))
    warmer = rng.normal(0, 3, count).astype(np.float32)
    windier = np.exp(rng.normal(0, 0.2, count)).astype(np.float32)
    for values in (windows.weather, windows.earlier, windows.stations, windows.weather_runs):
        for variable in ("temperature", "dew_point"):
            series = values[..., WEATHER.index(variable), :]
            series += _along(warmer, series)
        series = values[..., WEATHER.index("wind_speed"), :]
        series *= _along(windier, series)
    return scale


def add_plumes(target: str, windows: Windows, truth: np.ndarray, share: float, rng: np.random.Generator) -> None:
    """Lay smoke or dust over a share of the examples. A plume has already arrived, since nothing would foretell it.

    It stands up to 50 times above the usual level, and the longer it has lasted, the longer it is likely to last. A
    young one is very high, so that it is not confused with the passing spikes of which real data have plenty.
    """
    rows = np.flatnonzero(rng.random(len(truth)) < share * (target in PARTICLES))
    count, past, ahead = len(rows), windows.own.shape[1], truth.shape[1]
    if not count:
        return
    hour = np.arange(1 - past, ahead + 1)
    lasted = np.exp(rng.uniform(np.log(2), np.log(120), (count, 1))).astype(int)
    remaining = (lasted + 8) * rng.exponential(0.7, (count, 1))
    shape = (hour > -lasted) * np.exp(-(hour - remaining).clip(0) / rng.uniform(1, 8, (count, 1)))
    wandering = np.exp(rng.uniform(0.05, 0.9, (count, 1)) * red_noise(12, count, len(hour), rng))
    level = np.nan_to_num(windows.own[rows]).clip(0).mean(axis=1, keepdims=True) + NOISE[target]
    height = np.exp(rng.uniform(np.log(3 + 30 / lasted), np.log(50)))
    plume = (level * height).clip(max=800) * shape * wandering
    windows.own[rows] += plume[:, :past]
    truth[rows] += plume[:, past:]
    for name in PARTICLES:
        factor = 1 if name == target else rng.uniform(1, 1.6, (count, 1)) ** (1 if name == "pm10" else -2)
        windows.pollutants[rows, POLLUTANTS.index(name)] += factor * plume[:, past - 24 : past]
    reached = rng.random((count, windows.near.shape[1], 1)) * (rng.random((count, 1, 1)) < 0.4)
    windows.near[rows] += reached * plume[:, None, past - NEAR_H : past]


def _along(per_example: np.ndarray, values: np.ndarray) -> np.ndarray:
    return per_example.reshape(-1, *[1] * (values.ndim - 1))


def _blank_newest(values: np.ndarray, hours: np.ndarray) -> None:
    rows = np.flatnonzero(hours > 0)
    age = np.arange(values.shape[-1])[::-1]
    values[rows] = np.where(age < _along(hours[rows], values), np.nan, values[rows])
