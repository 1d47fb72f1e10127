"""This module describes observed and forecast weather, mostly as departures from the past week at the same time of day.

Such departures mean the same in any climate and at any height.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aircast.models.inputs.version2 import channels
from aircast.models.inputs.version2.channels import (
    CHANNELS,
    EAST,
    FROM_BASIC,
    HUMIDITY,
    NORTH,
    RAIN,
    SCALARS,
    SPEED,
    TREND,
    TREND_H,
    VAPOUR,
    WARMTH,
    WIND,
)
from aircast.models.inputs.version2.pollution import OwnPast
from aircast.models.inputs.version2.providers import RECORD, Kind, consensus
from aircast.models.inputs.version2.response import Regressors, regressors, respond
from aircast.models.inputs.version2.series import (
    BLOCK_H,
    PERIOD,
    by_time_of_day,
    columns,
    correlation,
    filled,
    mean,
    means,
    present,
    repeated,
    spans,
    zeroed,
)
from aircast.models.inputs.version2.windows import WEATHER, WEEK_H, Windows, once

RELATIVE = slice(WARMTH, VAPOUR + 1)  # channels whose level differs by climate
ABSOLUTE = [SPEED, HUMIDITY, RAIN]  # channels whose level means the same everywhere
MSAFORMER_H, MAM_H = 5, 12  # the papers' windows
WEEK = WEEK_H // BLOCK_H
_SHOWN = slice(WEEK - PERIOD, None)  # the blocks of the last day and the days ahead
_WEATHER = Kind(
    PERIOD,
    memory=0.85,
    marked=0.2,
    importance=np.array([0.5, 0.5, 0.3, 0.7, 1.5, 1.5, 0.7], np.float32),  # real runs are best at warmth and vapour
    corrected=np.array([[channel not in (RAIN, EAST, NORTH)] for channel in range(CHANNELS)], np.float32),
)
_SPANS = spans(MAM_H, (0, 1), (1, 2), (2, 5))
_PRESSURE_SPANS = spans(WEEK_H, (0, 2), (22, 26), (0, WEEK_H))


class WeatherFeatures(NamedTuple):
    """These features describe the weather in the shapes that the network's tokens take."""

    hours: np.ndarray  # [batch, channels, MAM_H] at the station
    stations: np.ndarray  # [batch, slots * channels, MSAFORMER_H]
    blocks: np.ndarray  # [batch, channels, blocks of the last day and the days ahead]
    summary: np.ndarray  # [batch, features]
    wind: np.ndarray  # [batch, 2] east and north, pointing to where the air comes from


class _Common(NamedTuple):
    """This part of the weather's description is the same for every pollutant."""

    features: WeatherFeatures  # with the wind by the compass, and only the blocks and the summary that need no more
    week: np.ndarray  # [batch, scalars, WEEK]: departures from the daily cycle
    shown: np.ndarray  # the same for the last day and the days ahead
    month: Regressors
    compass_blocks: np.ndarray
    compass_summary: np.ndarray


def describe_weather(windows: Windows, own: OwnPast, slots: int, compass: bool) -> WeatherFeatures:
    """Without `compass`, wind is known only against the direction from which the station's air has been dirty."""
    batch, providers = windows.weather_runs.shape[:2]
    observed = {name: getattr(windows, name) for name in ("stations", "weather", "earlier")}
    if batch > 1 and not providers and all(np.isnan(values).all() for values in observed.values()):
        # Many networks have no weather at all, and then every row is the same.
        first = replace(windows, **{name: values[:1] for name, values in observed.items()}, memo=None)
        first.weather_runs = windows.weather_runs[:1]
        row = describe_weather(first, OwnPast._make(part[:1] for part in own), slots, compass)
        return WeatherFeatures._make(np.broadcast_to(part, (batch, *part.shape[1:])) for part in row)
    common = once(windows.memo, _describe_common, windows, slots)
    hours, stations, blocks, summary, wind = common.features
    response = respond(common.month, own.departures)
    lately = own.departures[:, -WEEK:]
    weekly = correlation(common.week, (lately - mean(lately))[:, None], floor=0.3)  # [batch, scalars]

    # The wind's components are taken along the dirty direction, and along the wind of the moment.
    axes = np.concatenate([response.dirty, wind[:, None]], axis=1)
    hours, stations = hours.copy(), stations.copy()
    hours[:, WIND] = axes @ hours[:, WIND]
    stations[:, :, WIND] = axes[:, None] @ stations[:, :, WIND]
    levels = means(hours, _SPANS)
    levels[..., 1:] = 2 * (levels[..., 1:] - levels[..., :1])
    around = mean(stations[:, 1:, : TREND + 1, -1].swapaxes(1, 2))[..., 0] - hours[:, : TREND + 1, -1]
    return WeatherFeatures(
        hours,
        stations.reshape(batch, -1, MSAFORMER_H),
        np.concatenate([blocks, response.blocks, weekly[:, None] @ common.shown, compass * common.compass_blocks], 1),
        columns(levels, 2 * around, 2 * weekly, response.summary, summary, compass * common.compass_summary),
        wind,
    )


