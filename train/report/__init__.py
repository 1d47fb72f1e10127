"""How good the forecasts were: gather `Evidence` from arrays, `assess` it, and `write` the result. Needs no torch."""

from aircast.train.report.assessment import Assessment, Request, assess, assess_table
from aircast.train.report.evidence import Evidence, history_for
from aircast.train.report.page import check_destination, write
from aircast.train.report.reading import ForecastFile

__all__ = [
    "Assessment",
    "Evidence",
    "ForecastFile",
    "Request",
    "assess",
    "assess_table",
    "check_destination",
    "history_for",
    "write",
]
