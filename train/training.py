"""From history to a trained network and its card."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from aircast import scores
from aircast.errors import InputError
from aircast.models.bundle import Bundle, concentrations, starter_path
from aircast.models.calibration import TAIL, WIDEST, interpolation
from aircast.models.card import Card, Inputs, Period, Pooled
from aircast.models.history import History
from aircast.models.network import Member, Network, load_network
from aircast.records import Readings, Run, Site
from aircast.times import hour_stamp
from aircast.train.examples import Examples, Source
from aircast.train.fitting import Learner, Lesson, Progress, fit, pretrain
from aircast.train.recipe import Recipe
from aircast.train.survey import survey
from aircast.variables import COLUMN

MOST_EXAMPLES = 160_000
MOST_CHECKED = 6000
VALIDATED = 0.2  # of the hours with the target, the newest
Spread = Callable[[Callable[[int], Any], range], Iterable[Any]]  # like `map`, perhaps over many machines


@dataclass(frozen=True)
class Trained:
    network: Network
    card: Card
    validation: Examples


def training_history(target: str, readings: Readings, runs: list[Run], until: int | None) -> History:
    """The hours before `until`, from the target's first value to its last."""
    if until is not None:
        readings = readings.take(readings.hour < until)
    hours = readings.hour[np.isfinite(readings.values[:, COLUMN[target]])]
    if not len(hours):
        before = "" if until is None else f" before {hour_stamp(until)}"
        raise InputError(f"the observations have no {target}{before}; training needs at least 21 days of it")
    return History.of(readings, runs, int(hours.min()), int(hours.max()))


def train(
    recipe: Recipe, history: History, sites: dict[str, Site], progress: Progress = lambda *_: None, spread: Spread = map
) -> Trained:
    """The same recipe, data and machine give the same weights."""
    rng = np.random.default_rng(recipe.seed)
    progress("Preparing", 0, 1)
    truth = history.truth(recipe.target)
    inputs = survey(recipe, history, sites, truth)
    source = Source(inputs, history, sites, truth)
    hours = np.flatnonzero(np.isfinite(truth).any(axis=0)) + history.first
    split, until = int(hours[-min(max(round(VALIDATED * len(hours)), 7 * 24), 365 * 24)]), history.last + 1
    examples = source.make(*source.pick(history.first, until, MOST_EXAMPLES, rng), recipe.damaged, rng)
    validation = source.make(*source.pick(split, until, MOST_CHECKED, rng), 0.0, rng)
    progress("Preparing", 1, 1)
    return train_on(recipe, inputs, examples, validation, (history.first, split, until), progress, spread)


def train_on(
    recipe: Recipe,
    inputs: Inputs,
    examples: Examples,
    validation: Examples,
    hours: tuple[int, int, int],
    progress: Progress,
    spread: Spread = map,
) -> Trained:
    """`hours` are the first, the first of validation, and the one after the last."""
    first, split, until = hours
    if not len(validation) or not len(examples) or examples.origins.min() >= split:
        raise InputError(f"training needs examples both before and after {hour_stamp(split)}; give a longer history")
    torch.manual_seed(recipe.seed)
    earlier = Lesson(examples, torch.nonzero(examples.origins < split)[:, 0], split)
    starter = _starter(recipe, split)
    network = Network(inputs, recipe.sizes, examples.shapes)
    warm = None if starter is None else load_network(starter)
    if network.encoder is not None and recipe.pretrain_steps:
        if warm is not None:
            _inherit(network.encoder, warm.get_submodule("encoder"))
        pretrain(recipe, network.encoder, earlier, progress)

    def fitted(stage: str, lesson: Lesson, steps: int, check: Examples | None) -> tuple[Learner, int]:
        learner = Learner(Member(inputs, recipe.sizes, examples.shapes, recipe.dropout), network.encoder)
        if warm is not None:
            _inherit(learner.member, warm.get_submodule("members.0"))
        best = fit(recipe, learner, lesson, steps, check, lambda step: progress(stage, step, steps))
        progress(stage, steps, steps)
        return learner, best

    pilot, steps = fitted("Validating", earlier, recipe.most_steps, validation)
    pooled, results = _judge(inputs, pilot.predict(validation).numpy(), validation)
    lesson = Lesson(examples, torch.arange(len(examples)), until) if recipe.refit else earlier

    def member(index: int) -> Member:
        torch.manual_seed(recipe.seed * 1000 + index + 1)
        keep = index == 0 and not recipe.refit
        return (pilot if keep else fitted(f"Member {index + 1}", lesson, steps, None)[0]).member

    network.members = nn.ModuleList(spread(member, range(recipe.members)))
    card = Card(
        inputs=inputs,
        sizes=recipe.sizes,
        shapes=examples.shapes,
        calibration=pooled,
        trained=Period(hour_stamp(first), hour_stamp(lesson.until)),
        validated=Period(hour_stamp(split), hour_stamp(until)),
        warm_start=None if starter is None else starter.card.trained,
        seed=recipe.seed,
        scores=results,
    )
    return Trained(network.eval(), card, validation)


def _starter(recipe: Recipe, split: int) -> Bundle | None:
    """The bundle to begin from, unless it has seen hours as late as the validation's."""
    if not recipe.warm_start:
        return None
    starter = Bundle.load(starter_path(recipe.target))
    return starter if starter.card.trained.until <= hour_stamp(split) else None


@torch.no_grad()
def _inherit(module: nn.Module, starter: nn.Module) -> None:
    """Copy a starter's weights. Inputs that it lacks come last, and begin with little say."""
    inherited = dict(starter.named_parameters())
    for name, weights in module.named_parameters():
        weights.mul_(0.1)
        if name in inherited:
            shared = tuple(slice(min(a, b)) for a, b in zip(weights.shape, inherited[name].shape, strict=True))
            weights[shared] = inherited[name][shared]


def _judge(inputs: Inputs, roots: np.ndarray, examples: Examples) -> tuple[Pooled, dict[str, dict[str, float]]]:
    """The pooled calibration, and the scores on validation hours, of a network that has not learnt from them."""
    truth, unit = examples.truth.numpy(), examples.unit.numpy()
    miss = np.sqrt(truth.clip(0) / unit[:, None]) - roots[:, 2]
    halves = np.maximum(np.stack([roots[:, 2] - roots[:, 1], roots[:, 3] - roots[:, 2]]), 1e-4)
    needed = np.stack([-miss, miss]) / halves
    factors = np.ones((2, len(inputs.leads)))
    for slot, share in enumerate(interpolation(np.array(inputs.leads), inputs.horizon_h)):
        near = needed[:, :, share >= 0.5].reshape(2, -1)
        if np.isfinite(near).any():
            factors[:, slot] = np.nanquantile(near, 1 - TAIL, axis=1)
    below, above = np.log(factors.clip(np.exp(-WIDEST), np.exp(WIDEST))).round(3).tolist()
    persistence, run = examples.persistence.numpy()[:, None], examples.run.float().numpy()
    truth = np.where(np.isnan(persistence), np.nan, truth)
    mean = concentrations(roots, unit)[:, 0]
    results = {"model": scores.rmse_by_band(mean, truth), "persistence": scores.rmse_by_band(persistence, truth)}
    if np.isfinite(run + truth).any():
        results["raw model run"] = scores.rmse_by_band(run, truth)
        results["model, on the run's hours"] = scores.rmse_by_band(mean, np.where(np.isnan(run), np.nan, truth))
    rounded = {name: {k: round(v, 2) for k, v in row.items() if np.isfinite(v)} for name, row in results.items()}
    return Pooled(below, above), rounded
