"""The optimisation loops: MAM's pre-training, and one member's fit."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from aircast.models import mam
from aircast.models.msaformer import MSAFormer
from aircast.models.network import Member, sequence
from aircast.train.examples import Examples
from aircast.train.losses import draw_leads, errors, lead_spans
from aircast.train.recipe import Recipe

Progress = Callable[[str, int, int], None]  # the stage, steps done, steps at most
PRETRAIN_MASKED = 0.5
WARM_UP_STEPS = 30


@dataclass(frozen=True)
class Lesson:
    """The examples' rows to learn from, and the hour from which on nothing may be seen."""

    examples: Examples
    rows: Tensor
    until: int

    def draw(self, count: int) -> Tensor:
        return self.rows[torch.randint(len(self.rows), (count,))]

    def truth(self, rows: Tensor, leads: Tensor) -> Tensor:
        hidden = self.examples.origins[rows, None] + 1 + leads >= self.until
        return self.examples.truth[rows][:, leads].masked_fill(hidden, torch.nan)


class Learner(nn.Module):
    """One member, with MAM's encoder in front where there is one."""

    def __init__(self, member: Member, encoder: mam.Encoder | None) -> None:
        super().__init__()
        self.member, self.encoder = member, encoder

    def forward(self, inputs: dict[str, Tensor], leads: Tensor | None = None, masked: float = 0.0) -> Tensor:
        if self.encoder is None:
            return self.member(inputs, None, leads)
        hours = sequence(inputs)
        visible = mam.visible_hours(hours.shape[1], masked) if masked else None
        return self.member(inputs, self.encoder(hours, visible), leads)

    @torch.no_grad()
    def predict(self, examples: Examples, leads: Tensor | None = None) -> Tensor:
        self.eval()
        return torch.cat([self(part, leads) for part in examples.parts()]).relu()


def pretrain(recipe: Recipe, encoder: mam.Encoder, lesson: Lesson, progress: Progress) -> None:
    """Teach the encoder to rebuild a window from half of its hours, then freeze it."""
    decoder = mam.Decoder(recipe.sizes, len(encoder.position), encoder.embed.in_features)
    optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], fused=True)
    for step in range(recipe.pretrain_steps):
        optimiser.param_groups[0]["lr"] = 3 * recipe.learning_rate * min((step + 1) / WARM_UP_STEPS, 1)
        optimiser.param_groups[0]["lr"] *= 1 - step / recipe.pretrain_steps
        hours = sequence(lesson.examples.inputs(lesson.draw(128)))
        visible = mam.visible_hours(hours.shape[1], PRETRAIN_MASKED)
        optimiser.zero_grad()
        (decoder(encoder(hours, visible), visible) - hours).square().mean().backward()
        optimiser.step()
        progress("Pre-training", step + 1, recipe.pretrain_steps)
    encoder.requires_grad_(False)


def validation_loss(recipe: Recipe, learner: Learner, examples: Examples) -> float:
    first, length = lead_spans(recipe.horizon_h)
    leads = first + length // 2
    losses = errors(learner.predict(examples, leads), examples.unit, examples.truth[:, leads], recipe.preset == "paper")
    return float((losses[: 1 if recipe.preset == "paper" else 2] + 1e-9).log().mean())


def fit(
    recipe: Recipe, learner: Learner, lesson: Lesson, steps: int, check: Examples | None, tick: Callable[[int], None]
) -> int:
    """Leave in `learner` its weights' running average: after `steps`, or where `check` was best. Returns that step."""
    working = copy.deepcopy(learner).train()
    averages, weights = _trainable(learner), _trainable(working)
    groups = [
        {"params": [p for p in weights if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in weights if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    objective = _Objective(recipe, lesson)
    best, best_step, best_weights = math.inf, steps, None
    for step in range(1, steps + 1):
        for group in optimiser.param_groups:
            group["lr"] = recipe.learning_rate * min(step / WARM_UP_STEPS, 1)
        optimiser.zero_grad()
        objective(working).backward()
        nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(averages, weights, max(1 - recipe.averaging, min(4 / step, 1.0)))
        tick(step)
        if check is not None and (step % recipe.check_every == 0 or step == steps):
            if (loss := validation_loss(recipe, learner, check)) < best:
                best, best_step, best_weights = loss, step, copy.deepcopy(learner.state_dict())
            elif step - best_step >= recipe.patience * recipe.check_every:
                break
    if best_weights is not None:
        learner.load_state_dict(best_weights)
    return best_step


def _trainable(model: nn.Module) -> list[Tensor]:
    return [weights for weights in model.parameters() if weights.requires_grad]


class _Objective:
    """The loss on a fresh batch."""

    def __init__(self, recipe: Recipe, lesson: Lesson) -> None:
        self._recipe, self._lesson = recipe, lesson
        self._spans = lead_spans(recipe.horizon_h)
        self._usual: Tensor | None = None

    def __call__(self, learner: Learner) -> Tensor:
        recipe, examples, paper = self._recipe, self._lesson.examples, self._recipe.preset == "paper"
        rows, leads = self._lesson.draw(recipe.batch), draw_leads(self._spans)
        inputs = examples.inputs(rows)
        unit = examples.unit[rows]
        losses = errors(learner(inputs, leads, recipe.masked), unit, self._lesson.truth(rows, leads), paper)
        if paper:
            loss = losses[0].mean() / unit.mean()
        else:
            self._usual = losses.detach() if self._usual is None else self._usual.lerp(losses.detach(), 0.02)
            relative = losses / (self._usual + 1e-3 * self._usual.mean() + 1e-9)
            loss = relative[0].mean() / 2 + relative[1].mean()
        core = learner.member.core
        if isinstance(core, MSAFormer) and core.autoencoder is not None:
            loss = loss + (1.0 if paper else 0.1) * core.autoencoder.loss(inputs["weather"], recipe.sparsity)
        return loss
