"""This module gathers what an edition says. The bulletin, the tables and the alerts are all written from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple, get_args

import msgspec
import numpy as np
from msgspec import Struct

from aircast.core.records import NOWHERE, Site
from aircast.core.times import HOUR_S
from aircast.edition.snapshot import NO_WARNING, NOT_KNOWN, Snapshot, warning_levels
from aircast.outlook.amendments import Amendment
from aircast.outlook.index import INDEX, INDEX_STATES, names_in
from aircast.outlook.regulations import DAYS, Policy, Threshold
from aircast.outlook.regulations.indices import Advice, Category
from aircast.outlook.warnings import RAISED, Kind, Notices

HOLDS_S = 26 * HOUR_S  # so that tomorrow's edition comes first, even if it is late or the clocks go back
LEAST_ADVICE: Advice = "sensitive"  # of a warning, which never tells people to carry on as usual


class WarnedPeriod(Struct, frozen=True):
    """A period is the days on which one threshold is the highest that is warned of."""

    threshold: str
    title: str
    statistic: str
    above: float  # µg/m³
    advice: Advice
    dates: tuple[date, ...]


class PublicWarning(Struct, frozen=True):
    """This is the warning of one pollutant at one place. Its `periods` begin with the highest threshold."""

    kind: Kind
    place: str
    pollutant: str
    periods: tuple[WarnedPeriod, ...]
    advice: Advice  # also allows for the other pollutants on those days
    likely: bool  # more so than not
    confirmed: bool = True  # a current forecast or a person stands behind it
    raised_by: str | None = None  # a forecaster's name

    @property
    def key(self) -> tuple[Kind, str, str]:
        return self.kind, self.place, self.pollutant

    @property
    def dates(self) -> list[date]:
        return sorted(day for period in self.periods for day in period.dates)


class DayIndex(NamedTuple):
    """This is the overall index of one place on one day. A partial one is a lower bound."""

    state: str = "unknown"
    value: int | None = None
    category: Category | None = None
    leading: Sequence[str] = ()
    missing: Sequence[str] = ()
    set_by: str | None = None  # a forecaster's name


@dataclass
class EditionPlace:
    """A place is an area or a station, with all that is said about it."""

    kind: Kind
    name: str
    site: Site = NOWHERE
    days: Sequence[DayIndex] = (DayIndex(),) * DAYS
    levels: dict[str, list[int]] = field(default_factory=dict)  # by pollutant and day, as from `warning_levels`
    warnings: list[PublicWarning] = field(default_factory=list)
    amendments: list[Amendment] = field(default_factory=list)  # that show in its index or its warnings

    @property
    def stands_alone(self) -> bool:
        """Whether the public is told of its warnings. An area speaks for its stations."""
        return self.kind == "areas" or not self.site.area

    def warning_state(self, ahead: int) -> str:
        levels = [each[ahead] for each in self.levels.values()] or [NOT_KNOWN]
        return "raised" if max(levels) >= 0 else "unknown" if NOT_KNOWN in levels else "clear"

    def is_clear(self, pollutant: str, days: Sequence[int]) -> bool:
        return pollutant in self.levels and all(self.levels[pollutant][ahead] == NO_WARNING for ahead in days)

    def cancellation(self, pollutant: str) -> Amendment | None:
        return next((each for each in self.amendments if (each.action, each.pollutant) == ("cancel", pollutant)), None)


class Edition:
    """An edition is the forecast of every place, frozen at one moment.

    `earlier` are the last edition's warnings. One that can be neither confirmed nor ruled out stands until it ends.
    """

    def __init__(self, snapshot: Snapshot, number: int, earlier: Sequence[PublicWarning], draft: bool) -> None:
        self.number = number
        self.snapshot = snapshot
        self.policy = snapshot.policy
        self.dates = snapshot.dates
        self.draft = draft
        self.issued_at = snapshot.now
        self.areas = places(snapshot, "areas")
        self.stations = places(snapshot, "stations")
        self._keep_unresolved(earlier)
        everywhere = [*self.areas.values(), *self.stations.values()]
        self.warnings = [
            warning for place in everywhere for warning in place.warnings if place.stands_alone or warning.raised_by
        ]
        self.amendments = sorted((each for place in everywhere for each in place.amendments), key=lambda each: each.id)
        # The model's word returns when an amendment ends before its days do.
        cut_short = [each.until for each in self.amendments if each.until < snapshot.start_of(max(each.days), 1)]
        self.valid_until = min([self.issued_at + HOLDS_S, *cut_short])

    def place_of(self, warning: PublicWarning) -> EditionPlace:
        """Return its place, which is a blank one if that has left the network."""
        listed = self.areas if warning.kind == "areas" else self.stations
        return listed.get(warning.place) or EditionPlace(warning.kind, warning.place)

    def days_left(self, warning: PublicWarning) -> list[int]:
        """Return how far ahead each of its days is, apart from those that are over."""
        return [ahead for ahead, day in enumerate(self.dates) if day in warning.dates]

    def _keep_unresolved(self, earlier: Sequence[PublicWarning]) -> None:
        for warning in earlier:
            place, pollutant = self.place_of(warning), warning.pollutant
            settled = warning.raised_by or place.cancellation(pollutant)  # by a person
            if settled or not (days := self.days_left(warning)) or place.is_clear(pollutant, days):
                continue
            if all(each.pollutant != pollutant for each in place.warnings):
                place.warnings.append(msgspec.structs.replace(warning, confirmed=False))
                (self.areas if place.kind == "areas" else self.stations)[place.name] = place


def places(snapshot: Snapshot, kind: Kind, only: str | None = None) -> dict[str, EditionPlace]:
    """Return the areas or the stations by name. Those that the stations file lists are there even if never heard."""
    sites, names, roster = snapshot.network.sites, snapshot.names(kind), snapshot.store.roster
    retired = {roster.names[each] for each in np.flatnonzero(~roster.served()).tolist()}
    listed = {site.area if kind == "areas" else name for name, site in sites.items() if name not in retired} - {""}
    found = {name: EditionPlace(kind, name) for name in listed if only in (None, name)}
    for topic in (INDEX, *snapshot.policy.pollutants):
        notices = snapshot.notices(kind, topic)
        wanted = notices.rows["origin"] != 0
        if only is not None:
            wanted &= notices.rows["subject"] == snapshot.ids[kind].get(only, -1)
        notices = notices.take(wanted)
        own = [
            found.setdefault(names[each], EditionPlace(kind, names[each])) for each in notices.rows["subject"].tolist()
        ]
        for place, subject in zip(own, notices.rows["subject"].tolist(), strict=True):
            place.amendments += notices.amendments.get(subject, ())
        (_add_index if topic == INDEX else _add_warnings)(own, notices, snapshot.dates)
    for place in found.values() if kind == "stations" else ():
        place.site = sites.get(place.name, NOWHERE)
    return dict(sorted(found.items(), key=lambda item: (item[0].casefold(), item[0])))


def _add_index(own: list[EditionPlace], notices: Notices, dates: list[date]) -> None:
    categories = [*notices.policy.rules.index.categories, None]  # -1 is none
    columns = [notices.rows[name].tolist() for name in ("state", "value", "category", "leading", "missing")]
    for place, *by_day in zip(own, *columns, strict=True):
        set_by = {day: each.name for each in place.amendments for day in each.days}
        place.days = [
            DayIndex(
                INDEX_STATES[state],
                value if value >= 0 else None,
                categories[category],
                names_in(leading),
                names_in(missing),
                set_by.get(day),
            )
            for day, state, value, category, leading, missing in zip(dates, *by_day, strict=True)
        ]


def _add_warnings(own: list[EditionPlace], notices: Notices, dates: list[date]) -> None:
    policy, pollutant, rows = notices.policy, notices.pollutant, notices.rows
    thresholds = [(each, _advice(policy, each)) for each in policy.thresholds(pollutant)]

    def periods(levels: list[int]) -> Iterator[WarnedPeriod]:
        for level in sorted({each for each in levels if each >= 0}, reverse=True):
            threshold, advice = thresholds[level]
            days = tuple(day for day, each in zip(dates, levels, strict=True) if each == level)
            yield WarnedPeriod(threshold.name, threshold.title, threshold.statistic, threshold.limit, advice, days)

    for at, (place, levels) in enumerate(zip(own, warning_levels(rows).tolist(), strict=True)):
        place.levels[pollutant] = levels
        if max(levels) >= 0:
            raises = [each.name for each in place.amendments if (each.action, each.pollutant) == ("raise", pollutant)]
            found = tuple(periods(levels))
            categories = [day.category for day, level in zip(place.days, levels, strict=True) if level >= 0]
            warning = PublicWarning(
                place.kind,
                place.name,
                pollutant,
                found,
                gravest(found[0].advice, *(each.advice for each in categories if each)),
                likely=bool(raises or rows["percent"][at, max(levels)].max() > 50),
                confirmed=bool(rows["state"][at] == RAISED),
                raised_by=raises[-1] if raises else None,
            )
            place.warnings.append(warning)


def _advice(policy: Policy, threshold: Threshold) -> Advice:
    """Return the advice of the category that passing a threshold implies. The highest hour passes what a mean does."""
    index, figure = policy.rules.index, np.array(threshold.edge * (1 + 1e-6))
    level = int(index.category(index.sub_index(threshold.pollutant, {threshold.statistic: figure, "max_1h": figure})))
    return gravest(LEAST_ADVICE, index.categories[max(level, 0)].advice)


def gravest(*advice: Advice) -> Advice:
    return max(advice, key=get_args(Advice).index)
