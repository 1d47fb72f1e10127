"""What each station learns from its own errors while it is served: interval widths, and a model run's worth.

Updates are smooth in the forecasts, so that two runtimes which differ in the last bit stay together.
"""

from typing import NamedTuple

import numpy as np

from aircast.models.card import Pooled

# The columns of a record. The last two are there only for a bundle that blends in the run.
VALUE, Q10, Q50, Q90, PERSISTENCE, RAW_RUN, UNBLENDED, PULL = range(8)
BELOW, ABOVE, AGREEMENT, EVIDENCE = range(4)
SETTLED_H = 14 * 24
HIGHEST = 6499.0  # µg/m³
TAIL = 0.1
WIDEST = 1.6  # log of the factor by which a half interval may grow or shrink
RUN_MEMORY_H = 30 * 24
RUN_PRIOR_H = 72  # how many hours of evidence the prior weight counts for


class Draft(NamedTuple):
    """The network's forecasts, before any station's calibration."""

    values: np.ndarray  # [batch, 4, horizon] µg/m³
    persistence: np.ndarray  # [batch]
    run: np.ndarray  # [batch, fixed leads] the raw run
    pull: np.ndarray | None  # [batch, horizon] the corrected run less the mean; 0 where there is none

    def take(self, rows: slice) -> "Draft":
        return Draft._make(None if part is None else part[rows] for part in self)

    @staticmethod
    def join(drafts: list["Draft"]) -> "Draft":
        return Draft._make(None if parts[0] is None else np.concatenate(parts) for parts in zip(*drafts, strict=True))


def interpolation(knots: np.ndarray, horizon: int) -> np.ndarray:
    """float32 [knots, horizon]: spreads values at some leads over all, linearly in the log of the lead."""
    leads = np.log(np.arange(1, horizon + 1))
    return np.array([np.interp(leads, np.log(knots), row) for row in np.eye(len(knots))], np.float32)


class Calibration:
    """A row of `state` holds the hours verified, then BELOW, ABOVE, AGREEMENT and EVIDENCE at each fixed lead."""

    def __init__(self, pooled: Pooled, leads: tuple[int, ...], horizon: int, blends: bool, starter: bool) -> None:
        self.leads = np.array(leads)
        self.columns = PULL + 1 if blends else RAW_RUN + 1
        self._spread = interpolation(self.leads, horizon)
        self._start = np.array([0, *pooled.below, *pooled.above, *[0] * 2 * len(leads)], np.float32)
        # Errors at long leads come late and in long spells, so each one counts for less.
        self._rate = (0.02 * self.leads**-0.35).astype(np.float32)
        self._haste = 4.0 if starter else 2.0
        self._run_prior = (0.3 * self.leads / (self.leads + 8)).astype(np.float32)
        self.state = np.empty((0, len(self._start)), np.float32)

    def settled(self, stations: np.ndarray) -> np.ndarray:
        return self._rows(stations)[:, 0] >= SETTLED_H

    def apply(self, stations: np.ndarray, draft: Draft) -> tuple[np.ndarray, np.ndarray]:
        """The values to publish [batch, 4, horizon], and their record [batch, fixed leads, columns]."""
        state = self._rows(stations)[:, 1:].reshape(len(stations), 4, -1)
        values, fixed = draft.values.copy(), self.leads - 1
        record = np.zeros((len(stations), len(fixed), self.columns), np.float32)
        if draft.pull is not None:
            record[..., UNBLENDED], record[..., PULL] = values[:, VALUE, fixed], draft.pull[:, fixed]
            weight = (state[:, AGREEMENT] + RUN_PRIOR_H * self._run_prior) / (state[:, EVIDENCE] + RUN_PRIOR_H)
            shift = (weight.clip(0, 1)[:, None] @ self._spread) * draft.pull[:, None]
            before = np.sqrt(values[:, :1])
            values = np.square(np.maximum(np.sqrt(values) + np.sqrt(np.maximum(values[:, :1] + shift, 0)) - before, 0))
        factors = np.exp(state[:, :2]) @ self._spread
        low, middle, high = np.sqrt(values[:, Q10:]).swapaxes(0, 1)
        values[:, Q10] = np.square(np.maximum(middle - factors[:, BELOW] * (middle - low), 0))
        values[:, Q90] = np.square(middle + factors[:, ABOVE] * (high - middle))
        np.minimum(values[:, Q10], values[:, Q50], out=values[:, Q10])
        np.maximum(values[:, Q90], values[:, Q50], out=values[:, Q90])
        values = np.rint(np.minimum(values, HIGHEST, out=values) * 10) / 10
        record[..., :PERSISTENCE] = values[..., fixed].swapaxes(1, 2)
        record[..., PERSISTENCE], record[..., RAW_RUN] = draft.persistence[:, None], draft.run
        return values, record

    def learn(self, observed: np.ndarray, records: np.ndarray) -> None:
        """From one hour at every station [stations], and what was forecast for it [stations, fixed leads, columns]."""
        rows = self._rows(np.arange(max(len(observed), len(self.state))))
        hours, state = rows[: len(observed), :1], rows[: len(observed), 1:].reshape(len(observed), 4, -1)
        truth = np.maximum(observed, 0)[:, None]
        verified = ~np.isnan(truth + records[..., VALUE])
        low, high = records[..., Q10], records[..., Q90]
        # Published values lie 0.1 apart, and one that equals the observation covers it.
        beyond = np.stack([low - truth, truth - high], axis=1) - 0.05
        missed = (0.5 + beyond / (0.1 + 0.04 * (high - low))[:, None]).clip(0, 1)
        rate = self._rate * (1 + self._haste * np.exp(-hours / SETTLED_H))
        step = np.where(verified[:, None], rate[:, None] * (missed - TAIL), 0)
        state[:, :2] = (state[:, :2] + step).clip(-WIDEST, WIDEST)
        if self.columns > PULL and records[..., PULL][verified].any():
            # Least squares for the run's weight, in units of the interval's width so that no one episode rules it.
            width = (high - low) / 3 + 1
            pull, error = (
                (records[..., PULL] / width).clip(-4, 4),
                ((truth - records[..., UNBLENDED]) / width).clip(-4, 4),
            )
            updated = state[:, 2:] * (1 - 1 / RUN_MEMORY_H) + np.stack([pull * error, pull * pull], axis=1)
            np.copyto(state[:, 2:], updated, where=(verified & (pull != 0))[:, None])
        hours += verified.any(axis=1, keepdims=True)
        self.state = rows

    def _rows(self, stations: np.ndarray) -> np.ndarray:
        """A station with no row yet, or with a row of NaN, starts from the bundle's pooled calibration."""
        known = stations < len(self.state)
        rows = np.full((len(stations), len(self._start)), np.nan, np.float32)
        rows[known] = self.state[stations[known]]
        return np.where(np.isnan(rows[:, :1]), self._start, rows)
