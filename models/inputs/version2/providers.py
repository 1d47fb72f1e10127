"""This module corrects each provider's runs by its record at the station, and weighs the providers by that record.

The network sees only the weighted mean and how well it has done, so it takes any number of providers, new ones too.
A provider whose record is no better than chance is left out, so that it costs nothing.
"""

from typing import NamedTuple

import numpy as np

from aircast.models.inputs.version2.series import (
    by_time_of_day,
    correlation,
    dot,
    present,
    ratio,
    repeated,
    total,
    weigh,
    zeroed,
)

RECORD = 4  # the measures in a record
UNTRIED_SKILL = 0.55  # the correlation that a provider is credited with until it has a record
UNTRIED_WEIGHT = 1 / 6  # of a whole record
CHANCE = 0.55  # divided by the root of a record's days, the skill that a useless provider often shows
FADE_DAYS = 0.25  # a run's weight falls to nothing over its last hours, so that the forecast does not jump there


class Kind(NamedTuple):
    """This says how the runs of one kind, weather or chemistry, are corrected and judged."""

    period: int  # steps in a day
    memory: float  # the weight of a day in the bias, against that of the day after
    marked: float  # observations that vary less than this can neither bear a provider out nor refute it
    importance: np.ndarray  # of each of the first variables, by which a provider is judged
    corrected: np.ndarray | float  # [variables, 1]: 0 where the bias is to stay


class Consensus(NamedTuple):
    """The consensus is the providers' weighted mean of some variables, over the past and the days ahead."""

    values: np.ndarray  # [batch, variables, steps]; NaN where no provider has a value
    cover: np.ndarray  # [batch, variables, steps]: 1, falling to 0 where the runs end or are no better than chance
    skill: np.ndarray  # [batch, steps]: that of the providers behind the values; 0 where there is none
    record: np.ndarray  # [batch, judged variables, RECORD]


def consensus(observed: np.ndarray, runs: np.ndarray, kind: Kind) -> Consensus:
    """Combine `runs` [batch, providers, variables, steps], whose first days are `observed` [batch, variables, past]."""
    period, memory, marked, importance, corrected = kind
    past, steps = observed.shape[-1], runs.shape[-1]
    days = past // period
    error = observed[:, None] - runs[..., :past]
    paired = present(error)
    error = zeroed(error)

    # The bias at each time of day is shrunk towards the overall bias, and that towards 0, each by one value's weight.
    fading = by_time_of_day(tuple(memory**age for age in reversed(range(days))), period)
    sums, counts = weigh(error, fading), weigh(paired, fading)
    overall = total(sums) / (total(counts) + 1)
    bias = corrected * (sums + overall[..., None]) / (counts + 1)

    judged = np.s_[..., : len(importance), :]
    record, variance = _record(
        zeroed(observed[judged])[:, None] * paired[judged], error[judged], paired[judged], period
    )
    shares = record[..., 0] * variance / (variance + marked**2)
    measured = (shares * record[..., 1]) @ importance / (shares @ importance + 1e-6)
    evidence = (shares.max(axis=2) - 1.5 / days).clip(0)  # the first days only show the daily cycle
    skill = ((evidence * measured + UNTRIED_WEIGHT * UNTRIED_SKILL) / (evidence + UNTRIED_WEIGHT)).clip(0)
    credit = (skill * days**0.5 / CHANCE - 1).clip(0, 1)
    cover = _cover(present(runs), round(FADE_DAYS * period)) * credit[..., None, None]
    # With independent errors, the best weight is the ratio of signal to noise, r² / (1 - r²).
    weights = cover * (skill**2 / (1.1 - skill**2))[..., None, None]
    values = ratio(np.einsum("bpvt,bpvt->bvt", weights, zeroed(runs) + repeated(bias, steps)), weights.sum(axis=1))
    by_step = np.einsum("bpvt->bpt", weights)
    ahead = total(by_step[..., past:])
    return Consensus(
        values=values,
        cover=cover.max(axis=1),
        skill=np.einsum("bpt,bp->bt", by_step, credit * skill) / (by_step.sum(axis=1) + 1e-9),
        record=np.einsum("bp,bpvm->bvm", credit * ahead, record) / (ahead.sum(axis=1)[:, None, None] + 1e-9),
    )


def _record(observed: np.ndarray, error: np.ndarray, paired: np.ndarray, period: int) -> tuple[np.ndarray, np.ndarray]:
    """Measure past runs against the observations, both less their daily cycles. Gaps are 0 in all three.

    The measures are the share of the past that is paired, the correlation, the correlation of the changes over
    three hours, and the log of the runs' spread over the observations'. Their variance is returned too.
    """
    past = paired.shape[-1]
    evenly = by_time_of_day((1.0,) * (past // period), period)
    counts = weigh(paired, evenly) + 1e-6
    observed, error = (x - paired * repeated(weigh(x, evenly) / counts, past) for x in (observed, error))
    modelled = observed - error
    lag = period // 8
    changes = (x[..., lag:] - x[..., :-lag] for x in (observed, modelled))
    count, squares = total(paired), dot(observed, observed)
    size = np.log((dot(modelled, modelled) + 0.01) / (squares + 0.01)) / 2
    measures = count / past, correlation(observed, modelled), correlation(*changes), size
    return np.stack(measures, axis=-1), squares / (count + 1)


def _cover(known: np.ndarray, fade: int) -> np.ndarray:
    """Return 0 in each gap, and elsewhere the share of the next `fade` steps that are known."""
    result = known.copy()
    for step in range(1, fade):
        result[..., :-step] += known[..., step:]
        result[..., -step:] += known[..., -1:]
    result *= known
    return result / np.float32(fade)
