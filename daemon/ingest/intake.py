"""The intake decodes messages into hourly readings and model runs, and stores them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import attrgetter

import numpy as np
from paho.mqtt.client import MQTTMessage

from aircast.core.clock import Arrival
from aircast.core.errors import InputError
from aircast.core.records import Readings, Run
from aircast.core.times import HOUR_S, hour_stamp, stamp
from aircast.daemon.ingest.admission import Admission
from aircast.daemon.ingest.averaging import Averages, SampleAverager
from aircast.daemon.ingest.decoding import Content, MessageDecoder
from aircast.daemon.ingest.holding import Holding
from aircast.daemon.replay import ReplayClock
from aircast.daemon.setup import Context
from aircast.io.messages import Complain, Reading, Rejected, tabulate
from aircast.models.inputs.runs import WEATHER_DEPTH_H
from aircast.store.tables.held import NATIVE, RUN
from aircast.store.tables.merging import Tally


@dataclass
class Delivery:
    """A delivery is what is stored in one step."""

    readings: list[Reading] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    averages: list[Averages] = field(default_factory=list)
    backfill: bool = False  # so a replay skips the hours on its way to `origin`
    origin: int | None = None  # to which a replay moves before this is stored

    def extend(self, other: "Delivery") -> None:
        self.readings += other.readings
        self.runs += other.runs
        self.averages += other.averages


class Intake:
    """The intake is the first two stages of the pipeline. Call its methods in a transaction."""

    def __init__(self, context: Context, holding: Holding, replay: ReplayClock | None) -> None:
        self._context = context
        self._replay = replay
        self._decoder = MessageDecoder(context.settings, context.store.roster.ids)
        self._admission = Admission(context)
        self._holding = holding
        self._averager = SampleAverager(context)
        self._averager.follow_clock()

    def decode(
        self, messages: Sequence[MQTTMessage], polled: Sequence[Run], origin: int, listening: bool
    ) -> Iterator[Delivery]:
        """All that is ready to be stored. In a replay, a message that moves the origin is a delivery of its own.

        `listening` means that the daemon is subscribed, and is not working off a queue.
        """
        self._admission.enrol(origin)
        delivery = Delivery()
        for part in self._parts(messages, polled, origin, listening):
            if self._replay and (hour := self._replay.origin_for(part.readings or part.averages, origin)) != origin:
                part.origin = origin = hour
                yield from (delivery, part)
                delivery = Delivery()
            else:
                delivery.extend(part)
        yield delivery

    def store(self, delivery: Delivery, origin: int) -> tuple[list[Readings], set[int]]:
        """Returns the rows of readings that changed, and the stations whose usable model runs did."""
        tally, metrics = Tally(), self._context.metrics
        changed = self._store_readings(delivery.readings, tally)
        if tally.conflicts and self._averager.feeds:
            self._averager.count_conflicts(delivery.readings)
        changed += self._store_readings(self._averager.readings(delivery.averages), tally)
        run_stations = self._store_runs(delivery.runs, origin, tally)
        self._admission.enrol(origin)
        if tally.outdated:
            hint = 'a reading came again after its correction; to go back to it, send it with a new "revision" number'
            metrics.reject(f"{self._context.settings.prefix}/observations/+", "redelivered", hint)
        if tally.old_corrections:
            metrics.correct_old(tally.old_corrections, tally.first_old_correction)
        for outcome, count in (("added", tally.added), ("corrected", tally.conflicts), ("unchanged", tally.unchanged)):
            metrics.values.labels(outcome).inc(count)
        return changed, run_stations

    def _parts(
        self, messages: Sequence[MQTTMessage], polled: Sequence[Run], origin: int, listening: bool
    ) -> Iterator[Delivery]:
        """What is released from holding, polled runs, each message, and then the sources' hours that are due."""
        clock, reject = self._context.clock, self._context.metrics.reject
        yield from self._release(clock.stepped())
        arrival = clock.arrival(self._holding.check.floor)
        yield from self._take_native(Content(runs=polled), arrival, partial(reject, "a provider"))
        for message in messages:
            topic = "?"  # even the topic can fail to decode
            try:
                topic = message.topic
                complain = partial(reject, topic)
                content = self._decoder.decode(message, arrival.wall, complain)
            except Rejected as rejection:
                reject(topic, *rejection.args)
            except Exception as error:  # a message that stopped the daemon would be redelivered, and stop it again
                reject(topic, "internal", repr(error))
            else:
                if content and content.samples:
                    yield from self._take_samples(content, message, arrival, complain)
                elif content:
                    yield from self._take_native(content, arrival, complain)
        self._holding.check.conclude()
        yield from _by_hour(self._averager.tick(arrival, origin, listening))

    def _take_native(self, content: Content, arrival: Arrival, complain: Complain) -> Iterator[Delivery]:
        for run in content.runs:
            if self._admission.admit_run(run, complain):
                yield Delivery(runs=self._holding.timely(RUN, [run], arrival, complain))
        if content.readings and self._admission.admit(content.readings[0].station, complain):
            timely = self._holding.timely(NATIVE, content.readings, arrival, complain)
            if self._replay and self._averager.feeds and timely:  # a message for a later hour ends the earlier ones
                yield from _by_hour(self._averager.finish(max(reading.hour for reading in timely)))
            yield Delivery(timely, backfill=content.backfill)

    def _take_samples(
        self, content: Content, message: MQTTMessage, arrival: Arrival, complain: Complain
    ) -> Iterator[Delivery]:
        averager, feed = self._averager, self._averager.feeds[content.source]
        hours = [sample.hour for sample in content.samples] if self._replay else []
        if hours:
            yield from _by_hour(averager.finish(min(*hours, int(arrival.wall // HOUR_S))))
        admitted = [sample for sample in content.samples if self._admission.admit(sample.station, complain)]
        placed = averager.place(feed, admitted, message, arrival, complain)
        timely = self._holding.timely(feed, placed, arrival, complain)
        averager.add(feed, timely)
        if hours and timely and min(hours) < max(hours):
            yield Delivery(averages=averager.finish(max(sample.hour for sample in timely)), backfill=True)

    def _release(self, stepped: bool) -> Iterator[Delivery]:
        if stepped:
            self._averager.follow_clock()
        if released := self._holding.release(stepped):
            delivery = Delivery(backfill=True)
            for feed, item in released:
                if isinstance(item, Reading):
                    delivery.readings.append(item)
                elif isinstance(item, Run):
                    delivery.runs.append(item)
                else:
                    self._averager.add(feed, [item])
            yield delivery
            yield Delivery(averages=self._averager.take_due(), backfill=True)

    def _store_readings(self, readings: list[Reading], tally: Tally) -> list[Readings]:
        if not readings:
            return []
        revisions = np.array([reading.revision for reading in readings])
        return [self._context.store.observations.deliver(tabulate(readings), revisions, tally)]

    def _store_runs(self, runs: list[Run], origin: int, tally: Tally) -> set[int]:
        store, stations = self._context.store, set()
        if runs:
            store.roster.enrol(run.station for run in runs)  # far quicker than one by one
        arrived_at = None if self._replay else int(self._context.clock.now())
        for run in runs:
            if run.end < run.issued_at // HOUR_S - WEATHER_DEPTH_H:
                detail = f"the run issued at {stamp(run.issued_at)} ended at {hour_stamp(run.end)}; check both times"
                self._context.metrics.reject(run.station, "bad_time", detail)
            try:
                added = store.runs.add(run._replace(arrived_at=arrived_at), tally, overwrite=True, delivered=True)
                at_once = run.provider in self._context.settings.used_at_once
                if added and (at_once or run.issued_at <= (origin + 1) * HOUR_S):  # a later one is loaded in its turn
                    stations.add(store.roster.ids[run.station])
            except InputError as error:
                self._context.metrics.reject(run.station, "bad_time", str(error))
        return stations


def _by_hour(averages: list[Averages]) -> Iterator[Delivery]:
    return (Delivery(averages=list(group)) for _, group in groupby(averages, attrgetter("hour")))
