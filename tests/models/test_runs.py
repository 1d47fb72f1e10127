"""Model runs: what each origin sees of each provider, and which runs are left out."""

import numpy as np
import pytest

from aircast.core.pollutants import POLLUTANTS
from aircast.core.records import Readings, Run
from aircast.core.variables import COLUMN, VARIABLES
from aircast.models.bundle import Bundle, load_bundles
from aircast.models.forecaster import Forecaster
from aircast.models.inputs.history import History
from aircast.models.inputs.runs import ModelRuns
from aircast.models.runtimes.cpu import OnnxRuntime
from tests.harness import HOUR
from tests.models.test_bundle import RELEASED

ALONE = np.zeros(1, int)
USUAL = {"pm25": 60, "pm10": 90, "o3": 80, "no2": 30, "so2": 10, "co": 700, "temperature": 8, "dew_point": 3}
USUAL |= {"relative_humidity": 70, "pressure": 1000, "wind_speed": 3, "boundary_layer_height": 500}
WAVE = 1 + 0.02 * np.sin(np.arange(400) / 3.82)


def run(issued_h, provider="default", start_h=None, hours=72, **levels):
    values = {name: level * np.ones(hours) for name, level in levels.items()}
    return Run("a", (HOUR + issued_h) * 3600, HOUR + (issued_h if start_h is None else start_h), values, None, provider)


def history(runs, observed=USUAL):
    """From 100 hours before HOUR to 300 after."""
    values = np.full((len(WAVE), len(VARIABLES)), np.nan)
    for name, level in observed.items():
        values[:, COLUMN[name]] = level + (level * (WAVE - 1) if name != "pressure" else WAVE)
    hours = HOUR - 100 + np.arange(len(WAVE))
    return History.of(Readings(["a"], 0 * hours, hours, values, np.zeros(values.shape, np.uint16), [""]), runs)


