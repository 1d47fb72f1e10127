"""This module groups stations into the places for which a service is asked."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from aircast.core.records import Run, Site

PLACES_PER_REQUEST = 100  # an address of 2 kB, and a reply that is stored in a moment


class Place(NamedTuple):
    """A Place stands for the stations in one cell, at the coordinates of the first of them by name."""

    latitude: float
    longitude: float
    stations: list[str]


class PlaceForecasts(NamedTuple):
    """PlaceForecasts are a service's hourly values for a list of places."""

    start: int  # the first hour
    values: dict[str, np.ndarray]  # by variable [hours, places]; NaN for a gap

    def runs(self, places: Sequence[Place], issued_at: int, provider: str) -> Iterator[Run]:
        """A run for each station, without the variables and the last hours that are empty at its place."""
        for column, place in enumerate(places):
            known = {
                name: values[:, column] for name, values in self.values.items() if not np.isnan(values[:, column]).all()
            }
            if known:
                hours = np.flatnonzero(~np.isnan(list(known.values())).all(axis=0))[-1] + 1
                series = {name: values[:hours].astype(float).round(2) for name, values in known.items()}
                yield from (
                    Run(station, issued_at, self.start, series, provider=provider) for station in place.stations
                )


def places_of(sites: Mapping[str, Site], cell_degrees: float) -> list[Place]:
    """Stations without coordinates are left out. Cells of 0.1° have the same edges as those of CAMS."""
    places: dict[tuple[int, int], Place] = {}
    for name, site in sorted(sites.items()):
        if site.located:
            longitude = (site.longitude + 180) % 360 - 180
            cell = math.floor(site.latitude / cell_degrees), math.floor(longitude / cell_degrees)
            places.setdefault(cell, Place(round(site.latitude, 4), round(longitude, 4), [])).stations.append(name)
    return list(places.values())


def batches(places: Sequence[Place]) -> list[Sequence[Place]]:
    return [places[first : first + PLACES_PER_REQUEST] for first in range(0, len(places), PLACES_PER_REQUEST)]
