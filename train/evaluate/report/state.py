"""This module reads a state folder's forecasts and warnings for a report."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from aircast.core.times import hour_stamp
from aircast.models.card import FIXED_LEADS
from aircast.models.inputs.history import KEPT_H
from aircast.outlook.regulations import DAYS, Policy
from aircast.outlook.warnings import WarningRules
from aircast.store import Store
from aircast.train.evaluate.backtest import Backtest
from aircast.train.evaluate.outlook import Replay
from aircast.train.evaluate.report.assessment import Assessment, Request, assess
from aircast.train.evaluate.report.comparison import COLUMNS, LONGEST_LEAD_H, Comparison, history_for


def assess_state(store: Store, pollutant: str, request: Request) -> Assessment | None:
    """Score the hours that the daemon has scored too, so that the figures are those of its page."""
    last = min(request.last, store.scores.through)
    origins = [at for at, each in store.forecasts.origins(request.first - FIXED_LEADS[-1], last) if each == pollutant]
    if not origins:
        return None
    first, last = origins[0], min(last, origins[-1] + LONGEST_LEAD_H)
    readings = store.observations.between(first - 48 - KEPT_H[pollutant], last + 1)
    runs = store.runs.all(last=last + 2, reaching=first)  # the history's last origin may use one issued as it ends
    history = history_for(pollutant, store.roster.names, readings, runs, first, last + 1)
    comparison = Comparison(pollutant, history, request.first, last)
    comparison.models = set(store.forecasts.models(pollutant, first, last))
    _add_records(comparison, store, origins)
    comparison.notes.append("Hourly scores are those of the fixed leads, which a state folder keeps for good.")

    for provider, count in comparison.providers.items():
        comparison.notes.append(
            f"{count:,} of {comparison.count:,} {pollutant} forecasts used the provider {provider!r}."
        )

    published, served = None, store.outlook.policy()
    if (
        served
        and pollutant in served.pollutants
        and request.policy in (None, served)
        and request.zone in (None, served.zone)
    ):
        request = request._replace(zone=served.zone, policy=served)
        published = _published(store, served, pollutant, first, origins[-1])
    if published and published.origins[0] > first:
        since = hour_stamp(published.origins[0])
        comparison.notes.append(
            f"Daily figures and warnings were published under the present settings only from {since}."
        )
    if request.policy and not published:
        comparison.notes.append(
            "The daemon published nothing under these rules, so daily figures and warnings are made anew."
        )
    return assess(comparison, _series(store, pollutant, origins), request, published)


def _add_records(comparison: Comparison, store: Store, origins: list[int]) -> None:
    """The fixed leads, with the baselines as the daemon knew them."""
    batches = (batch for origin in origins for batch in store.forecasts.final(comparison.pollutant, origin))
    for (_, leads), group in groupby(batches, lambda batch: (batch.origin // 24, batch.leads)):
        day = list(group)
        at = np.concatenate([np.full(len(batch.heads), batch.origin) for batch in day])
        stations = np.concatenate([batch.heads["station"] for batch in day])
        record = np.concatenate([batch.record[..., : len(COLUMNS)] for batch in day])
        for runs in filter(None, (batch.runs for batch in day)):
            comparison.providers.update(
                dict(zip(runs.providers, (runs.issued_at > 0).sum(axis=0).tolist(), strict=True))
            )
        own_runs = [dict(batch.runs.by_provider() if batch.runs else ()) for batch in day]
        gaps = [np.full(batch.record.shape[:2], np.nan, np.float32) for batch in day]
        raw = {
            provider: np.concatenate([own.get(provider, gap) for own, gap in zip(own_runs, gaps, strict=True)])
            for provider in sorted(set().union(*own_runs))
        }
        comparison.add(at, stations, np.array(leads), list(np.moveaxis(record, 2, 0)), raw)


def _series(store: Store, pollutant: str, origins: list[int]) -> Iterator[Backtest]:
    """Every lead, for the origins that still have them. A bundle with a shorter horizon leaves NaN."""
    for origin in origins:
        batches = store.forecasts.final(pollutant, origin, series=True)
        if kept := [(batch.heads["station"], batch.values) for batch in batches if batch.values is not None]:
            horizon = max(series.shape[2] for _, series in kept)
            values = [
                np.pad(series, ((0, 0), (0, 0), (0, horizon - series.shape[2])), constant_values=np.nan)
                for _, series in kept
            ]
            stations = np.concatenate([each for each, _ in kept])
            yield Backtest(np.full(len(stations), origin), stations, np.concatenate(values))


def _published(store: Store, policy: Policy, pollutant: str, first: int, last: int) -> Replay | None:
    """The daily figures under this policy, each with the warning that stood beside it."""
    watch = WarningRules(policy, pollutant)
    notices = store.outlook.warning_history("stations", pollutant, first - 24 * DAYS, last)
    waiting = deque(each.rows for each in notices if each.policy == policy)
    in_force, parts = watch.blank(len(store.roster.names)), []
    for daily in store.outlook.history(pollutant, first, last):
        origin = int(daily.origins[0])
        while waiting and waiting[0]["origin"][0] <= origin:
            rows = waiting.popleft()
            in_force[rows["subject"]] = rows
        if daily.policy == policy:
            parts.append((daily.rows, daily.origins, watch.carry(in_force[daily.stations], origin)))
    return Replay(policy, pollutant, *map(np.concatenate, zip(*parts, strict=True))) if parts else None
