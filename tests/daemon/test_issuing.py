"""When forecasts go out, and what they say of their inputs."""

import signal
import time

import numpy as np

from tests.harness import HOUR, aircast, reading, stamp, until


def history(last, hours=24):
    return [reading(hour) for hour in range(last - hours + 1, last + 1)]


def test_backfill_gives_one_retained_forecast_in_the_published_form(broker, client, launch):
    daemon = launch()
    client.observe("a", history(HOUR))
    forecast = client.forecast("a", HOUR)
    assert client.forecast("a", HOUR, "o3")["inputs"]["observed_hours"] == 12
    series = {name: np.array(forecast.pop(name)) for name in ("value", "q10", "q50", "q90")}
    assert forecast.pop("model").startswith("msaformer-")
    assert (
        forecast.items()
        >= {
            "station": "a",
            "pollutant": "pm25",
            "unit": "ug/m3",
            "origin": stamp(HOUR),
            "start": stamp(HOUR + 1),
            "issued_at": stamp(HOUR + 1),
            "revision": 0,
            "expires_at": stamp(HOUR + 2).replace(":00:00", ":30:00"),
            "provisional": True,
            "inputs": {"observed_hours": 5, "newest_observation": stamp(HOUR), "model_run": None, "providers": {}},
        }.items()
    )
    assert all(values.shape == (96,) for values in series.values())
    assert (np.diff([np.zeros(96), series["q10"], series["q50"], series["q90"]], axis=0) >= 0).all()
    assert broker.client("aircast/forecasts/a/pm25").forecast("a", HOUR)
    daemon.stop()
    until(lambda: client.messages[-1][1] == {"state": "offline"})
    assert len(client.forecasts("a")) == 1


