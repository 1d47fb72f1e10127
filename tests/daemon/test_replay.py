"""Real history through a real broker: the daemon agrees with the backtest, also when it is killed."""

import random
import threading
import time

import numpy as np
import pandas as pd
import pytest

from aircast.demo.replay import SAMPLE
from aircast.models.bundle import starter_path
from tests.harness import aircast, stamp, until

KEYS, SERIES = ["origin", "station", "lead_h"], ["value", "q10", "q50", "q90"]
STATIONS = SAMPLE / "stations.csv"


@pytest.fixture(scope="module")
def sample():
    """Five days of four stations, with gaps: single hours, one pollutant for long, and the whole network."""
    table = pd.read_parquet(SAMPLE / "beijing.parquet")
    table = table[table.station.isin(["Wanliu", "Dongsi", "Tiantan", "Gucheng"])]
    table["hour"] = (table.time - pd.Timestamp(0, tz="UTC")) // pd.Timedelta("1h")
    step = table.hour - table.hour.min()
    table.loc[(table.station == "Dongsi") & step.between(20, 80), "o3"] = np.nan
    kept = (step < 120) & ~step.between(90, 92) & (np.random.default_rng(0).random(len(table)) > 0.05)
    return table[kept].sort_values(["hour", "station"]).reset_index(drop=True)


def messages(table):
    for row in table.to_dict("records"):
        values = {name: value for name, value in row.items() if isinstance(value, float) and value == value}
        yield row["station"], {"time": stamp(row["hour"]), **values}


def heard(client, pollutant):
    """The last revisions, as a table."""
    bodies = [body for topic, body in client.messages if body and topic.endswith(f"/{pollutant}")]
    last = {(body["origin"], body["station"]): body for body in sorted(bodies, key=lambda body: body["revision"])}
    table = pd.DataFrame(last.values()).assign(lead_h=[range(1, 97)] * len(last)).explode(["lead_h", *SERIES])
    table = table.assign(origin=pd.to_datetime(table.origin), lead_h=table.lead_h.astype(int))
    return table.set_index(KEYS)[SERIES].astype(float).sort_index()


def assert_same_as_backtest(client, sample, folder, *options):
    sample.drop(columns="hour").to_parquet(folder / "observations.parquet")
    span = ["--from", stamp(sample.hour.min()), "--to", stamp(sample.hour.max())]
    for pollutant in ("pm25", "o3"):
        inputs = ["--observations", folder / "observations.parquet", "--stations", STATIONS, *options]
        aircast("backtest", starter_path(pollutant), *inputs, *span, "--out", folder / "backtest.parquet")
        expected = pd.read_parquet(folder / "backtest.parquet").astype({"station": str}).set_index(KEYS).sort_index()
        live = heard(client, pollutant).loc[: stamp(sample.hour.max())]
        assert live.index.tolist() == expected.index.tolist()
        np.testing.assert_allclose(live, expected[SERIES], atol=0.11)  # batches of other sizes may round the other way


def finish(client, sample):
    """Wait for the last hour's final revisions, by opening the next one."""
    client.observe("end", {"time": stamp(sample.hour.max() + 1), "pm25": 1})
    client.forecast("end", sample.hour.max() + 1)


def test_a_replay_with_model_runs_equals_the_backtest(client, launch, sample, tmp_path):
    launch("--stations", STATIONS)
    runs = []
    for issued in range(sample.hour.min() + 5, sample.hour.max(), 24):
        hours = np.arange(issued - 5, issued + 60)
        levels = {"o3": (60 + 40 * np.sin(hours / 24 * 2 * np.pi) + issued % 11).round(1), "pm25": 20.0 + hours % 30}
        run = {"issued_at": stamp(issued), "start": stamp(hours[0])}
        client.send("aircast/model-runs/Wanliu", run | {name: values.tolist() for name, values in levels.items()})
        runs.append(
            pd.DataFrame({"issued_at": stamp(issued), "time": map(stamp, hours), "station": "Wanliu", **levels})
        )
    pd.concat(runs).to_csv(tmp_path / "runs.csv", index=False)
    for message in messages(sample):
        client.observe(*message)
    finish(client, sample)
    assert_same_as_backtest(client, sample, tmp_path, "--model-runs", tmp_path / "runs.csv")


def test_a_daemon_judges_a_provider_by_four_weeks_as_the_backtest_does(client, launch, tmp_path):
    table = pd.read_parquet(SAMPLE / "beijing.parquet").query("station in ['Wanliu', 'Dongsi']")
    last = (table.time.max() - pd.Timestamp(0, tz="UTC")) // pd.Timedelta("1h") - 30
    table = table.assign(pm25=table.pm25.ffill())
    issued = table.time.iloc[:: 2 * 24].drop_duplicates()
    runs = pd.concat(
        table[table.time.between(at, at + pd.Timedelta("71h"))][["time", "station", "pm25", "temperature"]]
        .assign(issued_at=at)
        .eval(f"pm25 = pm25 * {1 + at.day % 3}")
        for at in issued[issued <= stamp(last)]
    )
    runs.to_parquet(tmp_path / "runs.parquet")
    table[table.time <= stamp(last)].to_parquet(tmp_path / "observations.parquet")
    inputs = ["--observations", tmp_path / "observations.parquet", "--model-runs", tmp_path / "runs.parquet"]
    daemon = launch()
    aircast("import", *inputs, "--state-dir", daemon.state)
    client.observe("other", {"time": stamp(last), "pm25": 1})
    live = client.forecast("Wanliu", last)["value"]
    span = ["--from", stamp(last), "--to", stamp(last)]
    aircast("backtest", "starter:pm25", *inputs, *span, "--out", tmp_path / "backtest.parquet")
    expected = pd.read_parquet(tmp_path / "backtest.parquet").query("station == 'Wanliu'").value
    np.testing.assert_allclose(live, expected, atol=0.11)


def test_twenty_kills_lose_no_reading_and_no_forecast(client, launch, sample, tmp_path):
    daemon, chance, feed = launch("--stations", STATIONS), random.Random(0), list(messages(sample))
    for part in np.array_split(np.arange(len(feed)), 20):
        sender = threading.Thread(target=lambda part=part: [client.observe(*feed[index]) for index in part])
        sender.start()
        time.sleep(chance.uniform(0, 0.08))
        daemon.kill()
        sender.join()
        daemon.start()
    finish(client, sample)
    until(lambda: not daemon.metric("aircast_outbox_messages"))

    stored = daemon.export("observations").query("station != 'end'").astype({"station": str})
    stored = stored.sort_values(["time", "station"]).reset_index(drop=True)
    pd.testing.assert_frame_equal(stored[sample.columns[:-1]], sample.iloc[:, :-1], check_dtype=False)
    assert_same_as_backtest(client, sample, tmp_path)
    received = {}
    for topic, body in client.messages:
        if body and "origin" in body:
            assert received.setdefault((topic, body["origin"], body["revision"]), body) == body
