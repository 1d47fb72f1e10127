"""This module fine-tunes the starter on one network, and keeps only as much of the change as validation bears out."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor

from aircast.models.bundle import WEIGHTS, Bundle, starter_path
from aircast.models.nets.ensemble import ARCHITECTURE, Ensemble, Member
from aircast.train.data.examples import Augmentation, ExampleMaker, Examples
from aircast.train.fit.losses import errors, middle_leads
from aircast.train.fit.optimiser import Trainer, batches
from aircast.train.fit.recipe import Recipe
from aircast.train.fit.validation import Fitted, Progress, Split, observed_hours, roots

BLOCK_H, BLOCKS = 10 * 24, 6  # one block of hours in six is held out, so that validation sees every season
USUAL_STEPS, USUAL_PLACES, GROWTH = 700, 200_000, 0.3  # the steps grow with this power of the data
MEMBER_DROPOUT, NOWCAST_DROPOUT = 0.3, 0.15  # a city shares its episodes, so a network soon knows each by heart
MOST_EXAMPLES = 200_000  # about 1.4 GB
OWN = Augmentation(losses=0.3, weather_runs=0.2, target_runs=0.06, plumes=0.005, elsewhere=False)
# These examples show what the network has not had. Their target is the starter's forecast, so that is not forgotten.
UNFAMILIAR = Augmentation(losses=0.5, weather_runs=0.5, target_runs=0.3, plumes=0.7, elsewhere=True)
UNFAMILIAR_SHARE = 1 / 8
# Such an example weighs 1 up to this quantile of the network's own levels, and rises to HEAVIEST at twice that level.
FAMILIAR, HEAVIEST = 0.99, 64
# Each pair says how far the members and the nowcasts go, of the way from the starter's weights to the fine-tuned ones.
SHARES = ((0.0, 0.0), (0.0, 0.5), (0.25, 0.75), (0.45, 1.0), (0.7, 1.0), (1.0, 1.0))
DOUBT = 0.03  # the spread of one block's gain, until the blocks show their own


def split(maker: ExampleMaker, rng: np.random.Generator) -> Split:
    """Hold out the second newest block and every sixth before it. The newest hours are the best to learn from."""
    hours = observed_hours(maker)
    block = np.arange(len(hours))[::-1] // min(BLOCK_H, len(hours) // 4)
    held_out = np.zeros(maker.history.last - maker.history.first + 1, bool)
    held_out[hours[block % BLOCKS == 1]] = True
    return Split.of(maker, held_out, np.ones(len(maker.origins), bool), rng)


def fit(recipe: Recipe, maker: ExampleMaker, split: Split, rng: np.random.Generator, progress: Progress) -> Fitted:
    steps = min(math.ceil(USUAL_STEPS * (len(split.learnt) / USUAL_PLACES) ** GROWTH), recipe.most_steps)
    count = min(steps * recipe.batch, 2 * len(split.learnt), MOST_EXAMPLES)
    examples = maker.make(np.resize(rng.permutation(split.learnt), count), OWN, rng, hidden=split.held_out)
    unfamiliar = maker.make(rng.choice(split.learnt, math.ceil(count * UNFAMILIAR_SHARE)), UNFAMILIAR, rng)
    unfamiliar.truth.fill_(torch.nan)
    checked = maker.make(split.checked, hidden=~split.held_out)
    progress("Preparing", 1, 1)

    bundle = Bundle.load(starter_path(recipe.target))
    sizes = bundle.card.sizes
    starter = Ensemble(sizes, examples.shapes, recipe.horizon_h)
    network = copy.deepcopy(starter)
    starter.load_state_dict(load(bundle.read(WEIGHTS)))
    if recipe.warm_start:
        network.load_state_dict(starter.state_dict())
    for index, (part, teacher) in enumerate(zip(network.parts, starter.parts, strict=True)):
        factor, dropout = (2, NOWCAST_DROPOUT) if index >= sizes.members else (1, MEMBER_DROPOUT)
        own = replace(recipe, batch=factor * recipe.batch, learning_rate=factor * recipe.learning_rate)
        for step in _tune(part, teacher, own, steps, dropout, examples.read_by(part), unfamiliar.read_by(part), rng):
            progress("Fine-tuning", index * steps + step, len(network.parts) * steps)

    if not recipe.warm_start:
        return Fitted(ARCHITECTURE, sizes, {"model": network}, [])
    blocks = (maker.origins[split.checked] - maker.history.first) // BLOCK_H
    chosen = _choose([_between(starter, network, *shares) for shares in SHARES], checked, blocks)
    return Fitted(ARCHITECTURE, sizes, {"model": chosen, "starter": starter}, bundle.card.corpus)


def _tune(
    part: Member,
    teacher: Member,
    recipe: Recipe,
    steps: int,
    dropout: float,
    examples: Examples,
    unfamiliar: Examples,
    rng: np.random.Generator,
) -> Iterator[int]:
    """Yield the count of steps taken, and leave the running average of the weights in `part`."""
    with torch.no_grad():
        taught = torch.cat([teacher(chunk.arrays) for chunk in unfamiliar.parts()])
    weights = HEAVIEST ** (unfamiliar.unit / examples.unit.quantile(FAMILIAR)).log2().clamp(0, 1)
    trainer = Trainer(part, series=1, weight_decay=0.0)
    for step, rows in zip(range(steps), batches(len(examples), recipe.batch, rng), strict=False):
        rehearsed = torch.from_numpy(rng.integers(len(unfamiliar), size=math.ceil(recipe.batch * UNFAMILIAR_SHARE)))
        halves = unfamiliar.take(rehearsed, trainer.device), examples.take(rows, trainer.device)
        batch = Examples.join(halves, sum(map(len, halves)))
        rate = recipe.learning_rate * min((step + 1) / 20, 1.05 - step / steps)
        lesson = taught[rehearsed].to(trainer.device), weights[rehearsed].to(trainer.device)
        trainer.step(batch, rate, min(4 / (step + 1), 1), dropout, rng, lesson)
        yield step + 1
    part.cpu().load_state_dict(trainer.average.state_dict())


def _between(starter: Ensemble, tuned: Ensemble, members: float, nowcasts: float) -> Ensemble:
    result = copy.deepcopy(starter).requires_grad_(False)
    for kind, share in (("members", members), ("nowcasts", nowcasts)):
        for weights, learnt in zip(*(each.get_submodule(kind).parameters() for each in (result, tuned)), strict=True):
            weights.lerp_(learnt.detach(), share)
    return result


def _choose(candidates: list[Ensemble], checked: Examples, blocks: np.ndarray) -> Ensemble:
    """Return the candidate with the largest gain over the first, the starter, less half that gain's standard error."""
    leads = middle_leads(checked.truth.shape[1])
    losses = [errors(roots(network, checked)[..., leads], checked, leads)[0] for network in candidates]
    index = torch.from_numpy(np.unique(blocks, return_inverse=True)[1])
    count = int(index.max()) + 1
    scale = torch.tensor([[0.25], [0.5]]) / (losses[0].mean(dim=0) + 1e-9)  # as the relative change of RMSE and pinball

    def assured_gain(loss: Tensor, shares: tuple[float, float]) -> float:
        gains = ((losses[0] - loss) * scale).mean(dim=2).sum(dim=1)
        by_block = torch.zeros(count).index_add_(0, index, gains - gains.mean()) * count / len(gains)
        variance = (by_block.square().sum() + (DOUBT * sum(shares) / 2) ** 2) / count
        return float(gains.mean() - (variance / count).sqrt() / 2)

    return candidates[int(np.argmax([assured_gain(*pair) for pair in zip(losses, SHARES, strict=True)]))]
