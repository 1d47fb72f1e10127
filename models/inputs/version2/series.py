"""This module holds arithmetic on float32 series with gaps (NaN). Time is on the last axis, with the newest last."""

from functools import cache

import numpy as np

DAY_H = 24
BLOCK_H = 3  # the network sees weather as means of this many hours
PERIOD = DAY_H // BLOCK_H
LIMIT = 8.0  # no input is larger, so a wild value bends nothing and FP16 is safe


def zeroed(values: np.ndarray) -> np.ndarray:
    """Return the values with 0 in each gap. Multiplying their bits by 0 or 1 is three times as fast as `np.where`."""
    return (values.view(f"i{values.itemsize}") * (values == values)).view(values.dtype)


def filled(values: np.ndarray, fallback: np.ndarray | float) -> np.ndarray:
    return np.where(np.isnan(values), np.asarray(fallback, np.float32), values)


def present(values: np.ndarray) -> np.ndarray:
    return (values == values).astype(np.float32)


def ratio(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Divide, giving NaN where there is no weight."""
    with np.errstate(invalid="ignore"):
        return total / weight


def dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("...t,...t->...", left, right)


def total(values: np.ndarray) -> np.ndarray:
    return np.einsum("...t->...", values)


def mean(values: np.ndarray) -> np.ndarray:
    """Average over the last axis, which is kept."""
    return ratio(total(zeroed(values)), total(present(values)))[..., None]


def weigh(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute `values @ weights` as one matrix product, however many axes `values` has."""
    return (values.reshape(-1, len(weights)) @ weights).reshape(*values.shape[:-1], weights.shape[1])


def means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average [..., hours] under each column of `weights` [hours, spans]. An empty span gives NaN."""
    return ratio(weigh(zeroed(values), weights), weigh(present(values), weights))


def spans(length: int, *ages: tuple[int, int]) -> np.ndarray:
    """Make weights for `means`: (0, 3) is the newest three steps, and (3, 6) the three before."""
    age = np.arange(length)[::-1]
    return np.stack([(age >= newest) & (age < oldest) for newest, oldest in ages], axis=1).astype(np.float32)


@cache
def triangles(length: int, reach: int) -> np.ndarray:
    """Make weights for `means` that smooth over `reach` steps either way."""
    steps = np.arange(length)
    return (1 - np.abs(steps - steps[:, None]) / (reach + 1)).clip(0).astype(np.float32)


BLOCKS = np.eye(PERIOD, dtype=np.float32).repeat(BLOCK_H, axis=0)  # weights that sum a day's hours by block


def in_blocks(values: np.ndarray) -> np.ndarray:
    """Average whole days of hourly values over each BLOCK_H hours."""
    *rest, hours = values.shape
    return means(values.reshape(*rest, hours // DAY_H, DAY_H), BLOCKS).reshape(*rest, hours // BLOCK_H)


@cache
def by_time_of_day(day_weights: tuple[float, ...], period: int) -> np.ndarray:
    """Make weights for `means` that give the daily cycle of a series with `period` steps a day."""
    return np.kron(np.array(day_weights)[:, None], np.eye(period)).astype(np.float32)


def repeated(cycle: np.ndarray, length: int) -> np.ndarray:
    """Repeat a cycle along the last axis until it has this length."""
    return np.tile(cycle, -(-length // cycle.shape[-1]))[..., :length]


def correlation(left: np.ndarray, right: np.ndarray, floor: float = 1e-3) -> np.ndarray:
    """Correlate two series of departures, which have 0 in their gaps: Σlr / √((Σl² + floor)(Σr² + floor))."""
    return dot(left, right) / np.sqrt((dot(left, left) + floor) * (dot(right, right) + floor))


def root(concentration: np.ndarray, unit: np.ndarray | float) -> np.ndarray:
    """Put concentrations on the network's scale, on which errors are about as large in clean air as in smog."""
    return np.sqrt(np.maximum(concentration, 0) / unit)


def columns(*parts: np.ndarray) -> np.ndarray:
    """Join arrays that have the batch on axis 0 into [batch, features]."""
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1, dtype=np.float32)


def finished(values: np.ndarray) -> np.ndarray:
    """Return the values as the network takes them: contiguous, bounded, and with 0 in each gap."""
    return np.ascontiguousarray(zeroed(values.clip(-LIMIT, LIMIT)), np.float32)
