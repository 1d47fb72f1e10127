"""`aircast doctor`."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()

COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@commands.command()
def doctor(
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in TOML; flags override them.")] = None,
    broker: Annotated[str | None, typer.Option(metavar="URL", help="mqtt://HOST:PORT, or mqtts:// for TLS.")] = None,
    state_dir: Annotated[Path | None, typer.Option(metavar="DIR", help="The daemon's state folder.")] = None,
    model: Annotated[
        list[Path] | None, typer.Option(metavar="BUNDLE", help="One per pollutant; else its starter is used.")
    ] = None,
    stations: Annotated[Path | None, typer.Option(metavar="FILE", help="station, latitude, longitude.")] = None,
    runtime: Annotated[str | None, typer.Option(metavar="auto|tensorrt|cuda|cpu", help="Which to check.")] = None,
) -> None:
    """Check the settings, broker, disk, clock, and each runtime's agreement and speed. Exits 1 if one fails."""
    from aircast.daemon.doctor import examine
    from aircast.settings import load_settings

    settings = load_settings(
        config, broker=broker, state_dir=state_dir, model=model, stations=stations, runtime=runtime
    )
    failed = False
    for subject, (verdict, text) in examine(settings):
        typer.echo(f"{typer.style(f'{verdict:8}', fg=COLOURS.get(verdict))} {subject:9} {text}")
        failed |= verdict == "failed"
    raise typer.Exit(int(failed))