def left_out(runs, **options):
    found = history(runs, **options).runs.implausible.get(0, [])
    return {each.issued_at // 3600 - HOUR: set(each.variables) for each in found}


def test_providers_are_never_spliced():
    runs = history(
        [run(0, "camx", hours=6, pm25=50), run(1, "cams", hours=3, pm25=90), run(1, "sky", temperature=5)]
    ).runs
    assert runs.providers() == ["cams", "camx", "sky"] and runs.providers(["pm25"]) == ["cams", "camx"]
    nan = np.nan
    np.testing.assert_equal(runs.by_provider(["pm25"], ALONE, HOUR + 1, 0, 4)[0, :, 0], [[90, 90, nan, nan], [50] * 4])
    one = runs.window(["temperature", "pm25"], ALONE.repeat(2), HOUR + np.array([1, 3]), 0, 3)
    np.testing.assert_equal(one, [[[5, 5, 5], [90, 90, nan]], [[5, 5, 5], [50, 50, nan]]])


@pytest.mark.parametrize("late_h", [0, 30])
def test_the_past_shows_what_was_forecast_and_later_runs_only_fill_its_gaps(late_h):
    first = run(0, hours=10, o3=50)._replace(arrived_at=(HOUR + late_h) * 3600)
    runs = history([first, run(12, start_h=8, o3=70), run(14, start_h=8, o3=90)]).runs
    assert runs.by_provider(["o3"], ALONE, HOUR + 30, 23, 0)[0, 0, 0, :8].tolist() == [50, 50, 70, 70, 70, 70, 90, 90]
    assert (runs.window(["o3"], ALONE, HOUR + 30, 23, 0) == 90).all()  # as inputs of version 1 were defined
    assert np.isnan(runs.window(["o3"], ALONE, HOUR + 10, 1, 5)).all()


@pytest.mark.parametrize("pollutant", POLLUTANTS)
@pytest.mark.parametrize("scale", [0, 1 / 1960, 1 / 1000, 1e-9, 1000])
@pytest.mark.parametrize("evidence", ["observations", "earlier runs"])
def test_a_run_in_another_unit_is_left_out_and_the_one_before_goes_on(pollutant, scale, evidence):
    level = USUAL[pollutant]
    runs = [run(24, **{pollutant: level * scale, "temperature": 9}), run(48, **{pollutant: level * scale})]
    if evidence == "observations":
        assert left_out(runs) == {24: {pollutant}, 48: {pollutant}}
    else:
        seen = history([run(0, **{pollutant: level}), *runs], observed={"pressure": 1000}).runs
        assert seen.window([pollutant, "temperature"], ALONE, HOUR + 50, 0, 1).ravel().tolist() == [level, 9]
        assert seen.issued(["default"], [pollutant], ALONE, HOUR + 50).item() == HOUR * 3600


@pytest.mark.parametrize(
    "wrong",
    [{"temperature": 281}, {"temperature": 46}, {"relative_humidity": 0.7}, {"pressure": 1e5}, {"wind_speed": 0}],
)
def test_weather_in_another_unit_is_left_out(wrong):
    assert left_out([run(0, **USUAL | wrong)]) == {0: set(wrong)}


def test_a_job_that_crashed_halfway_loses_even_the_variables_that_may_be_zero():
    crashed = run(0, temperature=8, wind_speed=3, precipitation=0, cloud_cover=50)
    for series in crashed.values.values():
        series[40:] = 0
    assert left_out([crashed], observed={"pm25": 60}) == {0: set(crashed.values)}


@pytest.mark.parametrize(
    "right",
    [
        {"pm25": 4, "wind_speed": 20, "precipitation": 5},
        {"pm25": 900, "pm10": 2500},
        {"temperature": -12, "dew_point": -20},
        {"temperature": 0, "precipitation": 0.0, "cloud_cover": 0, "wind_speed": 0.2},
        {"precipitation": 0, "cloud_cover": 0},
    ],
)
def test_a_gale_smoke_or_a_frost_is_believed(right):
    assert left_out([run(0, **USUAL), run(24, **right)]) == {}


def test_a_model_without_fires_is_still_used_in_smoke():
    made = history([], observed={"pm25": 400})
    made.runs.put(0, [run(0, pm25=8)], HOUR, HOUR, lambda *_: np.array([[400.0]]))
    assert made.runs.implausible
    made.runs.put(0, [run(0, pm25=8), run(24, pm25=8)], HOUR, HOUR + 24, lambda *_: np.array([[10.0], [400.0]]))
    assert not made.runs.implausible


def test_each_implausible_run_is_reported_once():
    made, runs = history([]), [run(0, o3=0)]
    assert [len(made.put_runs([0], [runs])) for _ in range(2)] == [1, 0]


def test_old_runs_are_judged_by_the_air_of_their_own_day():
    """Smoke has lasted ten days, and the provider was right before it too."""
    hours = np.arange(HOUR - 30 * 24, HOUR + 1)
    values = np.full((len(hours), len(VARIABLES)), np.nan)
    values[:, COLUMN["pm25"]] = np.where(hours < HOUR - 240, 7, 300) * (1 + 0.1 * np.sin(hours))
    readings = Readings(["a"], 0 * hours, hours, values, np.zeros(values.shape, np.uint16), [""])
    runs = [run(-24 * day, pm25=6 if day > 10 else 200) for day in range(27, 0, -1)]
    assert not History.of(readings, runs, HOUR, HOUR).runs.implausible


def test_a_pollutant_that_is_not_wanted_does_not_disturb_a_providers_weather():
    runs = ModelRuns(["pm25", "temperature"])
    runs.put(0, [run(-24 * day, o3=50, temperature=day) for day in range(20, 0, -1)], HOUR, HOUR)
    assert (runs.window(["temperature"], ALONE, HOUR, 1, 24) == 1).all()


def test_a_run_with_a_wrong_year_costs_only_itself():
    runs = history(
        [run(0, o3=80), run(1, start_h=400_000, o3=70), run(400_000, o3=60), run(2, start_h=-400_000, o3=50)]
    ).runs
    assert runs.window(["o3"], ALONE, HOUR + 5, 0, 1).item() == 80


def test_a_released_bundle_reads_one_provider_and_says_which():
    bundle = Bundle.load(RELEASED)

    def forecast(*runs):
        return Forecaster(bundle, OnnxRuntime(bundle), {}).forecast(history(runs), ALONE, HOUR + 5)

    alone, both = forecast(run(0, pm25=50)), forecast(run(0, pm25=50), run(3, "cams", pm25=90))
    assert (alone.values == both.values).all() and (alone.values != forecast().values).any()
    assert both.runs.providers == ("default", "cams") and both.runs.values[0, :, 0].tolist() == [50, 90]
    assert both.runs.issued_at.tolist() == [[HOUR * 3600, 0]] and both.model_run == HOUR * 3600
    stopped = forecast(run(-90, pm25=50), run(3, "cams", pm25=90))
    assert stopped.runs.issued_at.tolist() == [[0, (HOUR + 3) * 3600]]


def test_pollutants_that_share_the_weather_get_the_forecasts_that_each_gets_alone(readings, sites):
    past = readings.take(readings.hour < readings.hour.min() + 300)
    origin = int(past.hour.max())
    gale = {"wind_speed": np.full(96, 12.0), "temperature": np.full(96, 9.0)}
    made = History.of(past, [Run(name, origin * 3600, origin, gale, None, "sky") for name in past.names[:5]])
    forecasters = [Forecaster(bundle, OnnxRuntime(bundle), sites) for bundle in load_bundles([])]
    jobs = [(each, np.arange(4) + start) for start in (0, 4) for each in forecasters]
    alone = [each.forecast(made, stations, origin).values for each, stations in jobs]
    with made.sharing():
        np.testing.assert_equal([each.forecast(made, stations, origin).values for each, stations in jobs], alone)
    assert len(forecasters) == len(POLLUTANTS) and made.memo("any") is None
