"""This module builds the reply about one station: its observations, forecasts, runs, warnings and scores."""

from collections.abc import Sequence

import numpy as np
from bottle import abort

from aircast.core import skill
from aircast.core.records import NOWHERE
from aircast.core.times import hour_stamp, stamp
from aircast.core.variables import COLUMN
from aircast.daemon.web.excerpt import OWN, Excerpt
from aircast.daemon.web.replies import Hourly, Observations, PollutantDetail, RawRun, StationReply, WeatherDetail
from aircast.daemon.web.status import PollutantStatus
from aircast.daemon.web.view import View
from aircast.models.card import FIXED_LEADS
from aircast.models.inputs.history import DEPTH_H, History
from aircast.outlook.evidence import REASONS
from aircast.outlook.index import INDEX
from aircast.store.tables.scores import RECENT_DAYS

PAST_H = 72
AHEAD_H = 96
SHOWN_WEATHER = {
    "wind_speed": ("Wind speed", "m/s"),
    "precipitation": ("Precipitation", "mm"),
    "temperature": ("Temperature", "°C"),
    "boundary_layer_height": ("Mixing height", "m"),
    "shortwave_radiation": ("Sunshine", "W/m²"),
    "wind_direction": ("Wind direction", "degrees"),
}

Query = Sequence[tuple[str, str]]


def find(view: View, query: Query) -> tuple[str, int | None]:
    """Return the name and the id of the station that the query asks for. One that has sent nothing has no id."""
    roster = view.store.roster
    if [key for key, _ in query] not in (["name"], ["id"]):
        abort(400, "give the station as ?name=NAME, percent-encoded, or as ?id=NUMBER")
    key, name = query[0]
    if key == "id":
        name = {str(number): each for each, number in roster.ids.items()}.get(name, "")
    station = roster.ids.get(name)
    if name not in view.sites and (station is None or roster.status["guest"][station]):
        abort(404, "no such station")
    return name, station


def detail(view: View, query: Query) -> StationReply:
    name, station = find(view, query)
    site = view.sites.get(name, NOWHERE)
    reply = StationReply(
        **view.context(),
        station=name,
        area=site.area or None,
        latitude=site.latitude,
        longitude=site.longitude,
        indicative=site.indicative,
        newest_reading=None,
        retired=False,
        expires_at=stamp(view.now),
    )
    if station is None:
        return reply
    own = view.store.roster.status[station]
    excerpt = Excerpt.read(view, np.array([station]), view.origin)
    history = excerpt.history()
    measured = [each for each in view.pollutants if view.measuring(each)[station]]
    statuses = [PollutantStatus(view, each, with_peak=False, station=station) for each in measured]
    expiries = [int(each.forecasts["expires_at"][station]) for each in statuses if each.current[station]]
    reply.newest_reading = hour_stamp(int(own["newest_hour"])) if own["newest_hour"] else None
    reply.retired = bool(own["retired"])
    reply.expires_at = stamp(min(expiries, default=view.now))
    reply.index = view.message(INDEX, station)
    reply.pollutants = {each.pollutant: _pollutant(view, each, station, excerpt, history) for each in statuses}
    reply.providers = history.runs.providers()
    reply.weather = [
        WeatherDetail(variable, title, unit, _observed(history, variable), runs)
        for variable, (title, unit) in SHOWN_WEATHER.items()
        if (runs := _runs(history, variable))
    ]
    return reply


def _pollutant(
    view: View, status: PollutantStatus, station: int, excerpt: Excerpt, history: History
) -> PollutantDetail:
    pollutant, scores = status.pollutant, view.store.scores
    first = view.origin - PAST_H + 1
    shown = excerpt.readings[0].take(excerpt.readings[0].hour >= first)
    raw = np.full(PAST_H, np.nan)
    raw[shown.hour - first] = shown.values[:, COLUMN[pollutant]]
    usable = ~np.isnan(history.observed(pollutant, OWN, view.origin, PAST_H)[0])
    runs = _runs(history, pollutant)
    warning = view.message(pollutant, station)
    reason = next((each for each in REASONS[1:] if warning and each.key == warning.get("reason")), None)

    def figures(provider: str = "") -> dict[str, list[float | None]]:
        return {name: _plain(each) for name, each in skill.figures(scores.recent(pollutant, station, provider)).items()}

    by_provider = {provider: figures(provider) for provider in scores.providers(pollutant)}
    return PollutantDetail(
        **{name: column[station].item() for name, column in status.freshness.items()},
        suspect=bool(reason and reason.suspect),
        reason=reason.text if reason else None,
        observations=Observations(hour_stamp(first), *np.where([usable, ~usable], raw, np.nan).tolist()),
        model_run=max(runs, key=lambda each: each.issued_at or "", default=None),
        runs=runs,
        forecast=view.forecast(pollutant, station),
        warning=warning,
        skill={"days": RECENT_DAYS, "lead_h": list(FIXED_LEADS), **figures()},
        run_skill={
            provider: {name: own[f"run_{name}"] for name in ("hours", "rmse", "skill")}
            for provider, own in by_provider.items()
            if any(own["run_hours"])
        },
    )


def _observed(history: History, variable: str) -> Hourly:
    values = np.full(PAST_H, np.nan)
    hours = min(PAST_H, DEPTH_H[variable])
    values[-hours:] = history.observed(variable, OWN, history.first, hours)[0]
    return Hourly(hour_stamp(history.first - PAST_H + 1), _plain(values))


def _runs(history: History, variable: str) -> list[RawRun]:
    """Return the series of each provider that has the variable."""
    origin = history.first
    series = history.runs.by_provider([variable], OWN, origin, PAST_H, AHEAD_H)[0, :, 0]
    providers = history.runs.providers([variable])
    issued = history.runs.issued(providers, [variable], OWN, origin)[0].tolist()
    return [
        RawRun(hour_stamp(origin - PAST_H + 1), _plain(values), provider, stamp(at) if at else None)
        for provider, values, at in zip(providers, series, issued, strict=True)
        if not np.isnan(values).all()
    ]


def _plain(numbers: np.ndarray) -> list[float | None]:
    """Round away the digits that single precision leaves. NaN is written as null."""
    return numbers.astype(float).round(3).tolist()
