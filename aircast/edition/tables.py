"""This module writes an edition for programs: as CSV, and as GeoJSON (RFC 7946)."""

import csv
import io
from collections.abc import Iterator
from datetime import date
from typing import Any

import msgspec

from aircast.core.times import stamp
from aircast.edition.content import Edition, EditionPlace
from aircast.io.areas import Outlines
from aircast.io.tables.cells import guard

PLACE_COLUMNS = ("issued_at", "valid_until", "area", "station", "latitude", "longitude")
DAY_COLUMNS = (
    *("date", "state", "value", "category", "colour", "leading", "missing"),
    *("warning_state", "warnings", "amended_by"),
)


def forecast_csv(edition: Edition) -> bytes:
    """Return a row for each day of each area, and then of each station."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow((*PLACE_COLUMNS, *DAY_COLUMNS))
    for place in (*edition.areas.values(), *edition.stations.values()):
        head = _head(edition, place)
        for day in day_rows(edition.dates, place):
            writer.writerow([guard(cell) if isinstance(cell, str) else cell for cell in (*head, *day)])
    return text.getvalue().encode()


def forecast_geojson(edition: Edition, outlines: Outlines) -> bytes:
    """Return a feature for each place. Its properties are flat, as maps like them: `category_1` is tomorrow's."""

    def feature(place: EditionPlace) -> dict[str, Any]:
        properties = dict(zip(PLACE_COLUMNS, _head(edition, place), strict=True))
        latitude, longitude = properties.pop("latitude"), properties.pop("longitude")
        geometry = None if latitude is None else {"type": "Point", "coordinates": (longitude, latitude)}
        if place.kind == "areas" and place.name in outlines:
            geometry = {"type": "MultiPolygon", "coordinates": outlines[place.name]}
        for ahead, day in enumerate(day_rows(edition.dates, place)):
            properties |= {f"{name}_{ahead}": cell for name, cell in zip(DAY_COLUMNS, day, strict=True)}
        return {"type": "Feature", "geometry": geometry, "properties": properties}

    collection = {
        "type": "FeatureCollection",
        "index": edition.policy.rules.index.name,
        "credits": [each._asdict() for each in edition.snapshot.network.credits],
        "features": [feature(place) for place in (*edition.areas.values(), *edition.stations.values())],
    }
    return msgspec.json.encode(collection)


def day_rows(dates: list[date], place: EditionPlace) -> Iterator[tuple]:
    """Yield the DAY_COLUMNS of each day."""
    for ahead, (day, index) in enumerate(zip(dates, place.days, strict=True)):
        warned = [
            f"{warning.pollutant}:{period.threshold}"
            for warning in place.warnings
            for period in warning.periods
            if day in period.dates
        ]
        yield (
            str(day),
            index.state,
            index.value,
            index.category and index.category.name,
            index.category and index.category.colour,
            ",".join(index.leading),
            ",".join(index.missing),
            place.warning_state(ahead),
            ",".join(warned),
            "; ".join(dict.fromkeys(each.name for each in place.amendments if day in each.days)),
        )


def _head(edition: Edition, place: EditionPlace) -> tuple:
    """Return the PLACE_COLUMNS."""
    site = place.site
    names = (place.name, None) if place.kind == "areas" else (site.area or None, place.name)
    position = (site.latitude, site.longitude) if site.located else (None, None)
    return stamp(edition.issued_at), stamp(edition.valid_until), *names, *position
