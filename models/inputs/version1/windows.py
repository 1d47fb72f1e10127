"""This module reads the raw values that a forecast needs from a history, in their own units."""

from dataclasses import dataclass

import numpy as np

from aircast.models.card import Inputs
from aircast.models.inputs.history import NOBODY, History
from aircast.models.inputs.neighbours import Choice

# Variables that aircast has learnt of since are not read.
POLLUTANTS = ("pm25", "pm10", "o3", "no2", "so2", "co")
WEATHER = (
    *("temperature", "dew_point", "relative_humidity", "cloud_cover", "pressure"),
    *("wind_speed", "wind_direction", "precipitation", "boundary_layer_height"),
)
DAYS = 14
NEAR_H, OTHERS_H, WEATHER_H, RUN_PAST_H = 24, 24, 48, 24
RECORD_H = 7 * 24  # of the past runs of the target


@dataclass
class WindowsV1:
    """These are the series that a batch of forecasts reads, with hours on the last axis and NaN for a gap.

    Observations end at the origin, and model runs go on to the horizon.
    """

    origins: np.ndarray  # [batch]
    own: np.ndarray  # [batch, 14 days]: the target
    others: np.ndarray  # [batch, the five other pollutants, OTHERS_H]
    near: np.ndarray  # [batch, slots, NEAR_H]: the target at the neighbours
    links: np.ndarray  # [batch, slots, 4], as in Choice
    weather: np.ndarray  # [WEATHER, batch, slots, WEATHER_H]
    modelled: np.ndarray  # [batch, Inputs.modelled, RUN_PAST_H + horizon]
    run: np.ndarray | None = None  # [batch, RECORD_H + horizon]: the modelled target; None if nobody has a run


def other_pollutants(target: str) -> list[str]:
    return [name for name in POLLUTANTS if name != target]


def read_windows(
    inputs: Inputs, history: History, stations: np.ndarray, origins: np.ndarray | int, choice: Choice
) -> WindowsV1:
    origins = np.broadcast_to(origins, stations.shape)
    target, horizon = inputs.target, inputs.horizon_h

    def observed(variables: list[str], who: np.ndarray, hours: int) -> np.ndarray:
        """[variables, batch, slots, hours]. Stations share neighbours, so each window is checked only once."""
        result = np.full((len(variables), *who.shape, hours), np.nan, np.float32)
        at = np.broadcast_to(origins[:, None], who.shape)
        back: np.ndarray | slice = slice(None)
        if who.shape[1] > 1:
            pairs, inverse = np.unique(at.astype(np.int64) << 32 | who - NOBODY, return_inverse=True)
            who, at, back = (pairs & 0xFFFFFFFF) + NOBODY, pairs >> 32, inverse.reshape(who.shape)
        for row, variable in enumerate(variables):
            if variable in inputs.observed and who.size:
                result[row] = history.observed(variable, who, at, hours)[back]
        return result

    run = None
    modelled = np.full((len(stations), len(inputs.modelled), RUN_PAST_H + horizon), np.nan, np.float32)
    if history.runs:
        run = history.runs.window([target], stations, origins, RECORD_H, horizon)[:, 0]
        if inputs.modelled:
            modelled = history.runs.window(list(inputs.modelled), stations, origins, RUN_PAST_H, horizon)
    return WindowsV1(
        origins=origins,
        own=history.observed(target, stations, origins, DAYS * 24),
        others=observed(other_pollutants(target), stations[:, None], OTHERS_H)[:, :, 0].swapaxes(0, 1),
        near=observed([target], choice.neighbours, NEAR_H)[0],
        links=choice.links,
        weather=observed(list(WEATHER), choice.weather, WEATHER_H),
        run=run,
        modelled=modelled,
    )
