"""The daemon's start, memory, latency and idle cost, and the speed of `import`. Needs Mosquitto and an idle machine.

python -m benchmarks.daemon [--settings TOML]
"""

import argparse
import json
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from aircast.core.pollutants import POLLUTANTS
from tests.harness import HOUR, Broker, Daemon, aircast, stamp

LEVELS = {"pm25": 40, "pm10": 60, "o3": 60, "no2": 30, "so2": 8, "co": 600, "temperature": 12, "dew_point": 4}
LEVELS |= {"wind_speed": 2.5, "wind_direction": 180, "precipitation": 0.1, "relative_humidity": 60}
random = np.random.default_rng(0)


def table(stations: int, hours: int) -> pd.DataFrame:
    times = pd.date_range(end=stamp(HOUR), periods=hours, freq="h")
    index = pd.MultiIndex.from_product([times, [f"s{n}" for n in range(stations)]], names=["time", "station"])
    values = {name: (level * random.uniform(0.7, 1.3, len(index))).round(1) for name, level in LEVELS.items()}
    return pd.DataFrame(values, index).reset_index()


def reading(hour: int) -> dict[str, object]:
    return {"time": stamp(hour), **{name: round(level * random.uniform(0.7, 1.3), 1) for name, level in LEVELS.items()}}


def time_import(path: Path, state_dir: Path) -> float:
    start = time.perf_counter()
    aircast("import", "--observations", path, "--state-dir", state_dir)
    return time.perf_counter() - start


class Listener:
    """Wakes at once when a message comes, where the tests' client would poll."""

    def __init__(self, broker: Broker) -> None:
        self.client = broker.client("aircast/status/+", "aircast/forecasts/s0/+")
        self.heard = threading.Semaphore(0)
        self.client.paho.on_message = lambda _, __, m: b"offline" in m.payload or self.heard.release()

    def wait(self, messages: int = 1) -> None:
        for _ in range(messages):
            assert self.heard.acquire(timeout=60)


@contextmanager
def started(folder: Path, settings: str) -> Iterator[tuple[Daemon, Listener, float]]:
    with Broker(folder.parent / "broker") as broker:
        listener, daemon = Listener(broker), Daemon(folder, broker.url, settings=settings)
        start = time.perf_counter()
        daemon.start(wait=False)
        listener.wait()
        yield daemon, listener, time.perf_counter() - start
        daemon.stop()


def start_s(folder: Path, settings: str) -> float:
    times = []
    for _ in range(5):
        with started(folder, settings) as (_, _, seconds):
            times.append(seconds)
    return statistics.median(times)


def cpu_s(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # Linux's clock_getcpuclockid, which is finer than /proc's 10 ms


def peak_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def measure(scratch: Path, settings: str) -> Iterator[tuple[str, float]]:
    million = table(100, 10_000)
    million.to_parquet(scratch / "million.parquet")
    million.to_csv(scratch / "million.csv", index=False)
    yield "import_million_csv_s", time_import(scratch / "million.csv", scratch / "csv")
    yield "import_million_parquet_s", time_import(scratch / "million.parquet", scratch / "year/state")
    yield "start_empty_s", start_s(scratch / "empty", settings)
    yield "start_100_stations_14_months_s", start_s(scratch / "year", settings)

    with started(scratch / "empty", settings) as (daemon, listener, _):
        listener.client.observe("s0", [reading(hour) for hour in range(HOUR - 400, HOUR + 1)])
        listener.wait(len(POLLUTANTS))
        latencies = []
        for hour in range(HOUR + 1, HOUR + 201):
            time.sleep(0.02)
            payload, start = json.dumps(reading(hour)), time.perf_counter()
            listener.client.paho.publish("aircast/observations/s0", payload, qos=1)
            listener.wait(len(POLLUTANTS))
            latencies.append(time.perf_counter() - start)
        yield "reading_to_six_forecasts_ms", 1000 * statistics.median(latencies)

    with started(scratch / "year", settings) as (daemon, listener, _):
        for hour in range(HOUR + 1, HOUR + 25):
            for station in range(100):
                listener.client.observe(f"s{station}", reading(hour))
        time.sleep(3)
        before = cpu_s(daemon.process.pid)
        time.sleep(20)
        yield "idle_percent_of_a_core", 100 * (cpu_s(daemon.process.pid) - before) / 20
        yield "peak_mb_100_stations", peak_mb(daemon.process.pid)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", default="", help="lines of a settings file")
    with tempfile.TemporaryDirectory() as folder:
        for name, figure in measure(Path(folder), parser.parse_args().settings):
            print(f"{name:34}{figure:8.2f}", flush=True)
