"""The starters, from history to calibrated forecasts."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from aircast.core import scores
from aircast.core.pollutants import POLLUTANTS
from aircast.core.records import Run
from aircast.core.variables import COLUMN, VARIABLES, WEATHER
from aircast.models.bundle import Bundle, starter_path
from aircast.models.calibration import Calibration, RawForecast
from aircast.models.card import Pooled
from aircast.models.forecaster import Forecaster
from aircast.models.inputs.history import History
from aircast.models.runtimes.cpu import OnnxRuntime
from aircast.train.evaluate.backtest import backtest

DAY = 24
both = pytest.mark.parametrize("target", ["pm25", "o3"])


def forecasts(target, readings, sites, first, last, runs=()):
    """[origins, stations, 4, leads], from hours that are counted from the first reading."""
    bundle, start = Bundle.load(starter_path(target)), readings.hour.min()
    history = History.of(readings, runs)
    made = backtest(Forecaster(bundle, OnnxRuntime(bundle), sites), history, start + first, start + last)
    values = np.full((last - first + 1, len(readings.names), *made.values.shape[1:]), np.nan, np.float32)
    values[made.origins - start - first, made.stations] = made.values
    return values


def truth(target, readings, first, last):
    """[origins, stations, the origin and 48 leads]"""
    windows = np.lib.stride_tricks.sliding_window_view(History.of(readings).truth(target), 49, axis=1)
    return windows[:, first : last + 1].swapaxes(0, 1)


def rmse(predicted, seen):
    return np.sqrt(np.nanmean((predicted - seen) ** 2))


def daily_runs(target, readings, series, provider="default"):
    """72 hours of `series` [stations, hours], issued at the start of each day."""
    start = int(readings.hour.min())
    return [
        Run(
            name,
            (start + hour) * 3600,
            start + hour,
            {target: series[station, hour : hour + 72].astype(float)},
            provider=provider,
        )
        for station, name in enumerate(readings.names)
        for hour in range(0, series.shape[1], DAY)
    ]


def changed(readings, rows, variable, value):
    values = readings.values.copy()
    values[rows, COLUMN[variable]] = value
    return replace(readings, values=values)


@both
def test_nothing_after_an_origin_changes_its_forecast(target, readings, sites):
    origin = 15 * DAY + 7
    end = readings.hour.min() + origin
    runs = daily_runs(target, readings, History.of(readings).truth(target) + 5)
    later = readings.hour[:, None] > end
    other = replace(readings, values=np.where(later, readings.values[::-1] * 3, readings.values))
    other_runs = [
        run._replace(start=run.start - 30, values={target: run.values[target] * 3}) if run.first_origin > end else run
        for run in runs
    ]
    ours = forecasts(target, readings, sites, origin - 30, origin + 1, runs)
    theirs = forecasts(target, other, sites, origin - 30, origin + 1, other_runs)
    assert (ours[:-1] == theirs[:-1]).all()
    assert (ours[-1] != theirs[-1]).any()


@both
@pytest.mark.parametrize("shift_h", [8, 182 * DAY])
def test_the_starters_know_neither_the_clock_nor_the_month(target, shift_h, readings, sites):
    shifted = replace(readings, hour=readings.hour + shift_h)
    assert (forecasts(target, readings, sites, 200, 220) == forecasts(target, shifted, sites, 200, 220)).all()


@pytest.mark.parametrize("target", POLLUTANTS)
def test_the_starters_beat_persistence_with_ordered_intervals_that_cover(target, readings, sites):
    predicted, seen = forecasts(target, readings, sites, 0, 25 * DAY), truth(target, readings, 0, 25 * DAY)
    assert not (predicted < 0).any()
    assert not (np.diff(predicted[:, :, 1:], axis=2) < 0).any()
    for first, last in ((1, 1), (2, 6), (7, 24), (25, 48)):
        band, observed = predicted[..., first - 1 : last], seen[..., first : last + 1] + 0 * seen[..., :1]
        assert rmse(band[:, :, 0], observed) < rmse(seen[..., :1], observed)
        assert 70 < scores.cover(band[:, :, 1], band[:, :, 3], observed) < 90


@both
def test_silence_widens_the_first_hour(target, readings, sites):
    origin = 16 * DAY
    age = readings.hour.min() + origin - readings.hour
    heard, silent = (
        forecasts(target, each, sites, origin, origin)[0, :, :, 0]
        for each in (readings, readings.take((age >= 6) | (age < 0)))
    )
    assert (silent[:, 3] - silent[:, 1]).mean() > 1.5 * (heard[:, 3] - heard[:, 1]).mean()


@both
def test_a_wild_value_counts_as_a_gap(target, readings, sites):
    now = readings.hour == readings.hour.min() + 300
    wild, missing = (
        forecasts(target, changed(readings, now, "co", value), sites, 300, 303) for value in (175_828_700, np.nan)
    )
    assert (wild == missing).all()


@pytest.mark.parametrize("hours", [2, 7, 72])
def test_smoke_at_one_station_is_not_forecast_away(hours, readings, sites):
    smoky = (readings.station == 0) & (readings.hour > readings.hour.min() + 400 - hours)
    pm25 = np.where(smoky, 300, 8) * np.random.default_rng(0).uniform(0.97, 1.03, len(readings))
    plume = changed(changed(readings, ..., "pm25", pm25), ..., "pm10", 1.3 * pm25)
    value, _, _, high = forecasts("pm25", plume, sites, 400, 400)[0, :, :, 0].T
    assert value[0] > 230 and high[0] > 295
    assert (value[1:] < 60).all()


def later_error(target, readings, sites, runs):
    """RMSE at 7 to 48 h, once the providers have a record."""
    predicted = forecasts(target, readings, sites, 8 * DAY, 27 * DAY, runs)[:, :, 0, 6:48]
    return rmse(predicted, truth(target, readings, 8 * DAY, 27 * DAY)[..., 7:])


@both
def test_a_starter_gains_from_a_good_run_and_ignores_a_useless_one_beside_it(target, readings, sites):
    series = History.of(readings).truth(target)
    good = daily_runs(target, readings, 0.6 * series + 10)
    useless = daily_runs(target, readings, np.random.default_rng(0).uniform(0, 300, series.shape), "other")
    alone, helped, misled, with_both = (
        later_error(target, readings, sites, runs) for runs in ([], good, useless, good + useless)
    )
    assert helped < 0.7 * alone
    assert misled < 1.01 * alone
    assert with_both < 1.03 * helped


def weather_runs(readings, series):
    """Daily runs of each weather variable that the readings have. `series` changes its truth [stations, hours]."""
    history = History.of(readings)
    each = [daily_runs(name, readings, series(history.truth(name))) for name in WEATHER if history.has(name)]
    return [
        same[0]._replace(values={k: v for run in same for k, v in run.values.items()})
        for same in zip(*each, strict=True)
    ]


def test_a_provider_that_its_record_refutes_has_no_effect_at_all(readings, sites):
    truth = History.of(readings).truth("pm25")
    runs = daily_runs("pm25", readings, 3000 / (truth + 30), "wrong")
    runs += weather_runs(readings, lambda series: np.nanmin(series) + np.nanmax(series) - series)
    alone, misled = (forecasts("pm25", readings, sites, 20 * DAY, 20 * DAY, each) for each in ([], runs))
    np.testing.assert_allclose(misled, alone, rtol=0.01, atol=0.11)


def test_a_week_of_steady_weather_does_not_refute_a_provider(readings, sites):
    noise = np.random.default_rng(0).normal(0, 0.05, len(readings))
    steady = replace(readings, values=np.where(np.isin(VARIABLES, WEATHER), np.nan, readings.values))
    steady = changed(steady, ..., "wind_speed", 1.5 + noise)
    origin, hours = 20 * DAY, np.arange(readings.hour.max() - readings.hour.min() + 1)

    def tomorrow(speed):
        series = np.tile(np.where(hours > origin, speed, 1.5), (len(readings.names), 1))
        runs = daily_runs("wind_speed", readings, series)
        return forecasts("pm25", steady, sites, origin, origin, runs)[0, :, 0, 12:36].mean()

    assert tomorrow(15) < 0.9 * tomorrow(1.5)


def test_a_starter_learns_from_four_weeks_which_wind_is_dirty(readings, sites):
    """The wind has come from the east for the last week, so only the weeks before show that the south is dirty."""
    hour, origin = readings.hour - readings.hour.min(), 28 * DAY
    south = np.random.default_rng(0).random(40)[hour // DAY] < 0.5
    direction = np.where(hour > origin - 7 * DAY, 90, np.where(south, 180, 0))
    noise = np.random.default_rng(0).uniform(0.9, 1.1, len(hour))
    made = replace(readings, values=np.full_like(readings.values, np.nan))
    columns = {"wind_direction": direction + 20 * noise - 15, "wind_speed": 3 * noise}
    for name, values in (columns | {"pm25": (20 + direction / 3) * noise}).items():
        made = changed(made, ..., name, values)
    start = int(readings.hour.min()) + origin

    def tomorrow(degrees):
        values = {"wind_direction": np.full(96, degrees), "wind_speed": np.full(96, 3.0)}
        runs = [Run(name, start * 3600, start, values) for name in readings.names]
        return forecasts("pm25", made, sites, origin, origin, runs)[0, :, 0, 12:36].mean()

    assert tomorrow(185.0) > 1.2 * tomorrow(5.0)


@pytest.mark.parametrize("target", ["pm25", "no2"])
def test_a_starter_gains_from_a_weather_forecast(target, readings, sites):
    runs = weather_runs(readings, lambda series: series)
    assert later_error(target, readings, sites, runs) < 0.9 * later_error(target, readings, sites, [])


@pytest.mark.parametrize("measures_weather", [True, False])
def test_a_first_forecast_of_a_gale_with_rain_lowers_tomorrows_particles(measures_weather, readings, sites):
    origin = 20 * DAY
    if not measures_weather:
        readings = replace(readings, values=np.where(np.isin(VARIABLES, WEATHER), np.nan, readings.values))
    start = int(readings.hour.min()) + origin

    def tomorrow(**weather):
        values = {name: np.full(96, float(value)) for name, value in weather.items()}
        runs = [Run(name, start * 3600, start, values) for name in readings.names if values]
        return forecasts("pm25", readings, sites, origin, origin, runs)[0, :, 0, 12:36].mean()

    gale = tomorrow(wind_speed=15, precipitation=3)
    assert gale < 0.8 * tomorrow()
    assert gale < 0.75 * tomorrow(wind_speed=0.5, precipitation=0)


def test_a_provider_that_has_stopped_costs_only_its_own_gain(readings, sites):
    runs = daily_runs("pm25", readings, 2 * History.of(readings).truth("pm25"))
    stopped = [run for run in runs if run.start < readings.hour.min() + 10 * DAY]
    alone, after = (forecasts("pm25", readings, sites, 20 * DAY, 20 * DAY, each) for each in ([], stopped))
    np.testing.assert_allclose(after, alone, atol=0.11)


def test_the_starters_know_no_compass(readings, sites):
    turned = changed(readings, ..., "wind_direction", (readings.values[:, COLUMN["wind_direction"]] + 180) % 360)
    mirrored = {name: site._replace(latitude=-site.latitude, longitude=-site.longitude) for name, site in sites.items()}
    here, there = forecasts("pm25", readings, sites, 300, 303), forecasts("pm25", turned, mirrored, 300, 303)
    np.testing.assert_allclose(here, there, atol=0.21)


def test_a_starter_follows_the_weekly_cycle(readings, sites):
    hour = readings.hour - readings.hour.min()
    traffic = (50 + 20 * np.sin(hour * np.pi / 12)) * np.where(hour // DAY % 7 == 1, 0.4, 1)
    traffic *= np.random.default_rng(0).uniform(0.9, 1.1, len(hour))
    predicted = forecasts("no2", changed(readings, ..., "no2", traffic), sites, 28 * DAY - 1, 28 * DAY - 1)[0, :, 0]
    assert predicted[:, DAY : 2 * DAY].mean() < 0.95 * np.delete(predicted, np.s_[DAY : 2 * DAY], axis=1).mean()


@pytest.mark.parametrize("half_width", [4, 30])
def test_each_station_learns_the_width_that_its_own_errors_need(half_width):
    card = Bundle.load(starter_path("pm25")).card
    inputs = msgspec.structs.replace(card.inputs, horizon_h=1)
    calibration = Calibration(msgspec.structs.replace(card, inputs=inputs, calibration=Pooled([0], [0])))
    values = np.tile(100 + half_width * np.float32([0, -1, 0, 1])[:, None], (2, 1, 1))
    raw = RawForecast(values, np.zeros(2), np.zeros((2, 1)), np.zeros((2, 1), np.float32))
    covered = []
    for observed in np.random.default_rng(0).normal(100, [6, 12], (2500, 2)):
        published, record = calibration.apply(np.arange(2), raw)
        covered.append((published[:, 1, 0] <= observed) & (observed <= published[:, 3, 0]))
        calibration.learn(observed, record)
    assert np.mean(covered[1000:], axis=0) == pytest.approx(0.8, abs=0.025)
