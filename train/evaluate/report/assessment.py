"""This module makes one pollutant's tables, from a backtest's series or from what a daemon kept."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from aircast.core.errors import InputError
from aircast.core.times import hour_stamp
from aircast.models.inputs.history import NEVER
from aircast.outlook.regulations import Calendar, Policy
from aircast.train.archive import Archive, span_of
from aircast.train.evaluate import outlook
from aircast.train.evaluate.backtest import Backtest
from aircast.train.evaluate.report import daily, fairmode, hourly
from aircast.train.evaluate.report.comparison import LONGEST_LEAD_H, Comparison, history_for
from aircast.train.evaluate.report.reading import ForecastFile

SHOWN_LEAD_H = 24
SHOWN_STATIONS = 6
FEWEST_TIMES_OF_DAY = 8  # of the origins, below which the daily cycle distorts the scores


class Request(NamedTuple):
    """This is what the user asked a report to cover."""

    first: int = 0  # of the observed hours
    last: int = NEVER
    zone: str | None = None
    policy: Policy | None = None
    stations: tuple[str, ...] = ()  # whose time series are shown


@dataclass
class Assessment:
    """This is all that a report shows of one pollutant."""

    pollutant: str
    hours: tuple[int, int]  # the first and the last that could be scored
    forecasts: int
    models: list[str]
    lead: int  # of the time series, the daily cycle and the page's table of stations
    zone: str
    policy: Policy | None
    tables: dict[str, pd.DataFrame]  # one is absent or empty if it cannot be computed
    notes: list[str]
    cautions: list[str]
    daily: tuple[outlook.Replay, outlook.Outcomes] | None  # one forecast for each station and day


def assess_table(table: ForecastFile, pollutant: str, archive: Archive, request: Request) -> Assessment | None:
    readings = archive.readings
    hours = readings.hour[(readings.hour >= request.first - LONGEST_LEAD_H) & (readings.hour <= request.last)]
    if not len(hours):
        return None
    oldest, newest = span_of(hours)
    if request.first > newest:
        return None
    chunks = (readings.take(slice(at, at + 100_000)) for at in range(0, len(readings), 100_000))
    history = history_for(pollutant, readings.names, chunks, archive.runs, oldest, newest)
    comparison = Comparison(pollutant, history, request.first, newest)
    for provider in sorted({run.provider for run in archive.runs}.difference(history.runs.providers())):
        comparison.notes.append(
            f"The provider {provider!r} has no {pollutant} for these hours, so it is no baseline. The forecasts may "
            "still have used its weather: `aircast backtest` says what it used."
        )

    def scored() -> Iterator[Backtest]:
        for forecasts in table.read(pollutant, history.names, oldest, newest):
            comparison.add_series(forecasts)
            yield forecasts
        comparison.models = table.models
        if not table.models:
            comparison.cautions.append("The table does not name its model, which may have learnt from these hours.")
        if table.last_learnt >= max(request.first, 1):
            comparison.cautions.append(
                "This is no fair test. The model learnt from hours that it is scored on here, so it looks better than "
                f"it is. Backtest from after {hour_stamp(table.last_learnt)}."
            )
        if strangers := sorted(table.strangers):
            comparison.notes.append(
                f"Stations left out for want of observations: {len(strangers)}, such as {strangers[0]!r}."
            )

    return assess(comparison, _one_ahead(scored()), request)


def _one_ahead(chunks: Iterator[Backtest]) -> Iterator[Backtest]:
    """A second core reads and scores the next chunk while this one's daily figures are made."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, chunks, None)
        while chunk := coming.result():
            coming = pool.submit(next, chunks, None)
            yield chunk


