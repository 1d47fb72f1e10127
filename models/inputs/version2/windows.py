"""This module reads everything that one forecast depends on, in its own units and with NaN in each gap."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from aircast.models.card import Inputs
from aircast.models.inputs.history import History
from aircast.models.inputs.neighbours import Choice
from aircast.models.inputs.version2.series import BLOCK_H, DAY_H

# Trained weights depend on these lists and lengths, so they do not follow the tables in `aircast.core`.
NOISE = {"pm25": 2.0, "pm10": 3.0, "o3": 2.0, "no2": 2.0, "so2": 2.0, "co": 50.0}  # an analyser's, in µg/m³
POLLUTANTS = tuple(NOISE)
WEATHER = (
    "wind_direction",
    "wind_speed",
    "relative_humidity",
    "temperature",
    "dew_point",
    "pressure",
    "precipitation",
    "cloud_cover",
    "boundary_layer_height",
    "shortwave_radiation",
)
BASIC = 5  # the first of WEATHER, which are read for all of DAYS
DAYS = 28  # of the target at the station itself, and of each provider's record of it
MONTH_H = DAYS * DAY_H
WEEK_H = 7 * DAY_H  # of the hourly weather, and of each provider's record of it
NEAR_H = 48
STATIONS_H = 8  # of the weather at several stations: MSAFormer's five hours, and three more for the pressure's trend
Result = TypeVar("Result")


@dataclass
class Windows:
    """Windows are the raw values behind a batch of forecasts. Observations end at the origin, and runs go past it."""

    origins: np.ndarray  # [batch]
    own: np.ndarray  # [batch, DAYS * 24]: the target
    usual: np.ndarray  # [batch, 24]: the station's long-run mean at leads 1 to 24, which only a trained bundle knows
    pollutants: np.ndarray  # [batch, POLLUTANTS, 24]
    near: np.ndarray  # [batch, slots, NEAR_H]: the target at the neighbours
    links: np.ndarray  # [batch, slots, 4], as in Choice
    weather: np.ndarray  # [batch, WEATHER, WEEK_H]: each variable from the first weather station that has it now
    earlier: np.ndarray  # [batch, BASIC, blocks]: the same in the three weeks before, at the middle of each block
    stations: np.ndarray  # [batch, slots, WEATHER, STATIONS_H]
    target_runs: np.ndarray  # [batch, providers, MONTH_H + whole days ahead]
    weather_runs: np.ndarray  # [batch, providers, WEATHER, WEEK_H + whole days ahead]
    memo: dict | None = None  # shared with other pollutants' windows that have the same weather


def once(memo: dict | None, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function of the weather alone, unless another pollutant has. Its result must not be changed."""
    if memo is None:
        return function(*arguments)
    if function not in memo:
        memo[function] = function(*arguments)
    return memo[function]


def ahead_h(inputs: Inputs) -> int:
    """Return the horizon, rounded up to whole days."""
    return -(-inputs.horizon_h // DAY_H) * DAY_H


def read_windows(
    inputs: Inputs, history: History, stations: np.ndarray, origins: np.ndarray | int, choice: Choice
) -> Windows:
    origins = np.broadcast_to(origins, stations.shape)
    memo = history.memo((stations.tobytes(), origins.tobytes(), choice.weather.tobytes(), ahead_h(inputs)))
    weather, earlier, several = once(memo, _observed_weather, history, origins, choice)
    return Windows(
        origins=origins,
        own=history.observed(inputs.target, stations, origins, MONTH_H),
        usual=_usual(inputs, history, stations, origins),
        pollutants=np.stack([history.observed(name, stations, origins, DAY_H) for name in POLLUTANTS], axis=1),
        near=history.observed(inputs.target, choice.neighbours, origins[:, None], NEAR_H),
        links=choice.links,
        weather=weather,
        earlier=earlier,
        stations=several,
        target_runs=history.runs.by_provider([inputs.target], stations, origins, MONTH_H, ahead_h(inputs))[:, :, 0],
        weather_runs=once(memo, history.runs.by_provider, WEATHER, stations, origins, WEEK_H, ahead_h(inputs)),
        memo=memo,
    )


def _observed_weather(history: History, origins: np.ndarray, choice: Choice) -> tuple[np.ndarray, ...]:
    batch = np.arange(len(origins))
    several = np.full((*choice.weather.shape, len(WEATHER), STATIONS_H), np.nan, np.float32)
    weather = np.full((len(origins), len(WEATHER), WEEK_H), np.nan, np.float32)
    earlier = np.full((len(origins), BASIC, (MONTH_H - WEEK_H) // BLOCK_H), np.nan, np.float32)
    for row, variable in enumerate(WEATHER):
        if several.size and history.has(variable):
            several[:, :, row] = recent = history.observed(variable, choice.weather, origins[:, None], STATIONS_H)
            heard = ~np.isnan(recent).all(axis=2)
            source = choice.weather[batch, heard.argmax(axis=1)]
            values = history.observed(variable, source, origins, MONTH_H if row < BASIC else WEEK_H)
            weather[:, row] = values[:, -WEEK_H:]
            if row < BASIC:
                earlier[:, row] = values[:, 1:-WEEK_H:BLOCK_H]
    return weather, earlier, several


def _usual(inputs: Inputs, history: History, stations: np.ndarray, origins: np.ndarray) -> np.ndarray:
    by_hour = np.full((len(stations), DAY_H), np.nan, np.float32)
    if inputs.stations:
        distinct, back = np.unique(stations, return_inverse=True)
        known = (inputs.stations.get(history.names[station]) for station in distinct.tolist())
        by_hour = np.array([each.usual if each and each.usual else by_hour[0] for each in known], np.float32)[back]
    return np.take_along_axis(by_hour, (origins[:, None] + np.arange(1, DAY_H + 1)) % DAY_H, axis=1)
