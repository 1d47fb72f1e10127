"""This module builds the API's replies about the whole network. They are laid out in columns, for speed."""

from collections.abc import Iterable, Sequence

import numpy as np

from aircast.core.records import NOWHERE
from aircast.core.times import hour_stamp
from aircast.daemon.web.replies import NetworkReply, PlaceColumns, PollutantColumns, WarningsReply
from aircast.daemon.web.status import PollutantStatus
from aircast.daemon.web.view import View
from aircast.outlook.warnings import STATES


def network(view: View) -> NetworkReply:
    statuses = [PollutantStatus(view, pollutant) for pollutant in view.pollutants]
    listed = listed_stations(view, statuses)
    return NetworkReply(
        **view.context(),
        stations=station_columns(view, listed),
        pollutants={each.pollutant: _columns(view, each, listed) for each in statuses},
        areas=view.warnings("areas"),
    )


def warnings(view: View) -> WarningsReply:
    return WarningsReply(**view.context(), stations=view.warnings("stations"), areas=view.warnings("areas"))


def listed_stations(view: View, statuses: Iterable[PollutantStatus]) -> np.ndarray:
    """Return the ids of the stations that are configured, have reported lately or have a forecast."""
    roster = view.store.roster
    placed = roster.recent(view.origin, view.settings.idle_station_days)
    placed |= np.array([name in view.sites for name in roster.names], bool)
    placed |= np.any([each.forecasts["origin"] for each in statuses], axis=0)
    return np.flatnonzero(placed & roster.served())


def station_columns(view: View, listed: np.ndarray) -> PlaceColumns:
    """Describe these stations, and after them the configured ones that have never sent anything."""
    roster = view.store.roster
    unheard = [name for name in view.sites if name not in roster.ids]
    names = [*map(roster.names.__getitem__, listed.tolist()), *unheard]
    sites = [view.sites.get(name, NOWHERE) for name in names]
    return PlaceColumns(
        station=names,
        id=listed.tolist() + [None] * len(unheard),
        area=[site.area or None for site in sites],
        latitude=[site.latitude for site in sites],  # NaN is written as null
        longitude=[site.longitude for site in sites],
        newest_reading=_stamps(roster.status["newest_hour"][listed]) + [None] * len(unheard),
    )


def or_null(numbers: np.ndarray) -> np.ndarray:
    """Put None in the place of each -1."""
    return np.where(numbers < 0, np.array(None), numbers)


def _columns(view: View, status: PollutantStatus, listed: np.ndarray) -> PollutantColumns:
    """Describe those of the `listed` stations that measure the pollutant."""
    rows = np.flatnonzero(status.measured[listed])
    columns = status.freshness | {"peak_24h": status.peak}
    if view.policy and status.warnings:
        notices = status.warnings.notices
        highest = status.warnings.threshold.max(axis=1)
        names = [each.name for each in view.policy.thresholds(status.pollutant)]
        percent = (notices["percent"] * (np.arange(len(names)) == highest[:, None])[..., None]).max(axis=1, initial=0)
        sub_index, _ = status.days
        columns |= {
            "sub_index": or_null(sub_index),
            "category": or_null(view.policy.rules.index.category(sub_index)),
            "warning": _labels(STATES, notices["state"]),
            "threshold": _labels(names, highest),
            "probability": np.where(highest < 0, np.nan, percent.max(axis=1) / 100),
            "likeliest_day": or_null(np.where(highest < 0, -1, percent.argmax(axis=1))),
        }
    return PollutantColumns(
        row=rows.tolist(),
        newest_observation=_stamps(status.forecasts["newest_observation"][listed[rows]]),
        **{name: column[listed[rows]].T.tolist() for name, column in columns.items()},
    )


def _labels(texts: Sequence[str | None], codes: np.ndarray) -> np.ndarray:
    """Look up each code's text; -1 gives None."""
    return np.array([*texts, None], object)[codes]


def _stamps(hours: np.ndarray) -> list[str | None]:
    distinct, codes = np.unique(hours, return_inverse=True)
    return _labels([hour_stamp(hour) if hour > 0 else None for hour in distinct.tolist()], codes).tolist()
