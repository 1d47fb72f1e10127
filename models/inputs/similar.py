"""This module finds neighbours for stations that have no coordinates: those whose readings have changed alike."""

import numpy as np

from aircast.models.inputs.history import NOBODY, History
from aircast.models.inputs.version2.series import DAY_H, dot, present, root, zeroed

MOST_STATIONS = 64  # each is compared with every other, and a reading of one revises the forecasts of all
DAYS, CHANGE_H = 21, 3
SETTLED_H = 2  # the newest hours are left out, so that the choice does not depend on who has reported yet
LEAST_LIKENESS = 0.2  # about twice what chance gives
LEAST_OVERLAP_H = 7 * DAY_H


def most_alike(
    history: History, target: str, pool: np.ndarray, stations: np.ndarray, origins: np.ndarray, allowed: np.ndarray
) -> np.ndarray:
    """Rank the sorted `pool` for each of its `stations` at its origin, as int [stations, pool], ending with NOBODY.

    Likeness is the correlation of the changes over three hours, less their daily cycle. `allowed` [stations, pool]
    says whom each may read.
    """
    distinct, back = np.unique(origins, return_inverse=True)
    who, when = np.broadcast_arrays(pool, distinct[:, None])
    roots = root(history.observed(target, who, when, DAYS * DAY_H + CHANGE_H + SETTLED_H)[..., :-SETTLED_H], 1.0)
    days = (roots[..., CHANGE_H:] - roots[..., :-CHANGE_H]).reshape(*who.shape, DAYS, DAY_H)
    seen, days = present(days), zeroed(days)
    days -= seen * (days.sum(axis=2) / (seen.sum(axis=2) + 1e-6))[:, :, None]
    changes, seen = days.reshape(*who.shape, -1), seen.reshape(*who.shape, -1)
    spread = np.sqrt(dot(changes, changes) / (dot(seen, seen) + 1)) + 1e-2
    scores = (changes / spread[..., None]).clip(-4, 4)
    overlap = seen @ seen.swapaxes(1, 2)
    likeness = scores @ scores.swapaxes(1, 2) * (overlap >= LEAST_OVERLAP_H) / (overlap + 1)
    likeness = likeness[back, np.searchsorted(pool, stations)] * (allowed & (pool != stations[:, None]))
    order = np.argsort(-likeness, axis=1, kind="stable")
    return np.where(np.take_along_axis(likeness, order, axis=1) >= LEAST_LIKENESS, pool[order], NOBODY)
