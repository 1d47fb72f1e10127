"""What the law and the public indices ask of hourly values: local days, daily statistics, thresholds and categories."""

from aircast.regulations.calendar import Calendar
from aircast.regulations.indices import Category, Index
from aircast.regulations.policy import DAYS, Policy
from aircast.regulations.rules import RULES, Rules, Threshold
from aircast.regulations.statistics import Statistic

__all__ = ["DAYS", "RULES", "Calendar", "Category", "Index", "Policy", "Rules", "Statistic", "Threshold"]
