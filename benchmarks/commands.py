"""The CPU time and peak memory of every command that reads data, and the CPU time of every HTTP route.

python -m benchmarks.commands [--stations 100 1000]      Needs Mosquitto and GNU time.

A network has 30 days of 12 variables and of daily model runs, and the daemon has forecast its last hours.
"""

import argparse
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

from aircast.cli.state import ExportTable
from aircast.daemon.web.routes import KEEP_S
from aircast.io.tables import write_table
from benchmarks.daemon import cpu_s, peak_mb, random, reading, table
from benchmarks.grids import USED
from benchmarks.page import SETTINGS, await_forecasts, burst_s
from tests.harness import AIRCAST, HOUR, Broker, Daemon
from tests.io.grids import build
from tests.providers.service import Service

DAYS, FORECAST_H, RUN_H, CELLS, AREA_SIZE = 30, 12, 72, 60, 20
TOKEN = "a-token-for-this-benchmark"
IMPORTS = (
    "import --observations history.csv --dry-run",
    "import --observations history.csv",
    "import --observations history.parquet --replace",
    "import --model-runs runs.parquet",
)
ON_THE_STATE = (
    *(f"export {each.value} --out {each.value}.parquet" for each in ExportTable),
    "export observations --out observations.csv",
    "export forecasts --pollutant pm25 --out pm25.parquet",
    "report --out report.html",
    "edition --out edition",
    "amend note --text Smoke --name A --reason Fire",
    "amend list",
    "invalidate s0 --from 2025-11-20 --reason Fault",
    "stations list",
    "stations retire s1",
    "doctor --broker {broker}",
    "backup",
    "restore",
)
ON_FILES = (
    "report pm25.parquet --pollutant pm25 --observations observations.parquet --out report.html",
    "publish-run camx.nc --stations stations.csv --delay 6 --broker {broker}",
    "fetch --config fetch.toml --provider weather --from 2025-03-01 --to 2025-03-03 --out fetched.parquet",
    "listen --count {stations} --broker {broker}",
)
API = "network warnings overview station?name=s0 why?name=s0&pollutant=pm25 areas amendments?area=a0"
ROUTES = ("/", "/healthz", "/metrics", "/openapi.json", "/draft.html", *(f"/api/v1/{name}" for name in API.split()))
NOTE = b'{"action": "note", "name": "A", "reason": "Fire", "text": "Haze"}'
UNSHOWN = r" --(broker|config|count|delay|name|provider|reason|stations|text) \S+"  # in the table

Rows = Iterator[tuple[str, str]]


def cost(command: str, folder: Path) -> str:
    """GNU time runs it, since a child of this process would start with this one's peak memory."""
    timed = ["time", "-f", "%U %S %M", *AIRCAST, *command.split()]
    done = subprocess.run(timed, cwd=folder, capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr
    user, system, peak_kib = map(float, done.stderr.splitlines()[-1].split())
    return f"{user + system:.1f} s, {peak_kib / 1024:.0f} MB"


def write_files(folder: Path, stations: int, service: Service) -> None:
    history = table(stations, 24 * DAYS)
    history.to_parquet(folder / "history.parquet")
    history.to_csv(folder / "history.csv", index=False)
    run = table(stations, RUN_H).drop(columns=["pm10", "so2", "co"])
    days = history.time.unique()[23::24]
    runs = (run.assign(issued_at=day, time=run.time - run.time[0] + day) for day in days)
    write_table(runs, folder / "runs.parquet")
    places = zip(*build.centre(*random.uniform(1, CELLS - 2, (2, stations))), strict=True)
    sites = "".join(f"s{n},{y},{x},a{n // AREA_SIZE}\n" for n, (y, x) in enumerate(places))
    (folder / "stations.csv").write_text(f"station,latitude,longitude,area\n{sites}")
    build.camx(folder / "camx.nc", dict.fromkeys(USED, np.full((RUN_H, CELLS, CELLS), 0.05)), layers=1)
    provider = f'[[provider]]\nname = "weather"\nkind = "open-meteo"\nurl = "{service.url}"'
    (folder / "fetch.toml").write_text(f'stations = "stations.csv"\n{provider}')
    (folder / "token").write_text(TOKEN)


def route_ms(daemon: Daemon, path: str, body: bytes | None = None) -> float:
    request = Request(f"http://{daemon.http}{path}", body, {"Accept-Encoding": "gzip", "Forecaster-Token": TOKEN})
    before = cpu_s(daemon.process.pid)
    build_opener(ProxyHandler({})).open(request).read()
    return 1000 * (cpu_s(daemon.process.pid) - before)


def serve(folder: Path, stations: int, broker: Broker) -> Rows:
    settings = f'{SETTINGS}stations = "stations.csv"\nforecaster_token_file = "token"'
    daemon, client = Daemon(folder, broker.url, settings=settings).start(wait=False), broker.client()
    try:
        await_forecasts(daemon, HOUR, stations)
        yield "run, until all is forecast", f"{cpu_s(daemon.process.pid):.1f} s, {peak_mb(daemon.process.pid):.0f} MB"
        for hour in range(HOUR + 1, HOUR + FORECAST_H):
            burst_s(daemon, client, hour, stations)
        for _ in range(2):  # the first round loads modules
            time.sleep(KEEP_S)
            spent = {f"GET {path}": route_ms(daemon, path) for path in ROUTES}
        spent["POST /api/v1/amendments"] = route_ms(daemon, "/api/v1/amendments", NOTE)
        yield from ((route, f"{ms:.0f} ms") for route, ms in spent.items())
    finally:
        daemon.stop()
    for station in range(stations):  # for `listen`
        client.send(f"aircast/observations/s{station}", reading(HOUR), retain=True)


def measure(folder: Path, stations: int) -> Rows:
    with Broker(folder / "broker") as broker, Service() as service:

        def timed(commands: tuple[str, ...], options: str = "") -> Rows:
            for each in commands:
                command = each.format(broker=broker.url, stations=stations) + options
                yield re.sub(UNSHOWN, "", each), cost(command, folder)

        write_files(folder, stations, service)
        yield from timed(IMPORTS, " --state-dir state")
        yield from serve(folder, stations, broker)
        yield from timed(ON_THE_STATE, " --state-dir state")
        yield from timed(ON_FILES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stations", type=int, nargs="+", default=[100, 1000])
    columns = []
    for count in parser.parse_args().stations:
        with tempfile.TemporaryDirectory() as scratch:
            columns.append({"": f"{count:,} stations", "---": "---", **dict(measure(Path(scratch), count))})
    for name in columns[0]:
        print("|", " | ".join([name, *(column[name] for column in columns)]), "|")
