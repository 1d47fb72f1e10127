"""A trial trains a challenger on a network's own history, and compares it with the bundle that serves."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aircast.core.times import DAY_S, HOUR_S, hour_stamp
from aircast.core.variables import COLUMN
from aircast.models.bundle import CARD, Bundle
from aircast.models.calibration import SETTLED_H
from aircast.models.forecaster import Forecaster
from aircast.models.runtimes.cpu import OnnxRuntime
from aircast.train.archive import Archive
from aircast.train.bundles import train_bundle
from aircast.train.data.survey import LEAST_HOURS
from aircast.train.evaluate.backtest import backtest
from aircast.train.evaluate.verdict import Losses, Verdict, judge, losses
from aircast.train.fit.recipe import Recipe

# A trial takes the newest quarter of the hours that have the pollutant, within these bounds.
SHORTEST_TRIAL_H, LONGEST_TRIAL_H = 14 * 24, 28 * 24
# The extra day is for the values that quality control judges otherwise once the trial's hours are cut off.
LEAST_HISTORY_H = LEAST_HOURS + 24 + SHORTEST_TRIAL_H
MOST_UNTHINNED_STATIONS, THINNED_H = 100, 5  # larger networks score every fifth origin, which visits all times of day
Tell = Callable[[str], None]  # shows a line to the user


class TooEarly(Exception):
    """There can be no fair trial yet. Time alone will put that right."""


class Trial(NamedTuple):
    """This is a trial that the challenger won."""

    challenger: Bundle
    last: int  # the trial's last origin
    calibration: np.ndarray  # what the challenger's stations learnt in the trial


def challenge(serving: Bundle, archive: Archive, scored: np.ndarray, out: Path, tell: Tell) -> Trial | None:
    """Train a bundle in `out` on all but the newest hours, and forecast those with both. None if the challenger loses.

    Stations that are not `scored` are only read as neighbours and learnt from.
    """
    if np.isnan(archive.readings.values[:, COLUMN[serving.target]]).all():
        raise TooEarly("no station has reported it")
    recipe = replace(Recipe.of(serving.target, serving.card.inputs.preset), horizon_h=serving.horizon_h)
    history = archive.history(serving.target, run_variables=(*serving.run_variables, *recipe.run_variables))
    truth = np.where(scored[:, None], history.truth(serving.target), np.nan)
    hours = trial_hours(np.flatnonzero(np.isfinite(truth).any(axis=0)) + history.first, serving, history.names)
    first, last = int(hours[0]), int(hours[-1])

    tell(f"training a challenger on the hours from {hour_stamp(history.first)} until {hour_stamp(first)}")
    challenger = train_bundle(recipe, archive, first, out, tell)
    every = 1 if len(history.names) <= MOST_UNTHINNED_STATIONS else THINNED_H

    def tried(bundle: Bundle, start: int) -> tuple[Losses, np.ndarray]:
        forecaster = Forecaster(bundle, OnnxRuntime(bundle), archive.sites)
        forecasts = backtest(forecaster, history, start, last, every)
        return losses(forecasts, truth[:, first - history.first :], first), forecaster.calibration.state

    # The serving bundle's stored calibration has seen the trial, so it learns one anew from the hours before.
    warm_up_h = min(SETTLED_H, first - max(history.first, seen_until(serving, history.names))) // every * every
    theirs, _ = tried(serving, first - warm_up_h)
    ours, calibration = tried(challenger, first)
    verdict = judge(theirs, ours)
    table = _table(verdict, (serving.name, challenger.name))
    tell(f"trial from {hour_stamp(first)} to {hour_stamp(last)}, in µg/m³\n{table}")
    if objection := "the challenger is the same bundle" if challenger.name == serving.name else verdict.objection:
        tell(f"{serving.name} stays: {objection}")
        return None
    tell(f"{challenger.name} wins: it gains {verdict.gain:.1%}, and is ahead in {verdict.confidence:.0%} of resamples")
    return Trial(challenger, last, calibration)


def trial_hours(usable: np.ndarray, serving: Bundle, stations: Collection[str] = ()) -> np.ndarray:
    """Of the hours with a usable value, in order, those on which the bundles are compared."""
    if len(usable) < LEAST_HISTORY_H:
        raise TooEarly(f"retraining needs {_days(LEAST_HISTORY_H)} of usable hours, and there are {_days(len(usable))}")
    seen = seen_until(serving, stations)
    fresh = usable[usable >= seen]
    if len(fresh) < SHORTEST_TRIAL_H:
        raise TooEarly(
            f"{serving.name} learnt from the hours before {hour_stamp(seen)}; a fair trial needs "
            f"{_days(SHORTEST_TRIAL_H)} of usable hours after those, and there are {_days(len(fresh))}"
        )
    return fresh[-min(max(len(usable) // 4, SHORTEST_TRIAL_H), LONGEST_TRIAL_H) :]


def seen_until(bundle: Bundle, stations: Collection[str]) -> int:
    """The hour after the last that a bundle has seen. If its card names a future one, that came from a wrong stamp."""
    stated = bundle.card.seen_until(stations)
    if stated * HOUR_S > time.time() + DAY_S:
        return int((bundle.path / CARD).stat().st_mtime // HOUR_S) + 1
    return stated


def _table(verdict: Verdict, names: tuple[str, str]) -> str:
    lines = [" " * 32 + "".join(f"{band:>8}" for band in verdict.bands)]
    for measure, rows in zip(("RMSE", "pinball"), verdict.scores.swapaxes(0, 1), strict=True):
        for name, row in zip(names, rows, strict=True):
            lines.append(f"  {measure:8}{name:22}" + "".join(f"{score:8.2f}" for score in row))
    return "\n".join([*lines, f"  {'gain':30}" + "".join(f"{gain:8.1%}" for gain in verdict.gains)])


def _days(hours: int) -> str:
    return f"{hours * 10 // 24 / 10:g} days"
