"""This module steps the network's weights, with Muon for the matrices and AdamW for the rest, and averages them."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from aircast.models.nets.corrections import EXACT
from aircast.models.nets.ensemble import Member, up_to
from aircast.train.data.examples import Examples
from aircast.train.fit.losses import RelativeLoss, draw_leads

SHORT_H, SHORT_SHARE = 48, 0.65  # this share of the steps leaves off the later days, which saves a third of their time
AUTOENCODER_WEIGHT = 0.03
SPARSITY = 0.4  # λ, the weight of the autoencoder's KL term
DAYS_DROPOUT = 0.3  # four weeks of daily means would tell the network the date, and so what happened next


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """Compute in bfloat16 where the hardware has it, which is about twice as fast."""
    native = torch.cuda.is_bf16_supported() if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def batches(count: int, size: int, rng: np.random.Generator) -> Iterator[Tensor]:
    """Yield batches of rows for ever, in a new order on each pass."""
    while True:
        yield from torch.from_numpy(rng.permutation(count)).split(size)[: max(count // size, 1)]


def minimise(
    parts: list[nn.Module],
    loss: Callable[[Examples], Tensor],
    examples: Examples,
    steps: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> None:
    """Run Adam on batches of 128, at a rate that rises for 30 steps and falls to 0. Masked modelling uses this."""
    optimiser = torch.optim.Adam(nn.ModuleList(parts).parameters(), fused=True)
    for step, rows in zip(range(steps), batches(len(examples), 128, rng), strict=False):
        optimiser.param_groups[0]["lr"] = learning_rate * min((step + 1) / 30, 1) * (1 - step / steps)
        optimiser.zero_grad()
        loss(examples.take(rows)).backward()
        optimiser.step()


class Muon(torch.optim.Optimizer):
    """Momentum whose step is made nearly orthogonal, and then scaled to the size of AdamW's (Jordan and others, 2024).

    Matrices of one shape are treated as one batch, which matters when they are as small as these.
    """

    def __init__(self, matrices: list[Tensor], weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        super().__init__([{"params": same} for same in by_shape.values()], {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices = group["params"]
            gradient = torch.stack([matrix.grad for matrix in matrices])
            momentum = self.state[matrices[0]].setdefault("momentum", torch.zeros_like(gradient)).lerp_(gradient, 0.07)
            with mixed_precision(gradient.device):
                steps = _orthogonalised(gradient.lerp(momentum, 0.93))
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            size = 0.2 * max(gradient.shape[1:]) ** 0.5
            torch._foreach_add_(matrices, steps.float().unbind(), alpha=-group["lr"] * size)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Bring all singular values near 1 by five Newton-Schulz steps, X ← aX + (bA + cA²)X with A = XXᵀ."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


def _dropped(values: Tensor, share: float, rng: np.random.Generator) -> Tensor:
    return values * torch.from_numpy(rng.random(values.shape, np.float32) > share).to(values.device) / (1 - share)


class Trainer:
    """A trainer takes steps of gradient descent on one member's loss, and keeps a running average of the weights."""

    def __init__(self, network: Member, series: int, weight_decay: float) -> None:
        self.device = best_device()
        self.network = network.to(self.device).requires_grad_(True)
        self.average = copy.deepcopy(network).requires_grad_(False)
        self._loss = RelativeLoss(series).to(self.device)
        hidden = {
            layer.weight
            for name, layer in network.named_modules()
            if isinstance(layer, nn.Linear) and min(layer.weight.shape) >= 32 and "autoencoder" not in name
        }
        self._optimisers = [
            Muon([p for p in network.parameters() if p in hidden], weight_decay),
            torch.optim.AdamW(
                [p for p in network.parameters() if p not in hidden], betas=(0.9, 0.99), weight_decay=0, fused=True
            ),
        ]

    def step(
        self,
        batch: Examples,
        learning_rate: float,
        averaging: float,
        dropout: float,
        rng: np.random.Generator,
        taught: tuple[Tensor, Tensor] | None = None,
    ) -> None:
        """`averaging` is the share of the running average that the new weights take.

        `dropout` is the share of the summaries that are hidden. The weather loses a third as much, since its forecasts
        would otherwise seem worse than they are.
        `taught` is the output [examples, 4, horizon] that the batch's first examples are to have, and their weights.
        """
        horizon, inputs, transformer = self.network.horizon, dict(batch.arrays), self.network.transformer
        if horizon > SHORT_H and rng.random() < SHORT_SHARE:
            horizon, inputs = SHORT_H, up_to(inputs, SHORT_H)
        if transformer:
            inputs["days"] = _dropped(inputs["days"], DAYS_DROPOUT, rng)
        if dropout:
            exact, summaries = inputs["context"][:, :EXACT], inputs["context"][:, EXACT:]
            inputs["context"] = torch.cat([exact, _dropped(summaries, dropout, rng)], dim=1)
            inputs["blocks"] = _dropped(inputs["blocks"], dropout / 3, rng)
        leads = draw_leads(horizon, rng).to(self.device)
        with mixed_precision(self.device):
            roots = self.network(inputs, leads)
        loss = self._loss(roots, batch, leads)
        if transformer:
            loss = loss + AUTOENCODER_WEIGHT * transformer.autoencoder.loss(inputs["stations"][:64], SPARSITY)
        if taught is not None:
            wanted, weight = taught[0][..., leads], taught[1][:, None, None]
            width = wanted[:, 3:] - wanted[:, 1:2] + 0.05  # of the 80 % interval
            loss = loss + (weight * ((roots[: len(wanted)] - wanted) / width).square()).mean()
        self.network.zero_grad()
        loss.backward()
        weights: list[Tensor] = list(self.network.parameters())
        nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = learning_rate
            optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(list(self.average.parameters()), weights, averaging)

    def state_dict(self) -> list[dict]:
        return [part.state_dict() for part in self._parts()]

    def load_state_dict(self, states: list[dict]) -> None:
        for part, state in zip(self._parts(), states, strict=True):
            part.load_state_dict(state)

    def _parts(self) -> list[nn.Module | torch.optim.Optimizer]:
        return [self.network, self.average, self._loss, *self._optimisers]
