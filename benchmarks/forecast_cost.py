"""CPU time of one forecast (features, network and calibration) on one thread, in batches and alone.

python benchmarks/forecast_cost.py TASK_DIR BUNDLE...
"""

import json
import sys
import time
from pathlib import Path

import aircast  # noqa: F401

# isort: split
# aircast comes first, as in its commands, so that numpy starts no BLAS threads whose spinning would be counted.
import numpy as np

from aircast.core.records import Readings, Site
from aircast.core.times import parse_hour
from aircast.io.tables import Layout, read_observations, read_runs
from aircast.models.bundle import Bundle
from aircast.models.forecaster import Forecaster
from aircast.models.inputs.history import History
from aircast.models.runtimes.cpu import OnnxRuntime

STATIONS = 4096


def large_network(task):
    """The task's stations at its `test_start`, with copies of them to make up the number."""
    origin = parse_hour(json.loads((task / "task.json").read_text())["test_start"], "test_start")
    real = read_observations([task / "observations.parquet"], Layout())
    real = real.take((real.hour <= origin) & (real.hour > origin - 700))
    runs = read_runs([task / "model_runs.parquet"], Layout()) if (task / "model_runs.parquet").exists() else []
    runs = [run for run in runs if origin - 240 < run.first_origin <= origin]
    suffixes = [f"-{copy}" for copy in range(STATIONS // len(real.names) + 1)]
    rows = real.take(np.tile(np.arange(len(real)), len(suffixes)))
    station = rows.station + np.arange(len(suffixes)).repeat(len(real)) * len(real.names)
    names = [name + suffix for suffix in suffixes for name in real.names]
    runs = [run._replace(station=run.station + suffix) for suffix in suffixes for run in runs]
    readings = Readings(names, station, rows.hour, rows.values, rows.flags, rows.flag_names)
    return History.of(readings, runs, origin, origin)


def microseconds(forecaster, history, batch):
    times = []
    for start in range(0, min(STATIONS, 100 * batch), batch):
        began = time.process_time()
        forecaster.forecast(history, np.arange(start, start + batch), history.last)
        times.append(time.process_time() - began)
    return 1e6 * np.median(times) / batch


def main(task, *bundles):
    history = large_network(Path(task))
    places = np.random.default_rng(0).uniform((35, 110), (41, 118), (len(history.names), 2))
    scattered = {name: Site(*place) for name, place in zip(history.names, places, strict=True)}
    for path in bundles:
        bundle = Bundle.load(Path(path))
        for label, sites in (("no neighbours", {}), ("with neighbours", scattered)):
            forecaster = Forecaster(bundle, OnnxRuntime(bundle), sites)
            batched, alone = (microseconds(forecaster, history, batch) for batch in (512, 1))
            print(f"{bundle.name:18} {label:16} {batched:6.1f} µs in batches of 512, {alone:6.0f} µs alone")


if __name__ == "__main__":
    main(*sys.argv[1:])
