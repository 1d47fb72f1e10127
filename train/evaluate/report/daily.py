"""This module makes the tables that come from daily figures: FAIRMODE's indicator, exceedances and warnings."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from aircast.core.scores import ratio
from aircast.outlook.regulations import DAYS, Calendar
from aircast.outlook.regulations.statistics import MARGIN_H
from aircast.train.evaluate import outlook
from aircast.train.evaluate.backtest import Backtest
from aircast.train.evaluate.report import fairmode
from aircast.train.evaluate.report.comparison import Comparison

PROBABILITY_BINS = 10


class LastForecasts:
    """This keeps FAIRMODE's statistic for the next DAYS days, from each station's last forecast of each day.

    Its persistence knows the whole of that day, so only a forecast from the day's end is a fair rival.
    """

    def __init__(self, comparison: Comparison, calendar: Calendar) -> None:
        self._comparison, self._calendar = comparison, calendar
        self._statistic = fairmode.STATISTICS[comparison.pollutant]
        history = comparison.history
        self._days = range(calendar.day(history.first), calendar.day(history.last) + 1 + DAYS)
        self._starts = np.array([calendar.start(day) for day in self._days])
        self._origins = np.zeros((len(history.names), len(self._days) - DAYS), int)  # [stations, days of issue]
        self._figures = np.full((*self._origins.shape, DAYS), np.nan)

    def add_series(self, forecasts: Backtest) -> None:
        """From the hourly values, after the hours observed so far."""
        last = self._latest(forecasts.origins, forecasts.stations)
        for origin in np.unique(forecasts.origins[last]).tolist():
            rows, day = np.flatnonzero(last & (forecasts.origins == origin)), self._calendar.day(origin)
            stations = forecasts.stations[rows]
            observed = self._comparison.history.observed(self._comparison.pollutant, stations, origin, MARGIN_H)
            series, days = np.hstack([observed, forecasts.values[rows, 0]]), range(day + 1, day + 1 + DAYS)
            figures = self._statistic.by_day(series, origin + 1 - MARGIN_H, self._calendar, days)
            self._figures[stations, day - self._days.start] = figures

    def add_published(self, replay: outlook.Replay) -> bool:
        """From the daily figures instead. False if their rules define the statistic otherwise."""
        ours = self._statistic
        windows = [
            (each.window_h, each.first, each.windows) for each in replay.policy.rules.statistics[replay.pollutant]
        ]
        if (wanted := (ours.window_h, ours.first, ours.windows)) not in windows:
            return False
        last = self._latest(replay.origins, replay.rows["station"])
        origins, rows = replay.origins[last], replay.rows[last]
        figures = replay.take(last).figures[:, windows.index(wanted), 0]
        later = np.pad(figures[:, 1:], ((0, 0), (0, 1)), constant_values=np.nan)
        at_midnight = np.isin(origins + 1, self._starts)  # the forecast's today is already the next day
        self._figures[rows["station"], self._day(origins)] = np.where(at_midnight[:, None], figures, later)
        return True

    def stations(self) -> pd.DataFrame:
        """`day` is FAIRMODE's: 0 is the first whole day of the forecast."""
        comparison, issued = self._comparison, self._origins.shape[1]
        observed = self._statistic.by_day(comparison.truth, comparison.history.first, self._calendar, self._days)
        tables = []
        for day in range(DAYS):
            series = observed[:, day + 1 :][:, :issued], self._figures[..., day], observed[:, :issued]
            table = {
                "day": day,
                "station": comparison.history.names,
                **fairmode.indicators(comparison.pollutant, *series),
            }
            tables.append(pd.DataFrame(table).query("days > 0").sort_values("station"))
        return pd.concat(tables)

    def _day(self, origins: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._starts, origins, "right") - 1

    def _latest(self, origins: np.ndarray, stations: np.ndarray) -> np.ndarray:
        """bool [forecasts]: whether each is its day's last so far."""
        at = stations, self._day(origins)
        np.maximum.at(self._origins, at, origins)
        return self._origins[at] == origins


