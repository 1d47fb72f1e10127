"""A stored batch of forecasts as the JSON that is published."""

from collections.abc import Iterator

import numpy as np
import orjson

from aircast.daemon.store.forecasts import Batch
from aircast.times import hour_stamp, stamp
from aircast.variables import UNITS


def forecast_payloads(batch: Batch, stations: np.ndarray, names: list[str]) -> Iterator[bytes]:
    assert batch.tenths is not None
    rows = np.searchsorted(batch.heads["station"], stations)
    series = batch.tenths[rows] / np.float32(10)
    origin, start = hour_stamp(batch.origin), hour_stamp(batch.origin + 1)
    issued_at, expires_at = stamp(batch.issued_at), stamp(batch.expires_at)
    for head, values in zip(batch.heads[rows].tolist(), series, strict=True):
        station, revision, observed_hours, newest, model_run, provisional = head
        fields = {
            "station": names[station],
            "pollutant": batch.pollutant,
            "unit": UNITS[batch.pollutant],
            "origin": origin,
            "start": start,
            "issued_at": issued_at,
            "revision": revision,
            "model": batch.model,
            "expires_at": expires_at,
            "provisional": provisional,
            "inputs": {
                "observed_hours": observed_hours,
                "newest_observation": hour_stamp(newest) if newest >= 0 else None,
                "model_run": stamp(model_run) if model_run else None,
            },
            "value": values[0],
            "q10": values[1],
            "q50": values[2],
            "q90": values[3],
        }
        yield orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)
