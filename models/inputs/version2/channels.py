"""This module turns weather variables into channels, which are scaled so that a change of 1 is a marked one."""

import numpy as np

from aircast.models.inputs.version2.series import BLOCK_H, filled, in_blocks

CHANNELS = 11
EAST, NORTH, SPEED, HUMIDITY, WARMTH, VAPOUR, TREND, RAIN, CLOUD, MIXING, SUN = range(CHANNELS)
WIND, SCALARS = slice(SPEED), slice(SPEED, None)
FROM_BASIC = TREND  # this many channels come from the BASIC variables
TREND_H = 3  # only the pressure's change is used, since some sources give the station's and some that at sea level


def hourly(weather: np.ndarray) -> np.ndarray:
    """Turn [..., WEATHER, hours] into [..., CHANNELS, hours], or only the BASIC variables into their channels."""
    return _scaled(_with_vector(weather), TREND_H)


def by_block(weather: np.ndarray) -> np.ndarray:
    """Turn whole days [..., WEATHER, hours] into [..., CHANNELS, blocks]."""
    return _scaled(in_blocks(_with_vector(weather)), TREND_H // BLOCK_H)


def _with_vector(weather: np.ndarray) -> np.ndarray:
    """Put the variables on the first axis. The wind's direction becomes a vector that points to the air's source."""
    direction, speed, *others = np.moveaxis(weather, -2, 0)
    strength, angle = np.sqrt(speed / 2), direction * np.float32(np.pi / 180)
    return np.stack([strength * np.sin(angle), strength * np.cos(angle), speed, *others])


def _scaled(variables: np.ndarray, trend_steps: int) -> np.ndarray:
    east, north, speed, humidity, temperature, dew_point, *others = variables
    saturation = _log_saturation(temperature)
    humidity = filled(humidity / 100, np.exp(np.minimum(_log_saturation(dew_point) - saturation, 0)))
    vapour = 3 * (np.log(humidity + 0.01) + saturation)
    channels = [east, north, 1.5 * np.log(speed + 0.5) - 1.3, 4 * (humidity - 0.6), temperature / 4, vapour]
    if others:
        pressure, rain, cloud, mixing, sun = others
        trend = np.full_like(pressure, np.nan)
        trend[..., trend_steps:] = (pressure[..., trend_steps:] - pressure[..., :-trend_steps]) / 1.5
        channels += [trend, 2 * np.sqrt(np.sqrt(rain)), cloud / 50 - 1, np.log(mixing + 50) - 6]
        channels.append(np.sqrt(np.maximum(sun, 0)) / 8 - 1)
    return np.stack(channels, axis=-2)


def _log_saturation(celsius: np.ndarray) -> np.ndarray:
    """Apply Magnus's formula for the pressure of saturated water vapour, less its constant."""
    return 17.625 * celsius / (243.04 + celsius)
