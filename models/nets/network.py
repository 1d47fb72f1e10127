"""This module builds a bundle's network from its card.

`Network` is that of the paper presets, which have one member, and of the first release's bundles, which have several
members and nowcasts. Each member joins MSAFormer or MAM to a head.
"""

import torch
from safetensors.torch import load
from torch import Tensor, nn

from aircast.models.bundle import WEIGHTS, Bundle
from aircast.models.card import Inputs, Sizes
from aircast.models.nets import mam
from aircast.models.nets.ensemble import ARCHITECTURE, Ensemble, blend
from aircast.models.nets.heads import EveryLead, NextHour
from aircast.models.nets.msaformer import MSAFormer
from aircast.models.nets.transformer import Shapes

NOWCAST_SHARE = (0.8, 0.65, 0.55, 0.5, 0.45, 0.35, 0.25, 0.12)  # of the forecast, at each of the first leads
NOWCAST_READS_H = 5


def sequence(inputs: dict[str, Tensor]) -> Tensor:
    """What MAM reads, [batch, hours, channels]."""
    return torch.cat([inputs[name] for name in ("weather", "past") if name in inputs], dim=-1)


class Member(nn.Module):
    """A member is one whole forecaster of an ensemble: MSAFormer or MAM's predictor, and a head."""

    def __init__(self, architecture: str, inputs: Inputs, sizes: Sizes, shapes: Shapes) -> None:
        super().__init__()
        self.horizon = inputs.horizon_h
        self.core: MSAFormer | mam.Predictor
        if architecture == "msaformer":
            self.core = MSAFormer(sizes, inputs.window_h, shapes["past"][1], shapes["weather"][1])
        else:
            self.core = mam.Predictor(sizes)
        self.head = NextHour(sizes) if inputs.preset == "paper" else EveryLead(sizes, shapes, self.horizon)

    def forward(self, inputs: dict[str, Tensor], encoded: Tensor | None) -> Tensor:
        state = self.core(inputs["past"], inputs["weather"]) if encoded is None else self.core(encoded)
        return self.head(state, inputs)


class Nowcast(nn.Module):
    """A nowcast forecasts only the first hours, which go on gaining from training after later leads have overfitted."""

    def __init__(self, inputs: Inputs, sizes: Sizes, shapes: Shapes) -> None:
        super().__init__()
        self.horizon = min(inputs.horizon_h, len(NOWCAST_SHARE))
        self.core = nn.Linear(shapes["past"][1] * NOWCAST_READS_H, sizes.width)
        self.head = EveryLead(sizes, shapes, self.horizon)

    def forward(self, inputs: dict[str, Tensor], encoded: Tensor | None) -> Tensor:
        return self.head(self.core(inputs["past"][:, -NOWCAST_READS_H:].mT.flatten(1)), inputs)


class Network(nn.Module):
    """The network blends its members and nowcasts. It takes its inputs in the order of the card's `shapes`."""

    share: Tensor

    def __init__(self, architecture: str, inputs: Inputs, sizes: Sizes, shapes: Shapes) -> None:
        super().__init__()
        self.names = list(shapes)
        channels = sum(shapes[name][1] for name in ("weather", "past") if name in shapes)
        # MAM's encoder is frozen once it is pre-trained, so the members share it.
        self.encoder = mam.Encoder(sizes, inputs.window_h, channels) if architecture == "mam" else None
        self.members = nn.ModuleList(Member(architecture, inputs, sizes, shapes) for _ in range(sizes.members))
        self.nowcasts = nn.ModuleList(Nowcast(inputs, sizes, shapes) for _ in range(sizes.nowcasts))
        self.register_buffer("share", torch.tensor(NOWCAST_SHARE[: inputs.horizon_h]), persistent=False)

    def forward(self, *arrays: Tensor) -> Tensor:
        inputs = dict(zip(self.names, arrays, strict=True))
        encoded = None if self.encoder is None else self.encoder(sequence(inputs))
        roots = [part(inputs, encoded) for part in (*self.members, *self.nowcasts)]
        return blend(roots, len(self.members), self.share).relu()


def load_network(bundle: Bundle) -> nn.Module:
    card = bundle.card
    network: nn.Module
    if card.architecture == ARCHITECTURE:
        network = Ensemble(card.sizes, card.shapes, card.inputs.horizon_h)
    else:
        network = Network(card.architecture, card.inputs, card.sizes, card.shapes)
    network.load_state_dict(load(bundle.read(WEIGHTS)))
    return network.eval().requires_grad_(False)
