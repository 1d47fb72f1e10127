"""Measure the CPU time and peak memory of `aircast import` on a large CSV file, and of importing it again as ratified.

python -m benchmarks.imports [--rows 10000000] [--stations 200]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from aircast.core.pollutants import POLLUTANTS
from aircast.io.tables import write_table
from benchmarks.commands import cost
from tests.daemon.faults import air

LAST_HOUR = 482_136  # 2025-01-01
BLOCK_H = 500


def blocks(rows: int, stations: int) -> Iterator[pd.DataFrame]:
    random = np.random.default_rng(0)
    for first in range(LAST_HOUR - rows // stations, LAST_HOUR, BLOCK_H):
        hours = np.repeat(np.arange(first, min(first + BLOCK_H, LAST_HOUR)), stations)
        values = {name: (air.LEVELS[name] * random.lognormal(0, 0.4, len(hours))).round(1) for name in POLLUTANTS}
        times = pd.to_datetime(hours * 3600, unit="s", utc=True)
        yield pd.DataFrame({"time": times, "station": np.resize(air.names(stations), len(hours)), **values})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--stations", type=int, default=200)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_table(blocks(arguments.rows, arguments.stations), Path(scratch, "history.csv"))
        for options in ("", " --replace --withdraw-blanks"):
            command = f"import --observations history.csv --state-dir state{options}"
            print(f"{command}: {cost(command, Path(scratch))}")
