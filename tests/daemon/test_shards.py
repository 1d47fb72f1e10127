"""Several daemons on one broker say what one daemon says."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from aircast.core.errors import InputError
from aircast.daemon.ingest.shards import Shard
from aircast.daemon.setup import Setup
from aircast.demo.replay import SAMPLE
from aircast.io.sites import read_sites
from aircast.models.inputs.history import History
from aircast.models.inputs.neighbours import Neighbours
from aircast.settings import load_settings
from tests.daemon.test_replay import heard, messages
from tests.harness import HOUR, Broker, Daemon, aircast, reading, stamp, until

RULES = 'zone = "Asia/Shanghai"\nrules = "china"\n'
FAR_APART = "station,latitude,longitude,shard\na,50,8,west\nb,50,8.1,east\nc,50,30,east\n"


def replay(folder, sample, stations, shards):
    """A client that has heard every forecast and warning."""
    folder.mkdir()
    with Broker(folder / "broker") as broker:
        client = broker.client("aircast/forecasts/#", "aircast/warnings/#")
        options = [["--shard", shard] for shard in shards] or [[]]
        daemons = [
            Daemon(folder / str(number), broker.url, "--stations", stations, *own, settings=RULES).start(wait=False)
            for number, own in enumerate(options)
        ]
        try:
            until(lambda: all(daemon.metric("aircast_broker_connected") for daemon in daemons), 60)
            for message in messages(sample):
                client.observe(*message)
            for station in sample.station.unique():  # the next hour ends the last one's revisions
                client.observe(station, reading(sample.hour.max() + 1))
            for station in sample.station.unique():
                client.forecast(station, sample.hour.max() + 1, "o3")
        finally:
            for daemon in daemons:
                daemon.stop()
    return client


def test_three_shards_give_the_forecasts_and_warnings_of_one_daemon(tmp_path):
    sample = pd.read_parquet(SAMPLE / "beijing.parquet")
    sample["hour"] = (sample.time - pd.Timestamp(0, tz="UTC")) // pd.Timedelta("1h")
    sample = sample[(sample.hour < sample.hour.min() + 30) & (np.random.default_rng(0).random(len(sample)) > 0.05)]
    sample = sample.sort_values(["hour", "station"])
    sites = pd.read_csv(SAMPLE / "stations.csv")
    sites.assign(shard=sites.index % 3, area=sites.index % 6).to_csv(tmp_path / "stations.csv", index=False)

    one = replay(tmp_path / "one", sample, tmp_path / "stations.csv", [])
    three = replay(tmp_path / "three", sample, tmp_path / "stations.csv", "012")
    last = stamp(sample.hour.max())
    for client in (one, three):
        client.warnings = {
            topic: (body["state"], body.get("stations"), body.get("threshold"))
            for topic, body in client.messages
            if "/warnings/" in topic and body["origin"] <= last
        }
        client.messages = [message for message in client.messages if "/forecasts/" in message[0]]
    assert three.warnings == one.warnings
    assert len(one.warnings) == 6 * (12 + 6)  # pollutants, stations and areas
    received = [(topic, body["origin"], body["revision"]) for topic, body in three.messages]
    assert len(received) == len(set(received))  # no station has two daemons
    for pollutant in ("pm25", "o3"):
        pd.testing.assert_frame_equal(heard(three, pollutant).loc[:last], heard(one, pollutant).loc[:last], atol=0.11)


def test_stations_without_coordinates_are_guests_of_each_others_shards(tmp_path):
    (tmp_path / "stations.csv").write_text(FAR_APART + "d,,,west\ne,,,north\n")
    sites = read_sites(tmp_path / "stations.csv")
    guests = {name: Shard.of(SimpleNamespace(shard=name), sites, []).guests for name in ("west", "east", "north")}
    assert guests == {"west": {"b", "e"}, "east": {"a"}, "north": {"d"}}


def test_a_shard_counts_the_whole_networks_stations_without_coordinates(tmp_path):
    table = "station,latitude,longitude,shard\n" + "".join(f"s{row},,,{'ab'[row % 2]}\n" for row in range(70))
    (tmp_path / "stations.csv").write_text(table)
    setup = Setup.read(load_settings(stations=tmp_path / "stations.csv", shard="a"))
    history = History(HOUR, HOUR)
    history.add_stations(sorted(setup.served))
    history.first_hour[:] = HOUR
    assert not len(Neighbours(setup.bundles[0].card.inputs, setup.sites).unplaced(history)[0])
    assert not setup.shard.guests


def test_a_shard_hears_only_its_stations_and_their_neighbours(client, launch, tmp_path):
    (tmp_path / "stations.csv").write_text(FAR_APART)
    daemon = launch("--stations", tmp_path / "stations.csv", "--shard", "west")
    for station in "cba":
        client.observe(station, reading(HOUR))
    client.forecast("a", HOUR)
    assert daemon.metric("aircast_messages_total") == 2
    assert not client.forecasts("b")
    lines = aircast("stations", "list", "--state-dir", daemon.state).stdout.splitlines()
    assert [line.split("\t")[:2] for line in lines[1:]] == [["a", "active"], ["b", "guest"]]


@pytest.mark.parametrize(
    ("stations", "complaint"),
    [
        (FAR_APART.replace("west", "West"), "no station has 'west'"),
        (FAR_APART + "d,51,8,\n", "'d' has nothing in the column `shard`"),
        ("station,area,shard\na,town,west\nb,town,east\n", "the area 'town' lies in the shards"),
    ],
)
def test_a_file_that_leaves_a_station_or_an_area_without_one_daemon_is_refused(tmp_path, stations, complaint):
    (tmp_path / "stations.csv").write_text(stations)
    with pytest.raises(InputError, match=complaint):
        Setup.read(load_settings(stations=tmp_path / "stations.csv", shard="west"))


def test_a_shard_subscribes_to_names_as_topics_spell_them(tmp_path):
    (tmp_path / "stations.csv").write_text(
        "station,latitude,longitude,shard\nOak/Elm,,,west\nPier #2,,,west\nc,50,8,east\n"
    )
    setup = Setup.read(load_settings(stations=tmp_path / "stations.csv", shard="west"))
    readings = [each for each in setup.filters if "/observations/" in each]
    assert readings == ["aircast/observations/Oak%2FElm", "aircast/observations/Pier %232"]
