"""A bundle's network: members that each join MSAFormer or MAM to a head, and are averaged."""

import torch
from safetensors.torch import load
from torch import Tensor, nn

from aircast.models import mam
from aircast.models.bundle import WEIGHTS, Bundle
from aircast.models.card import Inputs, Sizes
from aircast.models.heads import EveryLead, NextHour
from aircast.models.msaformer import MSAFormer

Shapes = dict[str, tuple[int, ...]]


def sequence(inputs: dict[str, Tensor]) -> Tensor:
    """What MAM reads, [batch, hours, channels]."""
    return torch.cat([inputs[name] for name in ("weather", "past") if name in inputs], dim=-1)


class Member(nn.Module):
    def __init__(self, inputs: Inputs, sizes: Sizes, shapes: Shapes, dropout: float = 0.0) -> None:
        super().__init__()
        self.core: MSAFormer | mam.Predictor
        if inputs.target == "pm25":
            self.core = MSAFormer(sizes, inputs.window_h, shapes["past"][1], shapes["weather"][1])
        else:
            self.core = mam.Predictor(sizes)
        self.head = NextHour(sizes) if inputs.preset == "paper" else EveryLead(sizes, shapes, inputs.horizon_h, dropout)

    def forward(self, inputs: dict[str, Tensor], encoded: Tensor | None, leads: Tensor | None = None) -> Tensor:
        state = self.core(inputs["past"], inputs["weather"]) if encoded is None else self.core(encoded)
        return self.head(state, inputs, leads)


class Network(nn.Module):
    """Takes the graph's inputs in the order of the card's `shapes`, and gives its output."""

    def __init__(self, inputs: Inputs, sizes: Sizes, shapes: Shapes) -> None:
        super().__init__()
        self.names = list(shapes)
        channels = sum(shapes[name][1] for name in ("weather", "past") if name in shapes)
        # MAM's encoder is frozen once it is pre-trained, so the members share it.
        self.encoder = mam.Encoder(sizes, inputs.window_h, channels) if inputs.target == "o3" else None
        self.members = nn.ModuleList(Member(inputs, sizes, shapes) for _ in range(sizes.members))

    def forward(self, *arrays: Tensor) -> Tensor:
        inputs = dict(zip(self.names, arrays, strict=True))
        encoded = None if self.encoder is None else self.encoder(sequence(inputs))
        first, *others = (member(inputs, encoded) for member in self.members)
        return (sum(others, first) / len(self.members)).relu()


def load_network(bundle: Bundle) -> nn.Module:
    card = bundle.card
    network = Network(card.inputs, card.sizes, card.shapes)
    network.load_state_dict(load(bundle.read(WEIGHTS)))
    return network.eval().requires_grad_(False)
