"""A bundle's card records how to build its inputs and its network, and which hours it was trained on."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct

from aircast.core.times import parse_hour

FORMAT = 2
FIXED_LEADS = (1, 3, 6, 12, 24, 48, 96)
Preset = Literal["default", "paper"]


class Neighbour(Struct, frozen=True):
    """A neighbour is another station whose pollutant a forecast reads."""

    name: str
    east_km: float | None
    north_km: float | None
    likeness: float  # correlation of the two stations' three-hour changes
    ahead: float  # how much better its changes match the station's later ones than its earlier ones


class Station(Struct, frozen=True):
    """This lists the other stations that one station's forecast reads."""

    neighbours: list[Neighbour]
    weather: list[str]  # whose weather it reads, best first
    usual: list[float] = []  # its mean in µg/m³ at each hour of the UTC day; empty if it has too short a history

    @property
    def others(self) -> list[str]:
        return [*self.weather, *(link.name for link in self.neighbours)]


class Inputs(Struct, frozen=True):
    """This says what a network reads, and how it is scaled."""

    version: int  # of the code that builds them; see `inputs.readers`
    target: str
    preset: Preset
    horizon_h: int
    window_h: int
    neighbours: int
    weather_stations: int
    local: bool  # may use the clock and compass directions; a starter may not
    seasonal: bool  # may use the day of the year
    stations: dict[str, Station]
    # Only version 1 reads the rest.
    observed: dict[str, tuple[float, float]] = {}  # the mean and deviation of each variable that is read
    modelled: dict[str, tuple[float, float]] = {}  # the same for model runs; empty if trained without
    solar: bool = False  # may shape the daily cycle by the season, as the sun does for ozone
    own_level: float = 0.0  # the unit of concentration: 0 is the training mean, 1 the station's last 14 days

    def reads(self, variable: str) -> bool:
        """Say whether the network reads observations of this variable."""
        return self.version > 1 or variable in self.observed

    @property
    def named(self) -> set[str]:
        """These are the stations that it knows, and those that they read."""
        return set(self.stations).union(*(station.others for station in self.stations.values()))

    @property
    def leads(self) -> tuple[int, ...]:
        return tuple(lead for lead in FIXED_LEADS if lead <= self.horizon_h)


class Sizes(Struct, frozen=True):
    """These are the network's sizes. `latent` is 0 for an MSAFormer without its autoencoder."""

    members: int
    nowcasts: int
    width: int
    heads: int
    layers: int
    latent: int
    kernel: int
    trunk: int
    hidden: int


class Pooled(Struct, frozen=True):
    """This is every station's first calibration: the log of the factor for each half interval at each fixed lead."""

    below: list[float]
    above: list[float]


class Period(Struct, frozen=True):
    """A period is a span of hours, as ISO 8601 times."""

    start: str
    until: str  # exclusive


class CorpusCredit(Struct, frozen=True):
    """This credits one network that the starter was pre-trained on."""

    name: str
    publisher: str
    terms: str
    period: Period
    stations: list[str]


class Card(Struct, frozen=True, kw_only=True):
    """The card is the content of a bundle's card.json."""

    format: int = FORMAT
    architecture: str
    inputs: Inputs
    sizes: Sizes
    shapes: dict[str, tuple[int, ...]]  # of the graph's inputs, in order, without the batch axis
    calibration: Pooled
    trained: Period | None = None  # on the user's own network, so a starter has none
    validated: Period | None = None
    warm_start: Period | None = None  # in format 1, the hours that the starter had seen
    seed: int
    scores: dict[str, dict[str, float]] = {}  # on validation hours, by method and band of leads
    corpus: list[CorpusCredit] = []
    digests: dict[str, str] = {}

    def seen(self, stations: Collection[str]) -> list[Period]:
        """List the periods that influenced the bundle. A set of the corpus counts if it has most of these stations."""
        shared = [each.period for each in self.corpus if 2 * len({*each.stations} & {*stations}) > len(stations)]
        return [period for period in (self.trained, self.validated, self.warm_start, *shared) if period]

    def seen_until(self, stations: Collection[str]) -> int:
        """Return the hour after the last that was `seen`, or 0."""
        return max((parse_hour(period.until, "until") for period in self.seen(stations)), default=0)
