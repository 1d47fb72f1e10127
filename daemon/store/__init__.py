"""The state folder: one SQLite database, shared by the daemon and the commands that work beside it."""

from pathlib import Path

from aircast.daemon.store.database import Database
from aircast.daemon.store.forecasts import ForecastTable
from aircast.daemon.store.held import HeldTable
from aircast.daemon.store.observations import ObservationTable
from aircast.daemon.store.roster import Roster
from aircast.daemon.store.runs import RunTable


class Store:
    def __init__(self, state_dir: Path, create: bool = True) -> None:
        self.db = Database(state_dir, create)
        self.roster = Roster(self.db)
        self.observations = ObservationTable(self.db, self.roster)
        self.runs = RunTable(self.db, self.roster)
        self.held = HeldTable(self.db)
        self.forecasts = ForecastTable(self.db)
