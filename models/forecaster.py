"""This module turns a history into calibrated forecasts. The daemon and backtests both use it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from aircast.core.pollutants import POLLUTANTS
from aircast.core.records import Site, UsedRuns
from aircast.core.variables import VARIABLES, WEATHER
from aircast.models.bundle import Bundle, concentrations
from aircast.models.calibration import COLUMNS, VALUE, Calibration, RawForecast
from aircast.models.inputs.features import Features
from aircast.models.inputs.history import NOBODY, History
from aircast.models.inputs.neighbours import Neighbours
from aircast.models.inputs.version2.series import zeroed
from aircast.models.runtimes.cpu import Runtime

VERIFY_DELAY_H = 3  # so that a feed which runs an hour or two late still calibrates


class Forecast(NamedTuple):
    """This is a batch of forecasts of one pollutant from one origin, with what each was made from."""

    values: np.ndarray  # float32 [batch, 4, horizon]: value, q10, q50, q90 in µg/m³, as published
    observed_hours: np.ndarray  # int [batch]: usable values of the target in the rolling window
    newest_observation: np.ndarray  # int [batch]: an hour; -1 if the network reads none
    runs: UsedRuns
    provisional: np.ndarray  # bool [batch]
    record: np.ndarray  # float32 [batch, fixed leads, columns], named in `calibration`

    @property
    def model_run(self) -> np.ndarray:
        """int [batch]: the newest used run's issued_at in seconds; 0 for none."""
        return self.runs.issued_at.max(axis=1, initial=0)


class Forecaster:
    """A forecaster serves one bundle, and holds what each station has learnt from its own errors."""

    def __init__(self, bundle: Bundle, runtime: Runtime, sites: dict[str, Site]) -> None:
        self.bundle = bundle
        self.runtime = runtime
        self._inputs = inputs = bundle.card.inputs
        self.leads = inputs.leads
        self.run_variables = bundle.run_variables
        self.calibration = Calibration(bundle.card)
        self._neighbours = Neighbours(inputs, sites)
        self._reads: tuple[object, tuple[np.ndarray, np.ndarray]] | None = None

    def reads(self, history: History, origin: int) -> tuple[np.ndarray, np.ndarray]:
        """Whom each station's forecast reads, int [stations, R], and which variables there, bool [R, VARIABLES]."""
        key = self._neighbours.eligible(history, origin) if self._neighbours else len(history.names)
        if self._reads is None or self._reads[0] != key:
            self._reads = key, self._list_reads(history, origin)
        return self._reads[1]

    def unplaced(self, history: History) -> np.ndarray:
        """List the stations without coordinates that may read each other's pollutant. `reads` leaves that out."""
        return self._neighbours.unplaced(history)[0]

    def forecast(self, history: History, stations: np.ndarray, origin: int) -> Forecast:
        """Changes no state, so a revision is the same call again."""
        made = self.features(history, stations, origin)
        return self.finish(history, stations, origin, made, self.runtime.run(made.arrays))

    def features(self, history: History, stations: np.ndarray, origins: np.ndarray | int) -> Features:
        """The part of `forecast` that comes before the network."""
        inputs, reader = self._inputs, self.bundle.reader
        choice = self._neighbours.choose(history, stations, origins)
        return reader.features(inputs, reader.read_windows(inputs, history, stations, origins, choice))

    def finish(
        self, history: History, stations: np.ndarray, origin: int, made: Features, output: np.ndarray
    ) -> Forecast:
        """The part of `forecast` that comes after the network, which gave `output` for `made`."""
        raw = self._raw_forecast(history, stations, origin, made, output)
        window = history.observed(self._inputs.target, stations, origin, self._inputs.window_h)
        values, record = self.calibration.apply(stations, raw)
        return Forecast(
            values=values,
            observed_hours=np.isfinite(window).sum(axis=1),
            newest_observation=np.where(np.isnan(made.last), -1, origin - made.age),
            runs=self._used_runs(history, stations, origin),
            provisional=~self.calibration.settled(stations) | self.bundle.starter,
            record=record,
        )

    def raw_forecast(self, history: History, stations: np.ndarray, origins: np.ndarray) -> RawForecast:
        """The part of `forecast` that no calibration affects, so that one batch can hold many origins."""
        made = self.features(history, stations, origins)
        return self._raw_forecast(history, stations, origins, made, self.runtime.run(made.arrays))

    def verified_origins(self, origin: int) -> list[int]:
        """The earlier origins, one for each fixed lead, whose forecasts `learn` verifies as `origin` closes."""
        return [origin - VERIFY_DELAY_H - lead for lead in self.leads]

    def learn(self, history: History, origin: int, issued: Mapping[int, tuple[np.ndarray, np.ndarray]]) -> None:
        """Call once as `origin` closes. `issued` holds the stations and last records of the `verified_origins`."""
        everyone = np.arange(len(history.names))
        records = np.full((len(everyone), len(self.leads), COLUMNS), np.nan, np.float32)
        for slot, earlier in enumerate(self.verified_origins(origin)):
            if earlier in issued and len(issued[earlier][0]):
                stations, record = issued[earlier]
                records[stations, slot] = record[:, slot]
        observed = history.observed(self._inputs.target, everyone, origin, VERIFY_DELAY_H + 1)[:, 0]
        self.calibration.learn(observed, records)

    def _used_runs(self, history: History, stations: np.ndarray, origin: int) -> UsedRuns:
        runs, target = history.runs, [self._inputs.target]
        providers = runs.providers(self.run_variables)
        issued = runs.issued_for_window if self._inputs.version == 1 else runs.issued
        values = np.full((len(stations), len(providers), len(self.leads)), np.nan, np.float32)
        ahead = runs.by_provider(target, stations, origin, 0, self.leads[-1])[:, :, 0]
        values[:, [providers.index(name) for name in runs.providers(target)]] = ahead[..., self.calibration.leads - 1]
        return UsedRuns(tuple(providers), issued(providers, self.run_variables, stations, origin), values)

    def _raw_forecast(
        self, history: History, stations: np.ndarray, origins: np.ndarray | int, made: Features, output: np.ndarray
    ) -> RawForecast:
        values = np.maximum(concentrations(output, made.unit), made.floor)
        if not np.isfinite(values).all():
            raise FloatingPointError(f"{self.runtime.name} gave values that are not finite")
        run = history.runs.window([self._inputs.target], stations, origins, 0, self.leads[-1])[:, 0]
        departure = zeroed(made.corrected - values[:, VALUE]) * made.cover
        return RawForecast(values, made.last, run[:, self.calibration.leads - 1], departure)

    def _list_reads(self, history: History, origin: int) -> tuple[np.ndarray, np.ndarray]:
        inputs, stations = self._inputs, np.arange(len(history.names))
        near, far = (inputs.neighbours, inputs.weather_stations) if self._neighbours else (0, 1)
        who = np.full((len(stations), 1 + near + far), NOBODY)
        who[:, 0] = stations
        choice = self._neighbours.placed(history, stations, origin)
        who[:, 1 : 1 + choice.neighbours.shape[1]] = choice.neighbours
        who[:, 1 + near : 1 + near + choice.weather.shape[1]] = choice.weather
        groups = [tuple(POLLUTANTS), *[(inputs.target,)] * near, *[WEATHER] * far]
        return who, np.array([[name in group and inputs.reads(name) for name in VARIABLES] for group in groups])
