"""This module scales windows into a network's inputs: numbers of order 1, with 0 and a flag for each gap."""

import numpy as np

from aircast.models.card import Inputs
from aircast.models.inputs.features import Features
from aircast.models.inputs.version1.arrays import columns, finished, mean, padded, present, root
from aircast.models.inputs.version1.modelled import corrected_run, describe_run, fade, standardised
from aircast.models.inputs.version1.plumes import plume_floor
from aircast.models.inputs.version1.pollutant import OwnPastV1, describe_neighbours, describe_others, describe_own
from aircast.models.inputs.version1.weather import describe_weather, wind_vector
from aircast.models.inputs.version1.windows import RECORD_H, RUN_PAST_H, WEATHER, WindowsV1, other_pollutants

YEAR_H = 8766


def features(inputs: Inputs, windows: WindowsV1) -> Features:
    own = describe_own(inputs, windows)
    run = np.full((len(own.unit), RECORD_H + inputs.horizon_h), np.nan, np.float32)
    run = run if windows.run is None else windows.run
    corrected = corrected_run(windows.own, run)
    arrays = _paper(inputs, windows, own) if inputs.preset == "paper" else _default(inputs, windows, own, corrected)
    arrays = {name: finished(array) for name, array in arrays.items()}
    has_floor = inputs.target == "pm25" and inputs.preset == "default"
    floor = plume_floor(windows.own, own.level, inputs.horizon_h) if has_floor else 0.0
    return Features(arrays, own.unit, own.last, own.age, corrected, fade(run[:, RECORD_H:]), floor)


def _default(inputs: Inputs, windows: WindowsV1, own: OwnPastV1, corrected: np.ndarray | None) -> dict[str, np.ndarray]:
    """What a starter lacks comes last on each feature axis, so that a starter's weights fit the first columns."""
    weather = describe_weather(inputs, windows)
    others, others_summary, others_level = describe_others(inputs, windows, own.unit)
    neighbours, pooled, near_summary = describe_neighbours(inputs, windows, own, weather.wind)
    target = np.stack([own.recent[:, -inputs.window_h :], pooled[:, -inputs.window_h :]], axis=1)
    past = [2 * (target - own.anchor[:, None]), present(target), others]
    context = [own.summary, near_summary, others_summary, weather.summary]
    cycles = [own.cycles, weather.warmth[:, None]]
    arrays = {"weather": weather.stations.swapaxes(1, 2), "neighbours": neighbours}
    if inputs.local:
        clock = _waves((windows.origins[:, None] + np.arange(1, 25)) % 24 / 24, 2)
        cycles.append(clock)
        context += [clock[..., -1], _place(inputs, windows, own, others_level)]
    if inputs.solar:
        cycles.append(columns(_level(inputs, own), _season(windows))[..., None].repeat(24, axis=2))
    if inputs.modelled:
        ahead, behind, run_summary = describe_run(inputs, windows, own, corrected)
        arrays["run"] = ahead.swapaxes(1, 2)
        past.append(behind)
        context.append(run_summary)
    return arrays | {
        "past": np.concatenate(past, axis=1).swapaxes(1, 2),
        "context": columns(*context),
        "cycles": np.concatenate(cycles, axis=1).swapaxes(1, 2),
    }


def _waves(phase: np.ndarray, harmonics: int) -> np.ndarray:
    angles = [(2 * np.pi * n * phase).astype(np.float32) for n in range(1, harmonics + 1)]
    return np.stack([wave(angle) for angle in angles for wave in (np.sin, np.cos)], axis=1)


def _season(windows: WindowsV1) -> np.ndarray:
    return _waves(windows.origins % YEAR_H / YEAR_H, 1)


def _level(inputs: Inputs, own: OwnPastV1) -> np.ndarray:
    return 2 * np.log(own.unit / (inputs.observed[inputs.target][0] + 1))


def _place(inputs: Inputs, windows: WindowsV1, own: OwnPastV1, others_level: np.ndarray) -> np.ndarray:
    """What holds only for the network that was trained on: its seasons, and levels against its own means."""
    usual = np.array([inputs.observed.get(name, (1, 1))[0] for name in other_pollutants(inputs.target)], np.float32)
    parts = [_level(inputs, own), 2 * (root(others_level, np.maximum(usual, 1)) - 1)]
    if inputs.seasonal:
        parts.append(_season(windows))
        for name in ("temperature", "pressure"):
            centre, deviation = inputs.observed.get(name, (0, 1))
            day = windows.weather[WEATHER.index(name), :, :1, -24:].reshape(len(own.unit), -1)
            parts.append(((mean(day) - centre) / deviation).clip(-3, 3))
    return columns(*parts)


def _paper(inputs: Inputs, windows: WindowsV1, own: OwnPastV1) -> dict[str, np.ndarray]:
    """MAM reads the modelled variables alone; MSAFormer, past PM2.5 and the stations' weather. Gaps get the mean."""
    hours = inputs.window_h
    if inputs.modelled:
        return {"past": standardised(inputs, windows.modelled)[..., RUN_PAST_H - hours : RUN_PAST_H].swapaxes(1, 2)}
    series = dict(zip(WEATHER, windows.weather[..., -hours:], strict=True))
    channels = list(wind_vector(series["wind_speed"], series.pop("wind_direction")))
    for name in series:
        if name in inputs.observed:
            channels.append((series[name] - inputs.observed[name][0]) / inputs.observed[name][1])
    weather = padded(np.stack(channels, axis=2), inputs.weather_stations).reshape(len(own.unit), -1, hours)
    return {"weather": weather.swapaxes(1, 2), "past": 2 * (own.recent[:, -hours:, None] - 1)}
