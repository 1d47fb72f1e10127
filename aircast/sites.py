"""The stations file."""

import csv
from pathlib import Path

from aircast.records import Site


def read_sites(path: Path) -> dict[str, Site]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {
            row["station"]: Site(float(row["latitude"] or "nan"), float(row["longitude"] or "nan"), row.get("area", ""))
            for row in csv.DictReader(file)
        }
