"""This module describes the target's past at the station and around it, and what chemistry models expect of it."""

from typing import NamedTuple

import numpy as np

from aircast.models.inputs.version2.providers import RECORD, Kind, consensus
from aircast.models.inputs.version2.series import (
    BLOCK_H,
    BLOCKS,
    DAY_H,
    columns,
    correlation,
    dot,
    filled,
    mean,
    means,
    present,
    ratio,
    repeated,
    root,
    spans,
    total,
    triangles,
    weigh,
    zeroed,
)
from aircast.models.inputs.version2.windows import DAYS, MONTH_H, NEAR_H, NOISE, WEEK_H, Windows

UNKNOWN_LEVEL = 10  # times the noise: what is assumed of a station until it or a neighbour has a value
NEIGHBOUR_FEATURES, NEAR_SUMMARY = 16, 11
# These weights [3, DAYS] average each hour of the day over some weeks, over a few days, and over its last value.
_MEMORIES = (np.array([[0.955], [0.65], [0.03]]) ** np.arange(DAYS)[::-1]).clip(1e-9).astype(np.float32)
_DAY_SPANS = spans(DAYS, (0, 1), (1, 2), (2, 4), (0, 7), (0, 14), (0, DAYS))
_HOUR_SPANS = spans(48, (0, 3), (3, 6), (6, 12), (12, 18), (18, 24), (24, 27))
_STEP_SPANS = spans(WEEK_H - 1, (0, 3), (0, 12), (0, 47), (0, WEEK_H))
_OTHER_SPANS = spans(DAY_H, (0, 1), (1, 2), (2, 4), (4, 12), (0, DAY_H))
_ERROR_SPANS = spans(DAY_H, (0, 1), (1, 4), (0, DAY_H))
_CHEMISTRY = Kind(DAY_H, memory=0.93, marked=0.05, importance=np.ones(1, np.float32), corrected=1.0)
_NOISES = np.array(list(NOISE.values()), np.float32)[:, None]


class OwnPast(NamedTuple):
    """This describes the target's past at the station itself. A root is √(concentration / unit)."""

    unit: np.ndarray  # [batch] µg/m³
    last: np.ndarray  # [batch] the newest usable value in µg/m³; NaN if there is none
    age: np.ndarray  # [batch] its age in hours
    anchor: np.ndarray  # [batch, 1] its root
    recent: np.ndarray  # [batch, WEEK_H] roots
    cycles: np.ndarray  # [batch, 3, 24] roots at leads 1 to 24, under each of _MEMORIES
    month: np.ndarray  # [batch, MONTH_H] roots
    departures: np.ndarray  # [batch, blocks] the same less their daily cycle, with 0 in each gap
    weekly: np.ndarray  # [batch, WEEK_H] how far each coming hour of the week lay above its time of day
    summary: np.ndarray  # [batch, features]
    days: np.ndarray  # [batch, features] of the long history


