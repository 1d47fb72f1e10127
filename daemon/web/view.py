"""This module reads the store for one request, as of the daemon's own "now"."""

import time
from dataclasses import replace
from datetime import timezone
from typing import Any

import msgspec
import numpy as np

from aircast.core.pollutants import POLLUTANTS
from aircast.core.times import HOUR_S, stamp
from aircast.core.variables import COLUMN, UNITS
from aircast.daemon.issue.payloads import forecast_payloads
from aircast.daemon.replay import ReplayClock
from aircast.daemon.setup import Setup
from aircast.daemon.web.replies import Attribution, NamedLimit, RulesInForce
from aircast.io.providers import credits
from aircast.models.inputs.history import NEVER
from aircast.outlook.index import INDEX, IndexRules
from aircast.outlook.last_word import amend
from aircast.outlook.messages import notice_bodies
from aircast.outlook.regulations import DAYS, Calendar, Policy
from aircast.outlook.warnings import UNKNOWN, Kind, Notices
from aircast.store import Store
from aircast.store.tables.outlook import channel


class View:
    """A view holds one snapshot of the store, and knows what in it has expired."""

    def __init__(self, store: Store, setup: Setup, problems: list[str]) -> None:
        self.store = store
        self.setup = setup
        self.settings = settings = setup.settings
        self.sites = setup.served
        self.pollutants = [each for each in POLLUTANTS if each in setup.pollutants]
        self._problems = problems
        self.policy = store.outlook.policy()
        self.now = (ReplayClock(store).stored_origin() + 1) * HOUR_S if settings.replaying else int(time.time())
        self.origin = self.now // HOUR_S - 1  # 0 until a feed has begun
        self.amendments = store.amendments.in_force(self.now)

    def context(self) -> dict[str, Any]:
        """Return the fields of replies.Preamble."""
        return {
            "now": stamp(self.now) if self.origin else None,
            "clock": self.settings.clock,
            "zone": self.settings.zone and _plain_zone(self.settings.zone),
            "unit": UNITS["pm25"],
            "titles": {name: each.title for name, each in POLLUTANTS.items()},
            "problems": self._problems,
            "credits": [Attribution(*each) for each in credits(self.settings.provider)],
            "rules": self._rules(),
            "amendments": [each.body() for each in self.amendments],
        }

    def measuring(self, pollutant: str) -> np.ndarray:
        """bool [stations]: those that have ever reported it, even with no usable value, unless it has been removed."""
        roster = self.store.roster
        found = roster.status["first_hour"][:, COLUMN[pollutant]] != NEVER
        if self.policy and pollutant in self.policy.pollutants:  # the warnings know better who is in service
            found &= ~roster.served() | ~roster.recent(self.origin, self.settings.idle_station_days)
            found[self.store.outbox.subjects(channel("stations", pollutant))] = True
        return found

    def names(self, kind: str) -> list[str]:
        """Return the names of all stations or all areas, by id."""
        return self.store.outlook.areas() if kind == "areas" else self.store.roster.names

    def dates(self, policy: Policy) -> list[str]:
        """Return today and the days after it."""
        today = policy.calendar.today(self.origin)
        return [policy.calendar.date(today + ahead).isoformat() for ahead in range(DAYS)]

    def notices(self, kind: Kind, topic: str) -> Notices | None:
        """Return the retained notices of a pollutant's warnings, or of the INDEX."""
        notices = self.store.outlook.warnings(kind, topic)
        return notices and self._as_of_now(notices)

    def warnings(self, kind: Kind) -> list[Any]:
        """Return every retained warning of stations or of areas, in the form of replies.WarningMessage."""
        names = self.names(kind)
        found = filter(None, (self.notices(kind, pollutant) for pollutant in self.pollutants))
        return [body for notices in found for body in notice_bodies(notices, names)]

    def message(self, topic: str, station: int) -> Any:
        """Return a station's retained WarningMessage of a pollutant, or its IndexMessage; None if it has none."""
        if not (number := self.store.outbox.batch_of(channel("stations", topic), station)):
            return None
        notices = self.store.outlook.notices("stations", topic, number)
        own = self._as_of_now(notices.take(notices.rows["subject"] == station))
        return next(notice_bodies(own, self.store.roster.names))

    def forecast(self, pollutant: str, station: int) -> Any:
        """Return a station's retained ForecastMessage, or None. Once it has expired, it has no daily figures."""
        if not (number := self.store.outbox.batch_of(pollutant, station)):
            return None
        batch = self.store.forecasts.get(number)
        daily = self.store.outlook.daily(pollutant, number) if batch.expires_at >= self.now else None
        return msgspec.Raw(next(forecast_payloads(batch, daily, np.array([station]), self.store.roster.names)))

    def _as_of_now(self, notices: Notices) -> Notices:
        """A notice that has expired means "unknown", and is given as that. A forecaster has the last word."""
        rows = notices.rows.copy()
        expired = rows["expires_at"] < self.now
        if notices.pollutant == INDEX:
            blank = IndexRules(notices.policy).blank(1)
            for name in ("state", "value", "category", "leading", "missing", "percent"):
                rows[name][expired] = blank[name]
        else:
            rows["state"][expired] = UNKNOWN
        return amend(replace(notices, rows=rows), self.amendments, self.names(notices.kind))

    def _rules(self) -> RulesInForce | None:
        if not (policy := self.policy):
            return None
        return RulesInForce(
            name=policy.rules_name,
            index=policy.rules.index.title,
            categories=[{"name": each.name, "colour": each.colour} for each in policy.rules.index.categories],
            dates=self.dates(policy),
            warning_days=policy.warnings.days,
            thresholds={
                name: [
                    NamedLimit(each.name, each.title, each.statistic, each.limit) for each in policy.thresholds(name)
                ]
                for name in policy.pollutants
            },
        )


def _plain_zone(zone: str) -> str:
    """A name such as Europe/Berlin, or an offset written like +05:30."""
    parsed = Calendar(zone).tzinfo
    return (str(parsed).removeprefix("UTC") or "UTC") if isinstance(parsed, timezone) else zone
