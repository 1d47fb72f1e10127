"""This module learns from a station's last four weeks how its air responds to the weather, by a ridge regression.

That is how a starter, which has never seen the place, knows which winds are dirty there.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from aircast.models.inputs.version2.channels import FROM_BASIC, SCALARS, SPEED, WIND
from aircast.models.inputs.version2.series import PERIOD, by_time_of_day, columns, dot, means, repeated, weigh, zeroed
from aircast.models.inputs.version2.windows import DAYS

PAST = DAYS * PERIOD  # blocks
LAGS = (0.3, 0.27, 0.22, 0.17, 0.12, 0.07)  # the weight of each earlier block in the weather that has lately been
RIDGE = 30.0  # in blocks of a marked departure
_REGRESSORS = np.arange(2 * FROM_BASIC)
_KINDS = np.stack([_REGRESSORS % FROM_BASIC <= SPEED, _REGRESSORS % FROM_BASIC > SPEED]).astype(np.float32)


class Regressors(NamedTuple):
    """These are the weather's departures from its daily cycle, now and lately. Every pollutant uses the same."""

    past: np.ndarray  # [batch, regressors, PAST]
    shown: np.ndarray  # [batch, regressors, blocks of the last day and the days ahead]
    squares: np.ndarray  # [batch, regressors]: the sum over `past`
    inverse: np.ndarray  # [batch, regressors, regressors]: of the normal equations' matrix
    level: np.ndarray  # [batch, FROM_BASIC]: each channel's mean


class Response(NamedTuple):
    """This is what the regression says about one pollutant."""

    dirty: np.ndarray  # [batch, 1, 2] east and north: the wind that came with the most pollution
    blocks: np.ndarray  # [batch, 3, blocks]: what the wind explains, what the rest does, and the wind along `dirty`
    summary: np.ndarray  # [batch, features]


def regressors(series: np.ndarray, cover: np.ndarray) -> Regressors:
    """`series` [batch, FROM_BASIC, blocks] runs on past the origin, and `cover` weighs its last blocks."""
    batch, _, steps = series.shape
    cycle = means(series, by_time_of_day((1.0,) * DAYS + (0.02,) * (steps // PERIOD - DAYS), PERIOD))
    both = np.zeros((batch, 2, FROM_BASIC, steps), np.float32)
    both[:, 0] = zeroed(series - repeated(cycle, steps))
    both[:, 0, :, -cover.shape[2] :] *= cover
    days, (same_day, next_day) = both[:, 0].reshape(batch, FROM_BASIC, -1, PERIOD), _lagging()
    both[:, 1] = weigh(days, same_day).reshape(batch, FROM_BASIC, steps)
    both[:, 1, :, PERIOD:] += weigh(days, next_day).reshape(batch, FROM_BASIC, steps)[..., :-PERIOD]
    rows = both.reshape(batch, -1, steps)
    past = rows[..., :PAST]
    gram = past @ past.swapaxes(1, 2)
    inverse = np.linalg.inv(gram + RIDGE * np.eye(len(_REGRESSORS), dtype=np.float32))
    return Regressors(past, rows[..., PAST - PERIOD :], gram.diagonal(0, 1, 2), inverse, cycle.mean(axis=2))


@cache
def _lagging() -> np.ndarray:
    """Make the weights [2, PERIOD, PERIOD] with which a day's blocks act on its own later ones and the next day's."""
    weights = sum(weight * np.eye(PERIOD, 2 * PERIOD, lag, np.float32) for lag, weight in enumerate(LAGS, 1))
    return np.stack(np.split(weights, 2, axis=1))


def respond(weather: Regressors, pollution: np.ndarray) -> Response:
    """`pollution` [batch, PAST] departs from its own daily cycle, and has 0 in each gap."""
    products = weather.past @ pollution[..., None]
    slopes = weather.inverse @ products
    fitted = 4 * (_KINDS * slopes.swapaxes(1, 2)) @ weather.shown
    variance = dot(pollution, pollution)[:, None] + 0.3
    correlations = (products[..., 0] / np.sqrt((weather.squares + 0.3) * variance)).reshape(-1, 2, FROM_BASIC)
    dirty = 1.5 * correlations[..., WIND].sum(axis=1, keepdims=True)
    summary = columns(
        3 * (slopes * products).sum(axis=1) / variance,
        2 * correlations[..., SCALARS],
        np.hypot(dirty[..., 0], dirty[..., 1]),
        fitted[..., PERIOD - 1 : PERIOD + 1].sum(axis=1),
    )
    return Response(dirty, np.concatenate([fitted, dirty @ weather.shown[:, WIND]], axis=1), summary)
