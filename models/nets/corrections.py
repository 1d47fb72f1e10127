"""This module ends the default network. A forecast starts at the last value, and tends towards the daily cycle.

The network gives corrections to that at some leads, the knots. They are interpolated, and then applied hour by hour.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu, softplus

from aircast.models.card import Sizes
from aircast.models.inputs.version2.series import BLOCK_H, DAY_H, PERIOD
from aircast.models.nets.transformer import PATCH_H, Shapes

BLOCKS = PATCH_H // BLOCK_H  # in one token
EARLY_KNOTS = (1, 2, 4)  # the other knots are the ends of the blocks
SOON = (1, 2, 4, 8, 14)  # leads; the regression token has a state for each but the last, at which its share has ended
EXACT = 3  # the first channels of `context` are read as they are: the last value, the level and the cycle
SIMPLE = slice(1, 8)  # the channels of `series` that are simple forecasts, as departures from the daily cycle


def _hats(knots: np.ndarray | tuple[int, ...], leads: np.ndarray) -> Tensor:
    """Make the weights [leads, knots] that interpolate linearly between values at the knots."""
    return torch.tensor(np.stack([np.interp(leads, knots, row) for row in np.eye(len(knots))], 1), dtype=torch.float32)


def _ends(horizon: int) -> np.ndarray:
    """Return the leads at which the blocks end, for whole tokens."""
    return BLOCK_H * np.arange(1, -(-horizon // PATCH_H) * BLOCKS + 1)


class Head(nn.Module):
    """The head turns tokens into corrections, [batch, corrections, knots].

    Each token gives a state for each of its blocks of hours, and a small network reads those states at each knot.
    """

    rows: Tensor
    basis: Tensor

    def __init__(self, sizes: Sizes, shapes: Shapes, horizon: int) -> None:
        super().__init__()
        self.from_regression = nn.Linear(sizes.width, (len(SOON) - 1) * sizes.hidden)
        self.from_tokens = nn.Linear(sizes.width, BLOCKS * sizes.hidden)
        self.from_blocks = nn.Linear(shapes["blocks"][1], sizes.hidden, bias=False)
        self.from_series = nn.Linear(shapes["series"][1], sizes.hidden, bias=False)
        self.refine = nn.Linear(sizes.hidden, sizes.hidden)
        self.out = nn.Linear(sizes.hidden, 6 + SIMPLE.stop - SIMPLE.start)
        self.out.weight.data *= 0.1
        self.out.bias.data *= 0
        knots = np.union1d(EARLY_KNOTS, _ends(horizon))
        basis = torch.cat([_hats(SOON, knots)[:, :-1], _hats(_ends(horizon), knots)], dim=1)
        self.register_buffer("rows", torch.from_numpy(DAY_H + knots - 1), persistent=False)
        self.register_buffer("basis", basis, persistent=False)

    def forward(self, regression: Tensor, ahead: Tensor, inputs: dict[str, Tensor]) -> Tensor:
        hidden_width = self.refine.in_features
        soon = self.from_regression(regression).unflatten(1, (-1, hidden_width))
        later = self.from_tokens(ahead).unflatten(2, (BLOCKS, hidden_width)).flatten(1, 2)
        states = torch.cat([soon, later + self.from_blocks(inputs["blocks"][:, PERIOD:])], dim=1)
        knots = slice(len(EARLY_KNOTS) + later.shape[1])
        hidden = self.basis[knots, : states.shape[1]] @ states
        hidden = silu(hidden + self.from_series(inputs["series"][:, self.rows[knots]]))
        return self.out(hidden + self.refine(hidden).relu()).mT


class Correcting(nn.Module):
    """This applies corrections, and gives roots of the mean and three quantiles, [batch, 4, leads]."""

    spread: Tensor
    reach: Tensor

    def __init__(self, horizon: int) -> None:
        super().__init__()
        leads = np.arange(1, horizon + 1)
        self.register_buffer("spread", _hats(np.union1d(EARLY_KNOTS, _ends(horizon)), leads).T, persistent=False)
        self.register_buffer("reach", torch.tensor(leads / (leads + 10), dtype=torch.float32), persistent=False)

    def forward(self, corrections: Tensor, inputs: dict[str, Tensor], leads: Tensor | None = None) -> Tensor:
        chosen = slice(len(self.reach)) if leads is None else leads
        series = inputs["series"][:, DAY_H:][:, chosen].mT
        hourly = (corrections @ self.spread[: corrections.shape[2], chosen]).to(series.dtype)
        shift, forget, swing, skew, below, above = hourly[:, :6].unbind(1)
        anchor, cycle_now = inputs["context"][:, :1], inputs["context"][:, 2:3]
        cycle = series[:, 0] + 1
        reach = self.reach[chosen]
        size = reach.sqrt()  # errors grow with the lead, and so may each correction
        mean = (
            anchor
            + (reach + size * forget) * (cycle - anchor)
            + (1 - reach) * (0.5 + swing) * (cycle - cycle_now)
            + size * (shift + (hourly[:, 6:] * series[:, SIMPLE]).sum(dim=1)) / 2
        )
        median = mean + size * skew / 4
        low, high = median - size * softplus(2 * below) / 2, median + size * softplus(2 * above) / 2
        return torch.stack([mean, low, median, high], dim=1)
