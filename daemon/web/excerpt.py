"""This module copies a few stations out of the store into a History, so that they are read as a forecast reads them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aircast.core.records import Readings, Run
from aircast.daemon.web.view import View
from aircast.models.inputs.history import KEPT_H, History
from aircast.models.inputs.runs import RUN_DEPTHS_H

OWN = np.zeros(1, int)  # the excerpt's first station, as an array of stations


class Excerpt(NamedTuple):
    """An excerpt holds the readings of some stations up to an origin, and the model runs of the first of them."""

    origin: int
    names: list[str]
    first_hour: np.ndarray  # as in History
    readings: list[Readings]  # one for each station
    runs: list[Run]

    @classmethod
    def read(cls, view: View, stations: np.ndarray, origin: int, hours: int = max(KEPT_H.values())) -> "Excerpt":
        store = view.store
        names = [store.roster.names[each] for each in stations]
        stored = [store.observations.of_station(each, origin - hours + 1, origin) for each in stations.tolist()]
        readings = [replace(each, names=names, station=np.full(len(each), at)) for at, each in enumerate(stored)]
        runs = store.runs.known(int(stations[0]), origin, RUN_DEPTHS_H, view.settings.used_at_once)
        return cls(origin, names, store.roster.status["first_hour"][stations], readings, runs)

    def history(self) -> History:
        history = History(self.origin, self.origin)
        history.add_stations(self.names)
        history.first_hour[:] = self.first_hour
        for each in self.readings:
            history.put(each)
        history.put_runs([0], [self.runs])
        return history
