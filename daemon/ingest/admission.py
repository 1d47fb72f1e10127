"""Admission limits the number of stations and providers, so that stray topics cannot fill the memory and the disk."""

import numpy as np

from aircast.core.records import LONGEST_RUN_H, Run
from aircast.core.station_names import station_fault
from aircast.core.times import HOUR_S
from aircast.daemon.setup import Context
from aircast.io.messages import Complain

MOST_PROVIDERS = 16  # that have issued a run in the last 45 days; those in the settings are always admitted


class Admission:
    """Admission decides whose data are stored.

    Configured stations are always admitted. Others take one of `max_stations` places until they are long silent.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._shard = shard = context.setup.shard
        self._configured = shard.own | shard.guests if shard else context.setup.sites.keys()
        self._heard: dict[str, None] = {}  # admitted since the last `enrol`, in order
        self._placed: set[str] = set()
        self._providers: set[str] = set()
        self._counted_for = -1  # the origin

    def admit(self, station: str, complain: Complain) -> bool:
        if self._shard:
            if station not in self._configured:
                if station not in self._shard.elsewhere:  # a source's wildcard also brings other shards' stations
                    complain("bad_station", f"{station!r:.60} is not in the stations file, so no shard serves it")
                return False
        elif station not in self._placed and station not in self._configured:
            if fault := station_fault(station):
                complain("bad_station", f"the station's name {fault}")
                return False
            if len(self._placed) >= self._context.settings.max_stations:
                complain("too_many_stations", f"all {len(self._placed)} places are taken (`max_stations`)")
                return False
            self._placed.add(station)
        self._heard[station] = None
        return True

    def admit_run(self, run: Run, complain: Complain) -> bool:
        if run.provider not in self._providers and len(self._providers) >= MOST_PROVIDERS:
            complain(
                "too_many_providers", f"{run.provider!r} is one more than {MOST_PROVIDERS}; add it as a [[provider]]"
            )
            return False
        if admitted := self.admit(run.station, complain):
            self._providers.add(run.provider)
        return admitted

    def enrol(self, origin: int) -> None:
        """Put the admitted stations on the roster. At each new origin, free the places of idle ones."""
        roster = self._context.store.roster
        if self._heard:
            roster.hear(roster.enrol(self._heard), origin)
            self._heard = {}
        if self._counted_for != origin:
            recent = roster.recent(origin, self._context.settings.idle_station_days) & ~roster.status["guest"]
            self._placed = {roster.names[each] for each in np.flatnonzero(recent).tolist()}.difference(self._configured)
            newest = self._context.store.runs.newest((origin + 2) * HOUR_S)
            self._providers = {name for name, at in newest.items() if at > (origin - LONGEST_RUN_H) * HOUR_S}
            self._providers |= {provider.name for provider in self._context.settings.provider}
            self._counted_for = origin
        self._context.metrics.stations.set(len(self._placed) + len(self._configured))
