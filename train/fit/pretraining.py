"""This module pre-trains the network that all starters share: first by masked modelling, and then by forecasting.

The work is done in rounds. Each draws fresh examples from a seed of its own and ends with a checkpoint, so a run that
is stopped and resumed gives the same weights as one that is not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from aircast.core import files
from aircast.models.card import Sizes
from aircast.models.nets import mam
from aircast.models.nets.ensemble import Ensemble
from aircast.models.nets.transformer import Transformer, encoder_sizes
from aircast.train.data.corpus import Corpus
from aircast.train.data.examples import Augmentation, Examples
from aircast.train.fit.optimiser import SPARSITY, Trainer, batches, minimise

SIZES = Sizes(members=2, nowcasts=2, width=64, heads=2, layers=2, latent=24, kernel=7, trunk=256, hidden=32)
AUGMENTATION = Augmentation(losses=1.0, weather_runs=0.7, target_runs=0.22, plumes=0.015, elsewhere=True)
WARM_UP_STEPS = 100
MEMBER_DROPOUT, NOWCAST_DROPOUT = 0.2, 0.03


@dataclass(frozen=True)
class Pretraining:
    """This holds every choice that pre-training makes."""

    sizes: Sizes = SIZES
    seed: int = 0
    masked_steps: int = 1000
    rounds: int = 20
    examples: int = 204_800  # in each round
    batch: int = 512  # a nowcast's is twice as large, so it sees each example twice
    learning_rate: float = 3e-3  # it falls to 0 over the second half of the steps
    weight_decay: float = 0.1


def pretrain(plan: Pretraining, corpus: Corpus, checkpoint: Path, after_round: Callable[[int], None]) -> Ensemble:
    """Go on from the checkpoint if there is one, and return the running average of the weights."""
    torch.manual_seed(plan.seed)
    rng = np.random.default_rng(plan.seed)
    sample = corpus.draw(plan.examples // 2, AUGMENTATION, rng)
    network = Ensemble(plan.sizes, sample.shapes, sample.truth.shape[1])
    saved = torch.load(checkpoint, "cpu") if checkpoint.exists() else None
    if saved is None:
        unseen = {name: array.flatten(0, -2).abs().amax(dim=0) == 0 for name, array in sample.arrays.items()}
        for part in network.parts:
            part.ignore(unseen)
            if part.transformer:
                model_masked_hours(part.transformer, sample, plan.masked_steps, rng)
    del sample
    trainers = [Trainer(part, len(corpus.makers), plan.weight_decay) for part in network.parts]
    for trainer, state in zip(trainers, saved["trainers"] if saved else (), strict=False):
        trainer.load_state_dict(state)
    for done in range(saved["rounds"] if saved else 0, plan.rounds):
        _learn_round(plan, corpus, trainers, done)
        with files.replacing(checkpoint) as file:
            torch.save({"rounds": done + 1, "trainers": [trainer.state_dict() for trainer in trainers]}, file)
        after_round(done + 1)
    for trainer in trainers:
        trainer.network.load_state_dict(trainer.average.state_dict())
    return network.cpu()


def _learn_round(plan: Pretraining, corpus: Corpus, trainers: list[Trainer], done: int) -> None:
    rng = np.random.default_rng([plan.seed, 1, done])
    drawn = corpus.draw(plan.examples, AUGMENTATION, rng)
    steps = plan.examples // plan.batch
    for index, trainer in enumerate(trainers):
        examples, nowcast = drawn.read_by(trainer.network), index >= plan.sizes.members
        size, dropout = (2 * plan.batch, NOWCAST_DROPOUT) if nowcast else (plan.batch, MEMBER_DROPOUT)
        for step, rows in zip(range(done * steps, (done + 1) * steps), batches(len(drawn), size, rng), strict=False):
            rate = plan.learning_rate * min((step + 1) / WARM_UP_STEPS, 1, 2 - 2 * step / (plan.rounds * steps))
            trainer.step(examples.take(rows, trainer.device), rate, min(30 / (step + 1), 1), dropout, rng)


def model_masked_hours(network: Transformer, examples: Examples, steps: int, rng: np.random.Generator) -> None:
    """Teach MAM's encoder to rebuild its window from half of the hours, and the autoencoder to rebuild the weather."""
    decoder = mam.Decoder(encoder_sizes(SIZES), *examples.shapes["hours"])

    def loss(batch: Examples) -> Tensor:
        inputs = batch.arrays
        masked = decoder.loss(network.encoder, network.sequence(inputs), inputs["hours"], rng)
        return masked + network.autoencoder.loss(inputs["stations"], SPARSITY)

    minimise([network.autoencoder, network.embed_weather, network.encoder, decoder], loss, examples, steps, 6e-3, rng)
