"""`aircast run`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def run(
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in TOML; flags override them.")] = None,
    broker: Annotated[str | None, typer.Option(metavar="URL", help="mqtt://HOST:PORT, or mqtts:// for TLS.")] = None,
    state_dir: Annotated[Path | None, typer.Option(metavar="DIR", help="Where everything is stored.")] = None,
    http: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Where the page and /metrics are.")] = None,
    model: Annotated[
        list[Path] | None, typer.Option(metavar="BUNDLE", help="One per pollutant; else its starter is used.")
    ] = None,
    stations: Annotated[Path | None, typer.Option(metavar="FILE", help="station, latitude, longitude.")] = None,
    shard: Annotated[str | None, typer.Option(metavar="NAME", help="Serve only this shard of --stations.")] = None,
    clock: Annotated[str | None, typer.Option(metavar="wall|feed", help="`feed` replays history.")] = None,
    runtime: Annotated[
        str | None, typer.Option(metavar="auto|tensorrt|cuda|cpu", help="Pin what runs the networks.")
    ] = None,
) -> None:
    """Listen to readings and model runs over MQTT, and publish forecasts."""
    from aircast.daemon.service import Service
    from aircast.settings import load_settings

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("aircast").setLevel(logging.INFO)
    flags = {"broker": broker, "state_dir": state_dir, "http": http, "model": model, "stations": stations}
    Service(lambda: load_settings(config, shard=shard, clock=clock, runtime=runtime, **flags)).run()
