"""A bundle's card: all that is needed to build its inputs and its network, and where it came from."""

from typing import Literal

from msgspec import Struct

FORMAT = 1
FIXED_LEADS = (1, 3, 6, 12, 24, 48, 96)
Preset = Literal["default", "paper"]


class Link(Struct, frozen=True):
    """A pollutant neighbour, as seen from the station that reads it."""

    name: str
    east_km: float | None
    north_km: float | None
    likeness: float  # correlation of the two stations' three-hour changes
    ahead: float  # how much better its changes match the station's later ones than its earlier ones


class Station(Struct, frozen=True):
    neighbours: list[Link]
    weather: list[str]  # whose weather it reads, best first


class Inputs(Struct, frozen=True):
    """What a network reads, and how it is scaled."""

    target: str
    preset: Preset
    horizon_h: int
    window_h: int
    neighbours: int
    weather_stations: int
    observed: dict[str, tuple[float, float]]  # the mean and deviation of each variable that is read
    modelled: dict[str, tuple[float, float]]  # the same for model runs; empty if trained without
    local: bool  # may use the clock, compass directions and absolute levels; a starter may not
    seasonal: bool  # may use the day of the year
    solar: bool  # may shape the daily cycle by the season, as the sun does for ozone
    own_level: float  # the unit of concentration: 0 is the training mean, 1 the station's last 14 days
    stations: dict[str, Station]

    @property
    def leads(self) -> tuple[int, ...]:
        return tuple(lead for lead in FIXED_LEADS if lead <= self.horizon_h)


class Sizes(Struct, frozen=True):
    """The network's sizes. `latent` is 0 for an MSAFormer without its autoencoder."""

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
    """At each fixed lead, the log of the factor that each half of the interval needed on validation hours."""

    below: list[float]
    above: list[float]


class Period(Struct, frozen=True):
    start: str
    until: str  # exclusive


class Card(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    inputs: Inputs
    sizes: Sizes
    shapes: dict[str, tuple[int, ...]]  # of the graph's inputs, in order, without the batch axis
    calibration: Pooled
    trained: Period
    validated: Period
    warm_start: Period | None  # the hours that the starter, from which training began, had seen
    seed: int
    scores: dict[str, dict[str, float]]  # on validation hours, by method and measure
    credit: str = ""
    digests: dict[str, str] = {}
