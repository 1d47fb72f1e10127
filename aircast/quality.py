"""Quality control, as a function of a window of raw values.

Nothing is remembered and nothing after the window's last hour is read, so live data, imports and training get the
same verdicts from what was known at the time.
"""

import numpy as np

from aircast.variables import VARIABLES

LOOKBACK_H = 24  # hours before a value that its verdict may depend on

# What an instrument can report in real air. Small negative concentrations are drift around zero, and are kept.
RANGES = {
    "pm25": (-15, 5000),
    "pm10": (-25, 20_000),
    "o3": (-15, 1200),
    "no2": (-15, 3000),
    "so2": (-15, 9000),
    "co": (-600, 90_000),
    "temperature": (-90, 60),
    "dew_point": (-90, 40),
    "relative_humidity": (0, 105),
    "cloud_cover": (0, 100),
    "pressure": (450, 1100),
    "wind_speed": (0, 75),
    "wind_direction": (0, 360),
    "precipitation": (0, 400),
    "boundary_layer_height": (0, 7000),
}
_LOW, _HIGH = np.array([RANGES[variable] for variable in VARIABLES]).T
GOOD, RANGE = range(2)
FLAG_NAMES = ("", "qc-range")  # by verdict


def possible(variable: str, values: np.ndarray) -> np.ndarray:
    """Whether each value, taken alone, can be real. False for NaN."""
    low, high = RANGES[variable]
    return (values >= low) & (values <= high)


def all_possible(values: np.ndarray) -> np.ndarray:
    """`possible` for [..., VARIABLES]."""
    return (values >= _LOW) & (values <= _HIGH)


def verdicts(variable: str, raw: np.ndarray) -> np.ndarray:
    """uint8 [..., hours], an index into FLAG_NAMES for each value. A gap (NaN) is GOOD: there is nothing to flag."""
    return (~possible(variable, raw) & ~np.isnan(raw)).astype(np.uint8)


def usable(variable: str, raw: np.ndarray) -> np.ndarray:
    """`raw` [..., hours] with NaN for what fails a check."""
    return np.where(verdicts(variable, raw) == GOOD, raw, np.float32("nan"))