def test_a_forecast_waits_for_what_reported_last_hour_and_late_inputs_revise_it(client, launch):
    daemon = launch(clock="wall", settings="deadline_minutes = 59.99")
    origin = int(time.time() // 3600) - 1
    client.observe("a", [reading(origin - 1, pm25=20, temperature=5), reading(origin, pm25=25)])
    client.observe("b", [reading(origin - 1, pm25=20), reading(origin, pm25=25)])
    client.forecast("b", origin)
    assert not client.forecasts("a")
    client.observe("a", reading(origin, temperature=6))
    first = client.forecast("a", origin)

    for value in (60, 70, 80):
        client.observe("a", reading(origin, pm25=value))
    assert client.forecast("a", origin, revision=1)["value"][0] > first["value"][0] + 20
    assert len(client.forecasts("a")) == 2
    assert not client.forecasts("a", "o3")
    assert daemon.get("/healthz")[0] == 200


def test_a_forecast_waits_for_its_neighbours_only(client, launch, tmp_path):
    (tmp_path / "stations.csv").write_text("station,latitude,longitude\na,40,116\nb,40.01,116\n")
    launch("--stations", tmp_path / "stations.csv", clock="wall", settings="deadline_minutes = 59.99")
    origin = int(time.time() // 3600) - 1
    for station, last in (("b", origin - 1), ("a", origin), ("alone", origin)):
        client.observe(station, history(last))
    client.forecast("alone", origin)
    assert not client.forecasts("a")
    client.observe("b", reading(origin))
    client.forecast("a", origin)


def test_alike_stations_without_coordinates_revise_each_other_but_do_not_wait(client, launch):
    launch(clock="wall", settings="deadline_minutes = 59.99")
    origin, random = int(time.time() // 3600) - 1, np.random.default_rng(0)
    air = (30 * np.exp(np.convolve(random.normal(0, 0.1, 260), np.ones(12), "valid"))).round(1)
    for station, last in (("b", origin - 1), ("a", origin)):
        client.observe(station, [reading(origin - age, pm25=air[age]) for age in range(240, origin - last - 1, -1)])
    first = client.forecast("a", origin)
    client.observe("b", reading(origin, pm25=2 * air[0]))
    assert client.forecast("a", origin, revision=first["revision"] + 1)["value"][2] > first["value"][2]


def test_past_the_deadline_a_late_station_is_forecast_from_the_clock(client, launch):
    launch(clock="wall", settings="deadline_minutes = 0")
    origin = int(time.time() // 3600) - 1
    for hour in range(origin - 6, origin - 2):
        client.observe("a", reading(hour))
    inputs = client.forecast("a", origin)["inputs"]
    assert inputs == {"observed_hours": 2, "newest_observation": stamp(origin - 3), "model_run": None, "providers": {}}


def test_silence_is_per_pollutant_widens_the_interval_and_then_clears_it(broker, client, launch):
    launch(settings="silence_hours = 6")
    client.observe("a", history(HOUR))
    for hour in range(HOUR + 1, HOUR + 9):
        client.observe("a", reading(hour, o3=40 + hour % 3))
    client.forecast("a", HOUR + 8, "o3")
    fresh, *_, last, cleared = client.forecasts("a")
    assert (last["origin"], last["inputs"]["newest_observation"], cleared) == (stamp(HOUR + 6), stamp(HOUR), None)
    assert last["q90"][0] - last["q10"][0] > fresh["q90"][0] - fresh["q10"][0]
    late = broker.client("aircast/forecasts/#")
    late.forecast("a", HOUR + 8, "o3")
    assert not late.forecasts("a")


def test_a_run_is_used_only_from_the_origin_in_which_it_was_issued(client, launch):
    launch()
    client.observe("a", history(HOUR))
    issued_at = stamp(HOUR + 1).replace(":00:00", ":10:00")
    client.send("aircast/model-runs/a", {"issued_at": issued_at, "start": stamp(HOUR), "o3": [70, None] + [80] * 70})
    client.observe("a", reading(HOUR + 1))
    assert client.forecast("a", HOUR + 1, "o3")["inputs"]["model_run"] == issued_at
    assert [body["inputs"]["model_run"] for body in client.forecasts("a", "o3")] == [None, issued_at]
    assert client.forecast("a", HOUR + 1)["inputs"]["model_run"] is None


def test_the_cap_spares_configured_stations_and_silent_ones_free_their_place(client, launch, tmp_path):
    (tmp_path / "stations.csv").write_text("station,latitude,longitude\nknown,40,116\n")
    daemon = launch("--stations", tmp_path / "stations.csv", settings="max_stations = 1\nidle_station_days = 3")
    for station in ("first", "second", "known"):
        client.observe(station, reading(HOUR))
    client.observe("known", [reading(HOUR + 100)])
    client.observe("third", reading(HOUR + 100))
    client.forecast("third", HOUR + 100)
    assert daemon.metric("aircast_rejected_total", reason="too_many_stations") == 1
    assert set(daemon.export("observations").station) == {"first", "known", "third"}


def test_import_and_retire_reach_a_running_daemon(client, launch, tmp_path):
    daemon = launch()
    (tmp_path / "old.csv").write_text(f"time,station,pm25\n{stamp(HOUR - 1)},a,12\n{stamp(HOUR)},a,14\n")
    aircast("import", "--observations", tmp_path / "old.csv", "--state-dir", daemon.state)
    assert client.forecast("a", HOUR)["inputs"]["observed_hours"] == 2

    aircast("stations", "retire", "a", "--state-dir", daemon.state)
    until(lambda: client.forecasts("a")[-1] is None)
    assert f"a\tretired\t{stamp(HOUR)}\tpm25" in aircast("stations", "list", "--state-dir", daemon.state).stdout
    client.observe("a", reading(HOUR + 1))
    assert client.forecast("a", HOUR + 1)["inputs"]["observed_hours"] == 3


def test_old_forecasts_keep_only_their_fixed_leads(client, launch):
    daemon = launch(settings="keep_forecast_days = 1")
    for hour in range(HOUR, HOUR + 27):
        client.observe("a", reading(hour, pm25=30 + hour % 7))
        if hour == HOUR:
            until(lambda: daemon.metric("aircast_forecasts_published_total"))
    client.forecast("a", HOUR + 26)
    by_origin = dict(list(daemon.export("forecasts").groupby("origin")))
    oldest, *_, newest = by_origin.values()
    assert len(by_origin) == 27
    assert oldest.lead_h.tolist() == [1, 3, 6, 12, 24, 48, 96]
    assert oldest.q90.tolist() == [client.forecast("a", HOUR)["q90"][lead - 1] for lead in oldest.lead_h]
    assert newest.value.tolist() == client.forecast("a", HOUR + 26)["value"]


def test_the_setting_pollutants_narrows_what_is_forecast_and_clears_the_rest(client, launch):
    daemon = launch()
    client.observe("a", reading(HOUR))
    client.forecast("a", HOUR, "o3")
    daemon.config.write_text('pollutants = ["pm25"]')
    daemon.process.send_signal(signal.SIGHUP)
    until(lambda: client.forecasts("a", "o3")[-1] is None)
    client.observe("a", reading(HOUR + 1))
    client.forecast("a", HOUR + 1)
    daemon.stop()
    assert {body and body["origin"] for body in client.forecasts("a", "o3")} == {stamp(HOUR), None}
