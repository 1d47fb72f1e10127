"""This module is the default network, an ensemble that serves every pollutant.

Its first member has the Transformer, and the others are perceptrons. Nowcasts are members that forecast only the first
half day. They can be trained for longer, since a network soon learns by heart what happened days later.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from aircast.models.card import Sizes
from aircast.models.inputs.version2.series import BLOCK_H, DAY_H
from aircast.models.nets.blocks import Pooling, learned
from aircast.models.nets.corrections import BLOCKS, Correcting, Head
from aircast.models.nets.transformer import PATCH_H, YESTERDAY, Shapes, Transformer

ARCHITECTURE = "ensemble"
POSITIONS = (DAY_H + 96) // PATCH_H  # half days beyond the fourth day share the last position
NOWCAST_SHARE = (0.6, 0.6, 0.55, 0.55, 0.5, 0.35, 0.1)  # at the knots, which are leads 1, 2, 3, 4, 6, 9 and 12


def up_to(inputs: dict[str, Tensor], ahead_h: int) -> dict[str, Tensor]:
    """Leave off the hours after `ahead_h`, which is a multiple of PATCH_H."""
    hours = DAY_H + ahead_h
    return inputs | {"series": inputs["series"][:, :hours], "blocks": inputs["blocks"][:, : hours // BLOCK_H]}


class Member(nn.Module):
    """A member makes a whole forecast, as √(concentration / unit), and is trained on its own."""

    places: Tensor

    def __init__(self, sizes: Sizes, shapes: Shapes, horizon: int, attends: bool) -> None:
        super().__init__()
        self.horizon = horizon
        self.ahead_h = -(-horizon // PATCH_H) * PATCH_H
        patches = (DAY_H + self.ahead_h) // PATCH_H
        self.pooling = Pooling(shapes["neighbours"][1])
        self.embed_context = nn.Linear(shapes["context"][0], sizes.trunk)
        self.embed_neighbours = nn.Linear(self.pooling.width, sizes.trunk, bias=False)
        self.to_regression = nn.Linear(sizes.trunk, sizes.width)
        self.to_all = nn.Linear(sizes.trunk, sizes.width, bias=False)
        self.embed_series = nn.Linear(PATCH_H * shapes["series"][1], sizes.width, bias=False)
        self.embed_blocks = nn.Linear(BLOCKS * shapes["blocks"][1], sizes.width, bias=False)
        self.position = learned(POSITIONS, sizes.width)
        self.transformer = Transformer(sizes, shapes, patches) if attends else None
        self.norm = nn.LayerNorm(sizes.width)
        self.head = Head(sizes, shapes, horizon)
        self.correct = Correcting(horizon)
        self.register_buffer("places", torch.arange(patches).clamp(max=POSITIONS - 1), persistent=False)

    def read(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        """Keep those of the graph's inputs that this member reads."""
        unread = () if self.transformer else ("days", "hours", "stations")
        return {name: array for name, array in up_to(inputs, self.ahead_h).items() if name not in unread}

    def forward(self, inputs: dict[str, Tensor], leads: Tensor | None = None) -> Tensor:
        """Training asks for a few `leads`, as indices, and may leave off the days after them."""
        return self.correct(self.corrections(inputs), inputs, leads)

    def corrections(self, inputs: dict[str, Tensor]) -> Tensor:
        state = silu(self.embed_context(inputs["context"]) + self.embed_neighbours(self.pooling(inputs["neighbours"])))
        shared, first = self.to_all(state)[:, None], 0 if self.transformer else YESTERDAY
        patches = self.embed_series(inputs["series"].unflatten(1, (-1, PATCH_H)).flatten(2)[:, first:])
        patches = patches + self.embed_blocks(inputs["blocks"].unflatten(1, (-1, BLOCKS)).flatten(2)[:, first:])
        patches = patches + shared + self.position[self.places[first : first + patches.shape[1]]].to(shared.dtype)
        regression = self.to_regression(state)[:, None] + shared
        if self.transformer:
            regression, patches = self.transformer(regression, patches, inputs)
        return self.head(self.norm(regression[:, 0]), self.norm(patches), inputs)

    @torch.no_grad()
    def ignore(self, unseen: dict[str, Tensor]) -> None:
        """Zero the weights of the channels that are marked in each input, which training will never see.

        Such a channel, the clock for example, then has no effect until fine-tuning gives it one.
        """
        readers: list[tuple[str, Any]] = [
            ("context", self.embed_context),
            ("neighbours", self.pooling.describe[0]),
            ("blocks", self.embed_blocks),
            ("blocks", self.head.from_blocks),
        ]
        if self.transformer:
            readers.append(("stations", self.transformer.autoencoder.encoder))
            self.transformer.encoder.embed.weight[:, : len(unseen["hours"])][:, unseen["hours"]] = 0
        for name, layer in readers:
            layer.weight.unflatten(1, (-1, len(unseen[name])))[..., unseen[name]] = 0


class Ensemble(nn.Module):
    """The ensemble takes the graph's inputs in the order of the card's `shapes`, and averages its members."""

    share: Tensor

    def __init__(self, sizes: Sizes, shapes: Shapes, horizon: int) -> None:
        super().__init__()
        self.names = list(shapes)
        attending = (index == 0 and sizes.layers > 0 for index in range(sizes.members))
        self.members = nn.ModuleList(Member(sizes, shapes, horizon, attends) for attends in attending)
        self.nowcasts = nn.ModuleList(
            Member(sizes, shapes, min(horizon, PATCH_H), False) for _ in range(sizes.nowcasts)
        )
        self.correct = Correcting(horizon)
        self.register_buffer("share", torch.tensor(NOWCAST_SHARE), persistent=False)

    @property
    def parts(self) -> list[Member]:
        """These are the members and then the nowcasts."""
        return [part for part in self.modules() if isinstance(part, Member)]

    def forward(self, *arrays: Tensor) -> Tensor:
        inputs = dict(zip(self.names, arrays, strict=True))
        corrections = [part.corrections(part.read(inputs)) for part in self.parts]
        return self.correct(blend(corrections, len(self.members), self.share), inputs).relu()


def blend(outputs: list[Tensor], members: int, share: Tensor) -> Tensor:
    """Average the outputs of the `members`, which come first, and give the nowcasts their `share` of the start."""
    whole, nowcasts = sum(outputs[1:members], outputs[0]) / members, outputs[members:]
    if nowcasts:
        soon, later = whole[..., : len(share)], whole[..., len(share) :]
        whole = soon + share * (sum(nowcasts[1:], nowcasts[0]) / len(nowcasts) - soon)
        whole = torch.cat([whole, later], dim=-1) if later.shape[-1] else whole
    return whole