def fairmode_network(stations: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for day, each in stations.groupby("day"):
        counted = each.mqi[each.coverage >= fairmode.COVERAGE].to_numpy()
        row = {"day": day, "days": each.days.max(), "stations": len(counted), "left_out": len(each) - len(counted)}
        rows.append(row | {"stations_within_1": np.count_nonzero(counted <= 1), "mqi90": fairmode.mqi90(counted)})
    return pd.DataFrame(rows)


def bulletins(replay: outlook.Replay, comparison: Comparison) -> tuple[outlook.Replay, outlook.Outcomes]:
    """Keep the forecast of each station and day that was issued nearest to WARNING_HOUR, and find its outcomes."""
    calendar = replay.policy.calendar
    origins, back = np.unique(replay.origins, return_inverse=True)
    today = np.array([calendar.today(origin) for origin in origins.tolist()])
    distance = np.abs(origins + 1 - [calendar.start(day) + outlook.WARNING_HOUR for day in today.tolist()])
    order = np.argsort(distance[back], kind="stable")
    keys = today[back] << 32 | replay.rows["station"]
    kept = np.sort(order[np.unique(keys[order], return_index=True)[1]])
    replay = replay.take(kept)
    truth = outlook.outcomes(replay, comparison.history)
    too_early = replay.today[:, None, None] + np.arange(DAYS) < calendar.day(comparison.first + 12)
    return replay, truth._replace(observed=np.where(too_early, np.nan, truth.observed))


def outlook_tables(replay: outlook.Replay, truth: outlook.Outcomes, warnings: bool) -> dict[str, pd.DataFrame]:
    figures, scores = pd.DataFrame(outlook.figure_scores(replay, truth)), list(outlook.threshold_scores(replay, truth))
    names = {"cover %": "cover", "RMSE": "rmse", "persistence": "persistence_rmse", "raw run": "run_rmse"}
    names["scored on"] = "scored_on"
    figures = figures.rename(columns=names).assign(cover=figures["cover %"] / 100)
    names = {"Brier": "brier", "climatology": "climatology_brier", "persistence": "persistence_brier"}
    methods = {"warnings": "warnings", "by persistence": "persistence"}
    methods |= {"warnings on its days": "warnings, on the days of raw run", "by the raw run": "raw run"}
    counts = [
        {"threshold": row["threshold"], "day": row["day"], "method": method, **_contingency(cell)}
        for row in (scores if warnings else [])
        for key, method in methods.items()
        if isinstance(cell := row[key], outlook.Counts) and any(cell)
        if key != "warnings on its days" or cell != row["warnings"]
    ]
    exceedances, reliability = zip(*_by_threshold(replay, truth), strict=True)
    return {
        "daily-figures": figures.dropna(subset="rmse").query("day != 'today'"),
        "brier": pd.DataFrame(scores).rename(columns=names)[["threshold", "day", *names.values()]].dropna(),
        "categories": categories([(replay, truth)]),
        "warnings": pd.DataFrame(counts),
        "exceedances": pd.concat(exceedances),
        "probabilities": pd.concat(reliability),
    }


def categories(pollutants: Sequence[tuple[outlook.Replay, outlook.Outcomes]]) -> pd.DataFrame:
    """Score the index's category from these pollutants, as shares of station-days."""
    names = {"right %": "right", "by persistence %": "persistence_right", "too low %": "too_low"}
    names["too low by persistence %"] = "persistence_too_low"
    return pd.DataFrame(
        {"day": row["day"], "days": row["cases"]} | {name: np.divide(row[key], 100) for key, name in names.items()}
        for row in outlook.category_scores(pollutants)
        if row["cases"] and row["day"] != "today"
    )


def _by_threshold(replay: outlook.Replay, truth: outlook.Outcomes) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """For each threshold and the next two days: whether the figure itself passed it, and the probability's bins."""
    policy, pollutant = replay.policy, replay.pollutant
    published, chances = replay.figures[:, :, 0], replay.probabilities
    judged = policy.threshold_statistics(pollutant)
    for at, threshold in enumerate(policy.thresholds(pollutant)):
        for day in (1, 2):
            label = f"{threshold.name} ({threshold.statistic} > {threshold.limit:g})"
            keys = {"threshold": label, "day": outlook.DAY_NAMES[day]}
            observed, persistence, run, value = (each[:, judged[at], day] for each in (*truth, published))
            scored, happened = ~np.isnan(observed + persistence + value), threshold.passed(observed)
            with_run = scored & ~np.isnan(run)
            methods = {"forecast": (value, scored), "persistence": (persistence, scored)}
            if (with_run != scored).any():
                methods["forecast, on the days of raw run"] = value, with_run
            methods["raw run"] = run, with_run
            counts = [
                keys
                | {"method": name, **_contingency(outlook.Counts.of(threshold.passed(predicted[days]), happened[days]))}
                for name, (predicted, days) in methods.items()
                if days.any()
            ]
            cases = pd.DataFrame({"probability": chances[:, at, day], "frequency": happened})[scored].dropna()
            bins = cases.groupby(
                (cases.probability * PROBABILITY_BINS + 1e-6).astype(int).clip(upper=PROBABILITY_BINS - 1)
            )
            yield pd.DataFrame(counts), bins.mean().assign(days=bins.size(), **keys)[[*keys, "days", *cases.columns]]


def _contingency(counts: outlook.Counts) -> dict[str, float]:
    hits, misses, false_alarms, _ = counts
    return counts._asdict() | {
        "pod": float(ratio(hits, hits + misses)),
        "far": float(ratio(false_alarms, hits + false_alarms)),
        "csi": float(ratio(hits, hits + misses + false_alarms)),
    }
