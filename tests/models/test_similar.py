"""Stations without coordinates read those whose readings have changed alike."""

from dataclasses import replace

import numpy as np
import pytest

from aircast.core.records import Site
from aircast.models.bundle import Bundle
from aircast.models.inputs import neighbours
from aircast.models.inputs.history import NOBODY, History
from aircast.train.data.survey import starter_inputs
from tests.models.test_bundle import RELEASED
from tests.models.test_forecasts import DAY, changed, forecasts, rmse, truth

NOWHERE = Site(np.nan, np.nan)


def chosen(readings, day, sites=None, inputs=None):
    """Each station's set of neighbours."""
    history = History.of(readings)
    chooser = neighbours.Neighbours(inputs or starter_inputs("pm25"), sites or {})
    choice = chooser.choose(history, np.arange(len(history.names)), history.first + day * DAY)
    return [set(row) - {NOBODY} for row in choice.neighbours.tolist()]


def test_they_gain_from_each_other(readings):
    first, last = 10 * DAY, 27 * DAY
    seen = truth("pm25", readings, first, last)[:, 0, 1:4]
    alone = replace(readings.take(readings.station == 0), names=readings.names[:1])
    errors = [rmse(forecasts("pm25", each, {}, first, last)[:, 0, 0, :3], seen) for each in (readings, alone)]
    assert errors[0] < 0.98 * errors[1]


def test_an_unrelated_station_with_the_same_daily_cycle_is_not_read(readings):
    cycle = 100 + 80 * np.sin(readings.hour * np.pi / 12)
    unrelated = cycle * np.random.default_rng(0).uniform(0.8, 1.2, len(readings))
    assert not any(chosen(changed(readings, ..., "pm25", unrelated), 25))


def test_it_takes_a_week_of_readings(readings):
    assert not any(chosen(readings, 6))
    assert all(chosen(readings, 10))


def test_nothing_after_the_origin_changes_the_choice(readings):
    later = readings.hour > readings.hour.min() + 10 * DAY
    assert chosen(changed(readings, later & (readings.station < 6), "pm25", 5.0), 10) == chosen(readings, 10)


def test_a_reference_station_never_reads_an_indicative_one(readings):
    sensors = {name: NOWHERE._replace(indicative=True) for name in readings.names[:2]}
    first, _, *references = chosen(readings, 20, sensors)
    assert {1, 2} <= first
    assert all(each and each.isdisjoint({0, 1}) for each in references)


def test_stations_with_coordinates_and_those_without_do_not_mix(readings, sites):
    some = {name: sites[name] for name in readings.names[:4]}
    assert [{other < 4 for other in each} for each in chosen(readings, 20, some)] == [{row < 4} for row in range(12)]


@pytest.mark.parametrize("listed", [False, True])
def test_too_many_are_not_compared(listed, readings, monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_STATIONS", 12 if listed else 11)
    assert not any(chosen(readings, 20, dict.fromkeys([*readings.names, "silent"], NOWHERE) if listed else {}))


def test_a_released_bundle_reads_as_it_did(readings):
    assert not any(chosen(readings, 20, inputs=Bundle.load(RELEASED).card.inputs))