def _describe_common(windows: Windows, slots: int) -> _Common:
    series, cover, skill, record = _join_runs(windows)
    batch, _, steps = series.shape
    # The days ahead have a small weight, so that they stand in for the past week where it is not known.
    cycle = means(series, by_time_of_day((1.0,) * 7 + (0.02,) * (steps // PERIOD - 7), PERIOD))
    level = mean(cycle)
    departures = zeroed(series[:, SCALARS] - repeated(cycle[:, SCALARS], steps))
    shown, absolute = cover[:, SCALARS] * departures[..., _SHOWN], cover * zeroed(series[..., _SHOWN])
    earlier = channels.hourly(windows.earlier)
    month = regressors(np.concatenate([earlier, series[:, :FROM_BASIC]], axis=2), cover[:, :FROM_BASIC])
    swings = repeated((cycle - level)[:, [WARMTH, SPEED]], shown.shape[2])
    blocks = np.concatenate([shown, absolute[:, ABSOLUTE], swings, cover[:, [WARMTH, SPEED, RAIN]], 2 * skill], axis=1)

    hours = channels.hourly(windows.weather[..., -MAM_H - TREND_H :])[..., TREND_H:]
    hours[:, RELATIVE] -= level[:, RELATIVE]
    stations = np.full((batch, slots, CHANNELS, MSAFORMER_H), np.nan, np.float32)
    stations[:, : windows.stations.shape[1]] = channels.hourly(windows.stations)[..., -MSAFORMER_H:]
    stations[:, :, RELATIVE] -= level[:, None, RELATIVE]
    wind = filled(hours[:, WIND, -1], filled(hours[:, WIND, -2], absolute[:, WIND, PERIOD - 1]))
    pressure = means(windows.weather[:, WEATHER.index("pressure")], _PRESSURE_SPANS)
    summary = columns(
        present(hours[:, [WARMTH, HUMIDITY, SPEED], -1]),
        level[:, WARMTH] / 3 - 1.3,
        2 * (level[:, :FROM_BASIC, 0] - month.level)[:, SCALARS],
        (pressure[:, :2] - pressure[:, 2:]) / 5,
        record[:, [EAST, NORTH, SPEED, WARMTH, VAPOUR]],
    )
    features = WeatherFeatures(hours, stations, blocks, summary, wind)
    compass_summary = columns(wind, means(hours[:, WIND], _SPANS[:, 1:]), month.level[:, WIND])
    return _Common(features, departures[..., :WEEK], shown, month, absolute[:, WIND], compass_summary)


def _join_runs(windows: Windows) -> tuple[np.ndarray, ...]:
    """Return the observed blocks followed by the providers', the shown blocks' cover and skill, and the record."""
    batch, providers, _, hours = windows.weather_runs.shape
    series = np.full((batch, CHANNELS, hours // BLOCK_H), np.nan, np.float32)
    series[..., :WEEK] = observed = channels.by_block(windows.weather)
    cover = present(series[..., _SHOWN])
    if not providers:
        return series, cover, 0 * cover[:, :1], np.zeros((batch, len(_WEATHER.importance), RECORD), np.float32)
    runs = consensus(observed, channels.by_block(windows.weather_runs), _WEATHER)
    cover = np.maximum(cover, runs.cover[..., _SHOWN])
    return filled(series, runs.values), cover, runs.skill[:, None, _SHOWN], runs.record
