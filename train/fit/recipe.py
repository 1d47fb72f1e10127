"""A recipe holds every choice that `aircast train` makes. `dataclasses.replace` on a preset gives an ablation."""

from dataclasses import dataclass

from aircast.core.errors import InputError
from aircast.core.pollutants import POLLUTANTS
from aircast.core.variables import VARIABLES, WEATHER
from aircast.models.card import Preset, Sizes

WINDOW_H = {"msaformer": 5, "mam": 12}  # by paper
LONGEST_HORIZON_H = 240


@dataclass(frozen=True)
class Recipe:
    """The `default` preset fine-tunes the starter, and the `paper` preset trains a model as it was published."""

    target: str
    preset: Preset = "default"
    seed: int = 0
    horizon_h: int = 96
    most_steps: int = 4000  # the default preset takes fewer on less data
    batch: int = 256
    learning_rate: float = 5e-4
    warm_start: bool = True  # False begins from random weights, to show what pre-training is worth
    # The rest is read by the paper preset only.
    width: int = 128
    heads: int = 8
    layers: int = 4
    latent: int = 32  # 0 leaves MSAFormer's autoencoder out
    sparsity: float = 0.4  # λ, the weight of the autoencoder's KL term
    pretrain_steps: int = 1000  # 0 leaves MAM's pre-training out, and its encoder then learns with the predictor
    masked: float = 0.25  # the share of the hours that are hidden from MAM's encoder while the predictor learns
    check_every: int = 500
    patience: int = 4  # checks without a gain before stopping

    def __post_init__(self) -> None:
        if not 1 <= self.horizon_h <= LONGEST_HORIZON_H:
            raise InputError(f"the horizon must be 1 to {LONGEST_HORIZON_H} hours, not {self.horizon_h}")

    @classmethod
    def of(cls, target: str, preset: Preset = "default") -> "Recipe":
        if preset == "default":
            return cls(target)
        if POLLUTANTS[target].recipe == "msaformer":
            return cls(target, preset, horizon_h=1, most_steps=50_000, learning_rate=1e-3, batch=8)
        # MAM's paper leaves its sizes open.
        return cls(
            target,
            preset,
            horizon_h=1,
            most_steps=50_000,
            learning_rate=1e-3,
            batch=128,
            width=64,
            heads=4,
            check_every=200,
        )

    @property
    def paper(self) -> str:
        """This is the paper whose model and window suit the pollutant."""
        return POLLUTANTS[self.target].recipe

    @property
    def run_variables(self) -> tuple[str, ...]:
        """These are all that training may read of model runs. The rest would only take memory."""
        return VARIABLES if self.preset == "paper" else (self.target, *WEATHER)

    @property
    def paper_sizes(self) -> Sizes:
        shape = {"width": self.width, "heads": self.heads, "layers": self.layers, "latent": self.latent}
        return Sizes(members=1, nowcasts=0, kernel=7, trunk=0, hidden=0, **shape)
