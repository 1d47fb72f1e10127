"""This module says what moves tomorrow's figure, by forecasting again without each kind of input.

It works on its own copy of the few stations that one forecast reads, so the main loop's memory is never touched.
"""

from collections.abc import Collection, Iterator, Mapping
from itertools import compress, islice

import numpy as np
from bottle import HTTPError

from aircast.core.pollutants import POLLUTANTS
from aircast.core.records import NOWHERE, Readings, Run, Site
from aircast.core.variables import COLUMN, WEATHER
from aircast.daemon.web.excerpt import OWN, Excerpt
from aircast.daemon.web.replies import Cause, InputKind, WhyReply
from aircast.daemon.web.station import Query, find
from aircast.daemon.web.view import View
from aircast.models.bundle import Bundle
from aircast.models.calibration import VALUE, state_columns
from aircast.models.forecaster import Forecaster
from aircast.models.inputs.history import NOBODY
from aircast.models.inputs.neighbours import CANDIDATES, offsets_km
from aircast.models.inputs.similar import MOST_STATIONS
from aircast.models.runtimes.cpu import OnnxRuntime
from aircast.store.tables import promotions

RECENT_H = 24  # of readings that are left out, and of the figure where there are no rules


def explain(view: View, query: Query) -> WhyReply:
    """Explain the current forecast of the station and the pollutant that the query names."""
    pollutant = dict(query).get("pollutant", "")
    name, station = find(view, [pair for pair in query if pair[0] != "pollutant"])
    bundle = next((each for each in view.setup.bundles if each.target == pollutant), None)
    if bundle is None or station is None:
        raise HTTPError(404, "no such forecast")
    current = view.store.forecasts.current(pollutant, (), station)[station]
    if current["expires_at"] < view.now:
        raise HTTPError(404, "no current forecast")
    origin = int(current["origin"])
    forecaster, excerpt = _prepare(view, promotions.serving(view.store.db, bundle), name, origin)
    policy = view.policy if view.policy and pollutant in view.policy.pollutants else None
    statistic = policy and policy.rules.statistics[pollutant][0]
    tomorrow = policy.calendar.today(view.origin) + 1 if policy else 0

    def figure(inputs: Excerpt) -> float:
        values = forecaster.forecast(inputs.history(), OWN, origin).values[:, VALUE]
        if not (policy and statistic):
            return float(values[0, :RECENT_H].mean())
        # In the evening, tomorrow's first running means begin with observed hours. They are the same in every case.
        series = np.concatenate([observed, values], axis=1)
        return statistic.by_day(series, origin - RECENT_H + 1, policy.calendar, range(tomorrow, tomorrow + 1)).item()

    observed = excerpt.history().observed(pollutant, OWN, origin, RECENT_H)
    whole = figure(excerpt)
    return WhyReply(
        station=name,
        pollutant=pollutant,
        date=policy.calendar.date(tomorrow).isoformat() if policy else None,
        statistic=statistic.name if statistic else "mean",
        causes=[
            Cause(kind, provider, round(whole - figure(rest), 1))
            for kind, provider, rest in _omissions(excerpt, pollutant)
        ],
    )


def _prepare(view: View, bundle: Bundle, name: str, origin: int) -> tuple[Forecaster, Excerpt]:
    """Make a forecaster with the station's calibration, and copy what its forecast reads. The station comes first."""
    store = view.store
    listed, named = view.setup.sites, bundle.card.inputs.named
    sites = _surroundings(listed, name) | {each: listed[each] for each in named & listed.keys()}
    forecaster = Forecaster(bundle, OnnxRuntime(bundle), sites)
    own = store.roster.ids[name]
    if saved := store.calibration.load(bundle.name, state_columns(forecaster.leads)):
        forecaster.calibration.state = saved[1][own : own + 1]
    measuring = compress(store.roster.names, store.roster.status["first_hour"][:, COLUMN[bundle.target]] <= origin)
    unplaced = (each for each in measuring if each not in named and not listed.get(each, NOWHERE).located)
    around = sites if listed.get(name, NOWHERE).located else islice(unplaced, MOST_STATIONS + 1)
    others = {store.roster.ids.get(each, own) for each in (*around, *named)} - {own}
    candidates = np.array([own, *sorted(others)])
    outline = Excerpt.read(view, candidates, origin, hours=0).history()
    read, pool = forecaster.reads(outline, origin)[0][0], forecaster.unplaced(outline)
    read = np.union1d(read[read != NOBODY], pool if 0 in pool else pool[:0])
    return forecaster, Excerpt.read(view, candidates[read], origin)


def _surroundings(sites: Mapping[str, Site], name: str) -> dict[str, Site]:
    """Keep the nearest sites of each class, since ranking the neighbours of a whole large network takes long.

    For a station without coordinates, keep the others that have none.
    """
    if not sites.get(name, NOWHERE).located:
        return {each: site for each, site in sites.items() if not site.located}
    names = list(sites)
    degrees = np.array([(site.latitude, site.longitude) for site in sites.values()])
    order = np.argsort(np.linalg.norm(offsets_km(degrees[names.index(name)], degrees), axis=1))
    indicative = np.array([site.indicative for site in sites.values()])[order]
    kept = np.concatenate([order[indicative][: 2 * CANDIDATES], order[~indicative][: 2 * CANDIDATES]])
    return {each: sites[each] for each in (name, *(names[at] for at in kept))}


def _omissions(excerpt: Excerpt, pollutant: str) -> Iterator[tuple[InputKind, str | None, Excerpt]]:
    """Yield each kind of input that there is, with its provider, and the excerpt without it."""
    ahead = [run for run in excerpt.runs if run.end > excerpt.origin + 1]
    if any(run.values.keys() & WEATHER for run in ahead):
        yield "weather", None, excerpt._replace(runs=_without(excerpt.runs, WEATHER))
    for provider in sorted({run.provider for run in ahead if pollutant in run.values}):
        yield "run", provider, excerpt._replace(runs=_without(excerpt.runs, POLLUTANTS, provider))
    yield "readings", None, excerpt._replace(readings=[_older(each, excerpt.origin) for each in excerpt.readings])


def _without(runs: list[Run], variables: Collection[str], provider: str | None = None) -> list[Run]:
    """Take these variables out of one provider's runs, or out of all."""

    def rest(run: Run) -> Run:
        return run._replace(values={name: each for name, each in run.values.items() if name not in variables})

    return [run for run in (rest(run) if provider in (None, run.provider) else run for run in runs) if run.values]


def _older(readings: Readings, origin: int) -> Readings:
    return readings.take(readings.hour <= origin - RECENT_H)
