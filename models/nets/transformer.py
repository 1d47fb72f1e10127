"""This module is the default network's Transformer, which joins the two papers' models.

The encoder is MAM's. It reads the last 12 hours, and in the last 5 also MSAFormer's embedding of the sparse code of
several stations' weather. The decoder is MSAFormer's. Its tokens are MAM's regression token, the long history, and each
half day from yesterday to the horizon, in which the target is masked and the providers' forecasts are not.
"""

import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn.functional import pad

from aircast.models.card import Sizes
from aircast.models.inputs.version2.series import DAY_H
from aircast.models.nets import mam
from aircast.models.nets.blocks import Block
from aircast.models.nets.msaformer import ConvolutionalEmbedding, SparseAutoencoder

Shapes = dict[str, tuple[int, ...]]
PATCH_H = 12  # the hours in one token of the decoder
YESTERDAY = DAY_H // PATCH_H  # tokens
FIRST_AHEAD = 2 + YESTERDAY  # the tokens before it are the regression token, the long history and yesterday
ENCODER_WIDTH, WEATHER_WIDTH = 32, 16


def encoder_sizes(sizes: Sizes) -> Sizes:
    return replace(sizes, width=ENCODER_WIDTH, heads=1, layers=1)


class Transformer(nn.Module):
    """The Transformer lets a member's tokens attend to each other, to the long history and to the last hours."""

    mask: Tensor

    def __init__(self, sizes: Sizes, shapes: Shapes, patches: int) -> None:
        super().__init__()
        hours, channels = shapes["hours"]
        self.embed_days = nn.Linear(shapes["days"][0], sizes.width)
        self.autoencoder = SparseAutoencoder(shapes["stations"][1], sizes.latent)
        self.embed_weather = ConvolutionalEmbedding(sizes.latent, sizes.kernel, WEATHER_WIDTH)
        self.encoder = mam.Encoder(encoder_sizes(sizes), hours, channels + WEATHER_WIDTH)
        self.decoder = nn.ModuleList(
            Block(sizes.width, sizes.heads, memory=0 if layer else ENCODER_WIDTH) for layer in range(sizes.layers)
        )
        # No token sees a later one, except the first half day ahead, so the same weights serve any horizon.
        place = torch.arange(2 + patches)
        self.register_buffer("mask", -1e4 * (place > place[:, None].clamp(min=FIRST_AHEAD)), persistent=False)

    def forward(self, regression: Tensor, patches: Tensor, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Take and return tokens [batch, tokens, width]. Of the half days, only those ahead are returned."""
        tokens = torch.cat([regression, self.embed_days(inputs["days"])[:, None], patches], dim=1)
        count, memory = tokens.shape[1], self.encoder(self.sequence(inputs))
        for block in self.decoder:
            tokens = block(tokens, memory, mask=self.mask[:count, :count].to(tokens.dtype))
        return tokens[:, :1], tokens[:, FIRST_AHEAD:]

    def sequence(self, inputs: dict[str, Tensor]) -> Tensor:
        """Return what the encoder reads, [batch, hours, channels]."""
        hours = inputs["hours"]
        weather = self.embed_weather(self.autoencoder(inputs["stations"]))
        return torch.cat([hours, pad(weather, (0, 0, hours.shape[1] - weather.shape[1], 0))], dim=-1)
