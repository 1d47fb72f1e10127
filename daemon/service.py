"""The main loop. Each turn is one transaction: messages in and forecasts out, synced before either is let go."""

import fcntl
import gc
import logging
import signal
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from aircast.daemon.clock import Clock
from aircast.daemon.intake import Intake, topic_filters
from aircast.daemon.issuer import QUIET_S
from aircast.daemon.link import Link
from aircast.daemon.metrics import Metrics
from aircast.daemon.network import Network
from aircast.daemon.outbox import Outbox
from aircast.daemon.schedule import Schedule
from aircast.daemon.store import Store
from aircast.daemon.verification import Verifier
from aircast.daemon.web import serve_http
from aircast.errors import InputError
from aircast.models.bundle import Bundle, starter_path
from aircast.models.forecaster import Forecaster
from aircast.models.runtime import OnnxRuntime
from aircast.settings import Settings
from aircast.sites import read_sites
from aircast.times import HOUR_S, hour_stamp
from aircast.variables import TARGETS

log = logging.getLogger("aircast")

TICK_S = 0.25
STALLED_S = 120
RETRY_S = 2  # after a turn has failed
DRAIN_S = 3  # at shutdown, for the outbox


class Service:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._metrics, self._clock = settings, Metrics(), Clock()
        self._sites = read_sites(settings.stations) if settings.stations else {}
        self._models = [(bundle, OnnxRuntime(bundle)) for bundle in _bundles(settings.model)]
        self._stopping = self._loaded = self._more_due = self._feed_paused = False
        self._turned_at = self._input_at = time.monotonic()
        self._troubles: dict[str, str | None] = {}

    def run(self) -> None:
        """Until SIGTERM or SIGINT."""
        settings = self._settings
        with _sole_owner(settings.state_dir), closing(Schedule(settings.deadline_minutes)) as self._schedule:
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, self._stop)
            self._store = Store(settings.state_dir)
            self._verifier = Verifier(self._store, self._metrics.registry)
            self._link = Link(settings, topic_filters(settings), self._store.db, self._metrics)
            self._store.db.execute("PRAGMA busy_timeout = 100")  # keep serving the broker while an import writes
            serve_http(settings.http_address, self._metrics.registry, self._problems)
            for bundle, _ in self._models:
                self._metrics.model.labels(bundle.target, bundle.name).set(1)
                log.info("%s: %s%s", bundle.target, bundle.name, " (starter)" if bundle.starter else "")
            gc.freeze()  # a burst makes many short-lived objects, and each collection would walk all the libraries
            gc.set_threshold(20_000)
            while not self._stopping:
                self._step()
            deadline = time.monotonic() + DRAIN_S
            while self._loaded and self._link.connection and self._outbox.waiting and time.monotonic() < deadline:
                self._step()
            self._link.close()
            self._store.db.close()
        log.info("stopped")

    def _stop(self, *_: object) -> None:
        self._stopping = True
        self._schedule.wake()

    def _problems(self) -> list[str]:
        stalled = "the main loop has stalled" if time.monotonic() - self._turned_at > STALLED_S else None
        return list(filter(None, (self._link.problem, stalled, *self._troubles.copy().values())))

    def _step(self) -> None:
        link = self._link
        link.poll(TICK_S if self._loaded and not self._more_due else 0, self._schedule.alarm)
        try:
            if self._wants_turn():
                self._turn()
            if link.connection and self._loaded:
                link.announce({})
                self._outbox.send(link.connection)
        except sqlite3.Error as error:
            if "locked" not in str(error):
                self._recover("storage", f"{self._store.db.path}: {error}")
        except Exception as error:
            self._recover("forecast", f"unexpected error: {error!r}")

    def _wants_turn(self) -> bool:
        connection = self._link.connection
        if self._schedule.rang() or not self._loaded or self._more_due or (connection and connection.inbox):
            return True
        return time.monotonic() - self._turned_at >= TICK_S or (self._stopping and bool(self._outbox.answered))

    def _recover(self, kind: str, trouble: str) -> None:
        """Memory may be ahead of the disk now. Forget it, and have the broker deliver again what was not stored."""
        self._metrics.fail(kind, f"{trouble}; trying again", trace=kind != "storage")
        self._troubles["turn"], self._loaded = trouble, False
        self._link.drop("left until the fault is over")
        time.sleep(RETRY_S)

    def _turn(self) -> None:
        link, db = self._link, self._store.db
        connection = link.connection
        with db.transaction():
            if db.changed_elsewhere() or not self._loaded:
                self._load()
            self._follow_clock()
            if link.session_lost:
                self._outbox.restore()
            backlogged = bool(connection and connection.backlogged)
            messages = connection.take() if connection else []
            if messages:
                origin = self._network.origin
                self._intake.take(messages, self._clock)
                self._input_at = time.monotonic()
                self._feed_paused &= origin == self._network.origin
            elif time.monotonic() - max(self._input_at, link.changed_at) >= QUIET_S:
                self._feed_paused = True
            self._intake.tick(self._clock)
            self._issue(catching_up=backlogged or time.monotonic() - link.changed_at < QUIET_S)
            if not backlogged and not self._more_due:
                self._verifier.update(self._network.history)
            self._outbox.settle()
        if connection and messages:
            connection.acknowledge(messages)
            self._metrics.messages.inc(len(messages))
            self._metrics.last_message.set_to_current_time()
        link.session_lost, self._troubles["turn"], self._turned_at = False, None, time.monotonic()

    def _load(self) -> None:
        """Build what is in memory from the store."""
        store, settings, metrics = self._store, self._settings, self._metrics
        store.roster.load()
        if not self._loaded:
            self._outbox = Outbox(store, settings.prefix, metrics)
        origin = self._origin(store.db.recall("origin") or 0)
        forecasters = [Forecaster(bundle, runtime, self._sites) for bundle, runtime in self._models]
        self._network = Network(origin, forecasters, store, self._outbox, settings, metrics)
        self._intake = Intake(store, self._network, self._sites, settings, metrics)
        self._intake.release_held(self._clock)
        self._loaded = True

    def _origin(self, current: int) -> int:
        if self._settings.clock == "feed":
            return self._store.roster.newest_hour
        ended = int(time.time() // HOUR_S) - 1
        return current if current == ended + 1 else ended  # a small step back does not reopen an hour

    def _follow_clock(self) -> None:
        origin = self._origin(self._network.origin)
        if origin > self._network.origin:
            self._network.advance(origin)
        elif origin < self._network.origin:
            self._load()
        if self._clock.stepped():
            self._intake.release_held(self._clock)

    def _issue(self, catching_up: bool) -> None:
        ended_at, newest_hour = (self._network.origin + 1) * HOUR_S, self._store.roster.newest_hour
        now, wrong = int(time.time()), None
        if self._settings.clock == "feed":
            self._more_due = self._network.issue(ended_at, self._feed_paused, catching_up)
        elif now < newest_hour * HOUR_S:
            wrong = f"the clock is behind the newest stored hour, {hour_stamp(newest_hour)}; no forecast is issued"
            self._metrics.fail("clock", wrong)
            self._more_due = False
        else:
            past_deadline = now >= ended_at + self._settings.deadline_minutes * 60
            self._more_due = self._network.issue(now, past_deadline, catching_up)
        self._troubles["clock"] = wrong
        for pollutant, retained in self._outbox.retained.items():
            self._metrics.forecast_stations.labels(pollutant).set(len(retained))


def _bundles(paths: list[Path]) -> list[Bundle]:
    """One for each target: the user's, or else the starter."""
    chosen: dict[str, Bundle] = {}
    for bundle in map(Bundle.load, paths):
        if chosen.setdefault(bundle.target, bundle) is not bundle:
            raise InputError(f"`model`: {chosen[bundle.target].path} and {bundle.path} both forecast {bundle.target}")
    return [chosen.get(target) or Bundle.load(starter_path(target)) for target in TARGETS]


@contextmanager
def _sole_owner(state_dir: Path) -> Iterator[None]:
    state_dir.mkdir(parents=True, exist_ok=True)
    with (state_dir / "daemon.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"`state_dir`: another aircast is running on {state_dir}") from None
        yield