def assess(
    comparison: Comparison, series: Iterable[Backtest], request: Request, published: outlook.Replay | None = None
) -> Assessment | None:
    """None if no forecast hour was observed.

    Daily figures are those `published`, or else are made from `series`, whole origins in rising order. `comparison`
    need only be complete once `series` has been read.
    """
    calendar = Calendar(request.zone or "UTC")
    policy = request.policy if request.policy and comparison.pollutant in request.policy.pollutants else None
    notes = comparison.notes
    last = daily.LastForecasts(comparison, calendar) if comparison.pollutant in fairmode.PARAMETERS else None
    counts: list[int] = []  # by chunk, of the forecasts that have every lead

    def followed() -> Iterator[Backtest]:
        counts.append(0)
        for forecasts in series:
            if last:
                last.add_series(forecasts)
            whole = ~np.isnan(forecasts.values[:, 0]).any(axis=1)
            counts.append(int(whole.sum()))
            if whole.any():
                yield forecasts if whole.all() else forecasts.take(whole)

    replay = published or (policy and outlook.replay(policy, comparison.pollutant, comparison.history, followed()))
    needs_series = last and replay and not last.add_published(replay)
    if not replay or (published and needs_series):
        deque(followed(), maxlen=0)
    if not comparison.fixed_leads:
        return None
    if counts and sum(counts) < comparison.count and (last or policy):
        whose = "FAIRMODE's indicator covers" if published else "FAIRMODE's indicator and the daily figures cover"
        whose = whose if last else "the daily figures cover"
        notes.append(f"Only {sum(counts):,} of these forecasts still have every lead, and {whose} only those.")

    lead = max((each for each in comparison.fixed_leads if each <= SHOWN_LEAD_H), default=comparison.fixed_leads[0])
    tables = _hourly_tables(comparison, lead, calendar, request.stations)
    _note_doubts(comparison, tables["leads"])
    origins = comparison.origins
    if not request.zone:
        notes.append("No zone was given, so daily figures are of UTC days. --day-zone sets the local day.")
    if last:
        tables["fairmode-stations"] = last.stations()
        tables["fairmode"] = daily.fairmode_network(tables["fairmode-stations"])
    bulletins = None
    if replay and len(replay.origins):
        bulletins = daily.bulletins(replay, comparison)
        hourly_origins = bool(published) or (len(origins) > 1 and np.median(np.diff(origins)) == 1)
        tables |= daily.outlook_tables(*bulletins, warnings=hourly_origins)
        if not hourly_origins:
            notes.append(
                "These origins are not hourly, so warnings cannot be replayed, and daily intervals and probabilities "
                "had fewer forecasts to learn from than a daemon's. A backtest without --every gives both."
            )
    hours = max(comparison.first, origins[0] + 1), min(comparison.last, origins[-1] + comparison.fixed_leads[-1])
    about = comparison.pollutant, hours, comparison.count, sorted(comparison.models), lead, calendar.zone, policy
    return Assessment(*about, tables, notes, comparison.cautions, bulletins)


def _note_doubts(comparison: Comparison, leads: pd.DataFrame) -> None:
    nearest = leads.iloc[0]
    if nearest.persistence_skill < -1:
        comparison.notes.append(
            f"At {nearest.lead_h:.0f} h the error is over twice that of persistence. "
            "Check that the forecasts and the observations are of the same pollutant, unit and clock."
        )
    origins = comparison.origins
    if len(times := np.unique(origins % 24)) < min(FEWEST_TIMES_OF_DAY, len(origins)):
        comparison.cautions.append(
            f"Every forecast was made from {', '.join(f'{hour:02}:00' for hour in times)} UTC, so each lead is scored "
            "only at certain times of day, and its error is not the usual one. Backtest without --every, or with 7."
        )


def _hourly_tables(
    comparison: Comparison, shown: int, calendar: Calendar, chosen: Sequence[str]
) -> dict[str, pd.DataFrame]:
    names = comparison.history.names
    parts = {"leads": [hourly.by_lead(comparison)], "baselines": [hourly.baselines(comparison)]}
    for lead in comparison.fixed_leads:
        pairs = comparison.pairs(lead)
        found = {
            "stations": hourly.by_station(pairs, names),
            "papers": hourly.papers(pairs),
            "intervals": hourly.intervals(pairs),
        }
        if lead in (comparison.fixed_leads[0], shown):
            found["scatter"] = hourly.scatter(pairs)
        if lead == shown:
            found["daily-cycle"] = hourly.daily_cycle(pairs, calendar)
            ranked = found["stations"].sort_values("rmse").station.tolist()
            if unknown := [name for name in chosen if name not in names]:
                raise InputError(f"--station: no station is named {unknown[0]!r}")
            spread = np.unique(np.linspace(0, len(ranked) - 1, SHOWN_STATIONS).round().astype(int))
            picked = [name for name in dict.fromkeys(chosen) if name in ranked] or [ranked[at] for at in spread]
            found["time-series"] = pd.concat(hourly.episode(comparison, pairs, name) for name in picked)
        for name, table in found.items():
            table.insert(0, "lead_h", lead)
            parts.setdefault(name, []).append(table)
    return {name: pd.concat(tables) for name, tables in parts.items()}
