"""The daemon's setup is its settings together with every file that they name."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from aircast.core.clock import Clock
from aircast.core.records import Site
from aircast.daemon.ingest.shards import Shard
from aircast.daemon.monitoring.metrics import Metrics
from aircast.edition.wording import Wording
from aircast.io.areas import Outlines, read_outlines
from aircast.io.feeds.topics import subscriptions
from aircast.io.sites import read_sites
from aircast.models.bundle import Bundle, load_bundles
from aircast.mqtt.connection import Credentials
from aircast.providers.clients import clients_of
from aircast.settings import Settings
from aircast.store import Store

if TYPE_CHECKING:
    from aircast.providers.open_meteo import OpenMeteo

log = logging.getLogger("aircast")


@dataclass(frozen=True)
class Setup:
    """This is all that a start or a reload reads. Reading it changes nothing, so a bad reload does no harm."""

    settings: Settings
    credentials: Credentials
    sites: dict[str, Site]  # for a shard, its own, its guests', and those without coordinates
    bundles: list[Bundle]
    shard: Shard | None = None
    clients: Sequence["OpenMeteo"] = ()  # of the providers that are polled
    outlines: Outlines = field(default_factory=dict)  # of the areas
    words: Wording = field(default_factory=Wording)  # of the editions

    @classmethod
    def read(cls, settings: Settings) -> "Setup":
        sites = read_sites(settings.stations) if settings.stations else {}
        bundles = _bundles(settings)
        areas = {site.area for site in sites.values() if site.area}
        outlines = read_outlines(settings.area_outlines, areas) if settings.area_outlines else {}
        if shard := Shard.of(settings, sites, bundles) if settings.shard else None:
            # How many have no coordinates decides whether they read each other, and every shard must decide alike.
            sites = {name: site for name, site in sites.items() if name not in shard.elsewhere or not site.located}
        setup = cls(settings, Credentials.of(settings), sites, bundles, shard, outlines=outlines)
        return replace(setup, clients=clients_of(settings, setup.served), words=Wording(settings.edition.wording))

    @property
    def pollutants(self) -> list[str]:
        """The pollutants that are forecast: one for each bundle."""
        return [bundle.target for bundle in self.bundles]

    @property
    def served(self) -> dict[str, Site]:
        """The configured stations that this daemon answers for."""
        return {name: site for name, site in self.sites.items() if not self.shard or name in self.shard.own}

    @property
    def filters(self) -> list[str]:
        """The MQTT filters that the daemon subscribes to."""
        settings = self.settings
        filters = subscriptions(settings.prefix, settings.source)
        return self.shard.narrow(filters, settings.prefix) if self.shard else filters


@dataclass(frozen=True)
class Context:
    """The context holds what every stage of the pipeline works with."""

    setup: Setup
    store: Store
    metrics: Metrics
    clock: Clock

    @property
    def settings(self) -> Settings:
        return self.setup.settings


def _bundles(settings: Settings) -> list[Bundle]:
    bundles = load_bundles(settings.model)
    for bundle in bundles:
        if bundle.target not in settings.pollutants and not bundle.starter:
            log.warning("%s is not used, because `pollutants` leaves out %s", bundle.path, bundle.target)
    return [bundle for bundle in bundles if bundle.target in settings.pollutants]