def newest(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the last value of each row and its age, or NaN and the row's length where there is none."""
    last = values[:, -1].copy()
    age = np.zeros(len(values), np.int64)
    late = np.flatnonzero(np.isnan(last))
    if len(late):
        back = np.isnan(values[late, ::-1]).argmin(axis=1)
        last[late] = values[late, -1 - back]
        age[late] = np.where(np.isnan(last[late]), values.shape[1], back)
    return last, age


def describe_own(windows: Windows, noise: float) -> OwnPast:
    days = np.fmax(windows.own, 0).reshape(-1, DAYS, DAY_H)
    seen = present(windows.own).reshape(days.shape)
    day_sums, day_counts = total(days), total(seen)
    counts = day_counts @ _DAY_SPANS
    count = counts[:, -1:]
    level = ratio(day_sums @ _MEMORIES[0], day_counts @ _MEMORIES[0])[:, None]
    if not count.all():
        around = mean(windows.near.reshape(len(level), -1).clip(0))
        level = filled(level, filled(around, filled(mean(windows.usual), UNKNOWN_LEVEL * noise)))
    levels = filled(ratio(day_sums @ _DAY_SPANS, counts), level)
    last, age = newest(windows.own)
    now = filled(last[:, None], level).clip(0)
    # The unit follows an episode part of the way, so that smoke at 50 times the usual level is still of order 1.
    unit = noise * (1 + UNKNOWN_LEVEL / (4 + count)) + 0.6 * level + 0.25 * levels[:, :1] + 0.15 * now

    typical, anchor = root(level, unit), root(now, unit)
    cycles = filled(root(ratio(_MEMORIES @ days, _MEMORIES @ seen), unit[:, None]), typical[:, None])
    roots = np.sqrt(days / unit[:, None])
    month = root(windows.own, unit)
    recent = month[:, -WEEK_H:]
    # Unlike the root of the mean, the mean of the roots is hardly moved by one episode.
    steady = np.einsum("bdh->bh", roots) / (np.einsum("bdh->bh", seen) + 1e-6)
    departures = (roots - steady[:, None]) * seen
    flat = departures.reshape(len(days), -1)
    fortnights = np.einsum("bfwh->bfh", flat.reshape(-1, 2, 2, WEEK_H))
    weekly = (fortnights[:, 0] + fortnights[:, 1]) / 4
    spread = dot(flat, flat)[:, None] + 1e-3
    memory = columns(*(dot(flat[:, lag:], flat[:, :-lag])[:, None] / spread for lag in (1, 3, 12, 24, 48)))
    steps = np.diff(recent)
    known_steps = zeroed(steps)
    slow = cycles[:, 0]
    summary = columns(
        anchor,
        typical,
        cycles[:, :, -1],
        4 * (recent[:, -7:-1] - anchor),
        present(recent[:, -3:]),
        2 * (means(recent[:, -48:], _HOUR_SPANS) - anchor),
        2 * (root(levels, unit) - typical),
        4 * np.sqrt(means(np.abs(steps), _STEP_SPANS)) - 1,
        3 * correlation(known_steps[:, 1:], known_steps[:, :-1]),  # below 0 for a noisy analyser
        np.fmax.reduce(recent[:, -DAY_H:], axis=1)[:, None] - typical,
        np.fmin.reduce(recent[:, -DAY_H:], axis=1)[:, None] - typical,
        4 * np.sqrt(spread / (count + 1)) - 1,
        4 * (mean(steady) - typical),
        2 * memory - 1,
        3 * correlation(fortnights[:, 0], fortnights[:, 1]),  # how well the weekly cycle repeats
        4 * (slow[:, [0, 1, 2, 3, 5, 8, 11, 17, 20, 21, 22]] - slow[:, -1:]),
        4 * (cycles[:, 1, :3] - cycles[:, 1, -1:]),
        2 * (root(mean(windows.usual), unit) - typical),
        present(windows.usual[:, :1]),
        np.log(unit / noise) - 2.5,
        np.log1p(age) / 2,
        1 - counts[:, 0] / DAY_H,
        1 - np.log1p(count) / np.log1p(DAYS * DAY_H),
    )
    missing = 1 - counts / (DAY_H * _DAY_SPANS.sum(axis=0))
    history = columns(3 * ratio(total(departures), day_counts), 3 * (steady - mean(steady)), missing)
    blocks = weigh(departures, BLOCKS / BLOCK_H).reshape(len(days), -1)
    return OwnPast(unit[:, 0], last, age, anchor, recent, cycles, month, blocks, weekly, summary, history)


def describe_pollutants(windows: Windows, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pollutant's last day against its own mean [batch, pollutants, 24], and a summary."""
    values = np.maximum(windows.pollutants, 0)
    levels = means(values, _OTHER_SPANS)
    day = levels[..., -1:] + _NOISES
    relative = np.sqrt((levels[..., :-1] + _NOISES) / day)
    # PM10 holds PM2.5, and NO2 is ozone in waiting, so these four also count in the target's own unit.
    alike = np.log((levels[:, :4, [0, -1]] + _NOISES[:4]) / unit[:, None, None]) / 2
    summary = columns(
        3 * (relative[..., 0] - 1), 5 * (relative[..., 1:] - relative[..., :1]), present(relative[..., 0]), alike
    )
    return 3 * (np.sqrt((values + _NOISES) / day) - 1), summary


def describe_neighbours(
    windows: Windows, own: OwnPast, wind: np.ndarray, slots: int, compass: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a row for each neighbour [batch, slots, features], their mean root [batch, NEAR_H], and a summary.

    `wind` [batch, 2] points to where the air comes from. Each neighbour is scaled to the station's level of two days.
    """
    batch = len(wind)
    rows = np.zeros((batch, slots, NEIGHBOUR_FEATURES), np.float32)
    if not windows.near.shape[1]:
        return rows, np.full((batch, NEAR_H), np.nan, np.float32), np.zeros((batch, NEAR_SUMMARY), np.float32)
    near = root(windows.near, own.unit[:, None, None])
    recent = own.recent[:, None, -NEAR_H:]
    paired = present(near + recent)
    factor = (dot(zeroed(recent), paired) + 1) / (dot(zeroed(near), paired) + 1)
    near *= factor[..., None]
    now = near[..., -1]
    heard = present(now)
    steps, own_steps = (zeroed(x[..., 2:] - x[..., :-2]) for x in (near, recent))
    alike = correlation(steps, own_steps)
    east, north, likeness, ahead = np.moveaxis(windows.links, -1, 0)
    km = np.hypot(east, north)
    east, north = east / (km + 5), north / (km + 5)
    parts = [
        heard,
        4 * (now - own.anchor),
        2 * np.log(factor),
        6 * (now - near[..., -2]),
        6 * (near[..., -2] - near[..., -3]),
        3 * (near[..., -3] - near[..., -6]),
        2 * alike,
        3 * (correlation(steps[..., :-1], own_steps[..., 1:]) - correlation(steps[..., 1:], own_steps[..., :-1])),
        2 * np.exp(-km / 15),
        east * wind[:, :1] + north * wind[:, 1:],
        np.sqrt(km) / 4,
        np.broadcast_to(own.anchor - 1, now.shape),
        2 * likeness,
        8 * ahead,
        compass * east,
        compass * north,
    ]
    rows[:, : near.shape[1]] = np.stack(parts, axis=-1) * heard[..., None]
    weights = (0.2 + alike.clip(0))[:, None] ** 2
    pooled = ratio(weights @ zeroed(near), weights @ present(near))[:, 0]
    summary = columns(
        heard.sum(axis=1) / slots,
        present(pooled[:, -1]),
        4 * (pooled[:, -1:] - own.anchor),
        4 * (pooled[:, [-2, -3, -4, -7]] - pooled[:, -1:]),
        4 * mean(pooled[:, -6:] - own.recent[:, -6:]),
        2 * alike.max(axis=1),
        2 * (np.fmin.reduce(now, axis=1) - pooled[:, -1]),
        2 * (np.fmax.reduce(now, axis=1) - pooled[:, -1]),
    )
    return rows, pooled, summary


def describe_chemistry(windows: Windows, own: OwnPast) -> tuple[np.ndarray, np.ndarray]:
    """Return what the providers' runs say about the target, as series [batch, 4, 24 + hours ahead] and a summary.

    The series are the runs' departure from the station's daily cycle, that smoothed, their cover and their skill.
    """
    batch, providers, hours = windows.target_runs.shape
    ahead = hours - MONTH_H
    if not providers:
        return np.zeros((batch, 4, DAY_H + ahead), np.float32), np.zeros((batch, RECORD + 3), np.float32)
    runs = root(windows.target_runs, own.unit[:, None, None])
    # A model's bias is mostly a factor. It is taken out first, and then what remains at each hour of the day.
    paired = present(runs[..., :MONTH_H] + own.month[:, None])
    runs *= ((dot(zeroed(own.month)[:, None], paired) + 1) / (dot(zeroed(runs[..., :MONTH_H]), paired) + 1))[..., None]
    joint = consensus(own.month[:, None], runs[:, :, None], _CHEMISTRY)
    shown = slice(MONTH_H - DAY_H, None)
    values, cover, skill = joint.values[:, 0, shown], joint.cover[:, 0, shown], joint.skill[:, shown]
    slope = 2.5 * skill * np.exp(-joint.record[..., -1].clip(0))  # less for a run that swings too much
    departure = zeroed(values - repeated(own.cycles[:, 0], DAY_H + ahead)) * cover * slope
    smoothed = weigh(departure, triangles(DAY_H + ahead, 8)) / 9
    errors = means((own.recent[:, -DAY_H:] - values[:, :DAY_H]) * cover[:, :DAY_H], _ERROR_SPANS)
    return np.stack([2 * departure, 2 * smoothed, cover, 2 * skill], axis=1), columns(joint.record, 2 * errors)
