"""This module describes a model run, and how it has lately compared with the station's observations."""

import numpy as np

from aircast.models.card import Inputs
from aircast.models.inputs.version1.arrays import columns, filled, mean, means, present, ratio, root, spans
from aircast.models.inputs.version1.pollutant import OwnPastV1
from aircast.models.inputs.version1.weather import wind_vector
from aircast.models.inputs.version1.windows import POLLUTANTS, RECORD_H, RUN_PAST_H, WindowsV1

FADE_H = 12  # a run's weight falls to nothing over its last hours, so that the forecast does not jump where it ends
_MEMORY = (0.85 ** np.arange(RECORD_H // 24)[::-1]).astype(np.float32)
_ERROR_SPANS = spans(RECORD_H, (0, 1), (1, 4), (0, 24), (0, RECORD_H))


def by_lead(cycle: np.ndarray, horizon: int) -> np.ndarray:
    """[..., horizon] from the next 24 hours."""
    return np.tile(cycle, -(-horizon // 24))[..., :horizon]


def fade(future: np.ndarray) -> np.ndarray:
    """[batch, leads] from 1 down to 0 before each gap in a run."""
    lead = np.arange(future.shape[1], dtype=np.float32)
    gaps = np.where(np.isnan(future), lead, np.float32("inf"))
    return np.minimum((np.minimum.accumulate(gaps[:, ::-1], axis=1)[:, ::-1] - lead) / FADE_H, 1)


def smooth(values: np.ndarray, reach: int) -> np.ndarray:
    """A mean over `reach` hours either way, with weights that fall with distance."""
    hours = np.arange(values.shape[-1])
    return means(values, (1 - np.abs(hours - hours[:, None]) / (reach + 1)).clip(0).astype(np.float32))


def corrected_run(own: np.ndarray, run: np.ndarray) -> np.ndarray:
    """[batch, leads] µg/m³: the run, with the last week's bias at each hour of the day taken off its root.

    With errors e = √observed - √run and weights w = 0.85^(age in days), the bias at one hour of the day is
    (Σ w e + b) / (Σ w + 1), where b is the same mean over all hours of the day.
    """
    roots = root(run, 1.0)
    error = (root(own[:, -RECORD_H:], 1.0) - roots[:, :RECORD_H]).reshape(len(run), -1, 24)
    total, weight = _MEMORY @ filled(error), _MEMORY @ present(error)
    overall = total.sum(axis=1, keepdims=True) / (weight.sum(axis=1, keepdims=True) + 1)
    future = roots[:, RECORD_H:]
    return np.square(np.maximum(future + by_lead(ratio(total + overall, weight + 1), future.shape[1]), 0))


def standardised(inputs: Inputs, modelled: np.ndarray) -> np.ndarray:
    """[batch, channels, hours]. Wind direction becomes the wind's two components."""
    series = dict(zip(inputs.modelled, modelled.swapaxes(0, 1), strict=True))
    channels: list[np.ndarray] = []
    for name, (usual, deviation) in inputs.modelled.items():
        if name == "wind_direction":
            channels += wind_vector(series.get("wind_speed", np.float32(2)), series[name])
        elif name == "precipitation":
            channels.append(np.sqrt(np.sqrt(series[name])))
        elif name in (*POLLUTANTS, "boundary_layer_height"):
            channels.append(2 * (root(series[name], max(usual, 1.0)) - 1))
        else:
            channels.append((series[name] - usual) / deviation)
    return np.stack(channels, axis=1)


def describe_run(
    inputs: Inputs, windows: WindowsV1, own: OwnPastV1, corrected: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Channels at each lead [batch, channels, leads] and in the window [batch, channels, window], and a summary."""
    unit, horizon = own.unit[:, None], inputs.horizon_h
    run = np.full((len(unit), RECORD_H + horizon), np.nan, np.float32) if windows.run is None else windows.run
    roots = root(run, unit)
    past, future = roots[:, :RECORD_H], roots[:, RECORD_H:]
    error = root(windows.own[:, -RECORD_H:], unit) - past
    channels = standardised(inputs, windows.modelled)
    smoothed = smooth(channels, 4)
    change = smoothed[..., RUN_PAST_H:] - by_lead(smoothed[..., :RUN_PAST_H], horizon)
    departure = ((future if corrected is None else root(corrected, unit)) - by_lead(own.cycles[:, 0], horizon))[:, None]
    weight = fade(np.fmax.reduce(windows.modelled[..., RUN_PAST_H:], axis=1))[:, None]
    ahead = [
        2 * smooth(departure, 3),
        2 * smooth(departure, 12),
        2 * departure,
        2 * (future - past[:, -1:])[:, None],
        np.ones_like(weight),
        channels[..., RUN_PAST_H:],
        change,
    ]
    summary = columns(2 * means(error[:, None], _ERROR_SPANS), 2 * mean(np.abs(error)), present(error[:, -1]))
    window = channels[..., RUN_PAST_H - inputs.window_h : RUN_PAST_H]
    return np.concatenate(ahead, axis=1) * weight, window, summary
