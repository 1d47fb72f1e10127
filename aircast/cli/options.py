"""The options that several commands share with the daemon's settings. Each overrides the file."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="The daemon's settings; flags override them.")]
Broker = Annotated[str | None, typer.Option(metavar="URL", help="mqtt://HOST:PORT, or mqtts:// for TLS.")]
StateDir = Annotated[Path | None, typer.Option(metavar="DIR", help="The daemon's state folder.")]
Models = Annotated[list[Path] | None, typer.Option(metavar="BUNDLE", help="One per pollutant; else its starter.")]
Stations = Annotated[Path | None, typer.Option(metavar="FILE", help="station, latitude, longitude.")]
