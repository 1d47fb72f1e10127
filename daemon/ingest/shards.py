"""Several daemons can serve one network, each taking a shard of its stations."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from aircast.core.errors import InputError
from aircast.core.records import Site
from aircast.core.station_names import station_level
from aircast.io.feeds.topics import native_filters
from aircast.models.bundle import Bundle
from aircast.models.inputs.history import NOBODY
from aircast.models.inputs.neighbours import CANDIDATES, nearest
from aircast.models.inputs.similar import MOST_STATIONS
from aircast.settings import Settings


class Shard(NamedTuple):
    """A shard is one daemon's own stations, and the neighbours that their forecasts read."""

    own: frozenset[str]
    guests: frozenset[str]  # read as neighbours, but forecast by another daemon
    elsewhere: frozenset[str]

    @classmethod
    def of(cls, settings: Settings, sites: dict[str, Site], bundles: Sequence[Bundle]) -> "Shard":
        if fault := _fault(str(settings.shard), sites):
            raise InputError(f"{settings.stations}: {fault}")
        own = frozenset(name for name, site in sites.items() if site.shard == settings.shard)
        guests = frozenset((*_nearby(own, sites), *_unplaced(own, sites), *_named(own, bundles))) - own
        return cls(own, guests, frozenset(sites) - own - guests)

    def narrow(self, filters: Iterable[str], prefix: str) -> list[str]:
        """The filters, with a topic for each station in place of aircast's two wildcards."""
        wanted = dict(zip(native_filters(prefix), (self.own | self.guests, self.own), strict=True))
        narrowed = []
        for each in filters:
            narrowed += [each[:-1] + station_level(name) for name in sorted(wanted[each])] if each in wanted else [each]
        return narrowed


def _fault(shard: str, sites: dict[str, Site]) -> str | None:
    """Say what is wrong unless each station and each area has exactly one daemon that publishes for it."""
    shard_of_area: dict[str, str] = {}
    for name, site in sites.items():
        if not site.shard:
            return f"{name!r} has nothing in the column `shard`, so no daemon would serve it"
        if site.area and (first := shard_of_area.setdefault(site.area, site.shard)) != site.shard:
            return f"the area {site.area!r} lies in the shards {first!r} and {site.shard!r}; its warnings need one"
    if not any(site.shard == shard for site in sites.values()):
        return f"no station has {shard!r} in the column `shard`"
    return None


def _nearby(own: frozenset[str], sites: dict[str, Site]) -> list[str]:
    """Return every possible neighbour, since the choice depends on what each turns out to measure."""
    located = sorted(name for name, site in sites.items() if site.located)
    wanted = np.flatnonzero([name in own for name in located])
    if not len(wanted):
        return []
    degrees = np.array([(sites[name].latitude, sites[name].longitude) for name in located])
    return [located[row] for row in np.unique(nearest(degrees, CANDIDATES, wanted)).tolist() if row != NOBODY]


def _unplaced(own: frozenset[str], sites: dict[str, Site]) -> list[str]:
    """Return the stations without coordinates, if they may read each other and the shard has one."""
    unplaced = [name for name, site in sites.items() if not site.located]
    return unplaced if len(unplaced) <= MOST_STATIONS and not own.isdisjoint(unplaced) else []


def _named(own: frozenset[str], bundles: Sequence[Bundle]) -> list[str]:
    stations = [each for bundle in bundles for name, each in bundle.card.inputs.stations.items() if name in own]
    return [name for each in stations for name in each.others]
