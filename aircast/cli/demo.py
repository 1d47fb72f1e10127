"""`aircast demo`."""

from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def demo(
    hours: Annotated[int, typer.Option(min=1, max=240, help="Hours to replay.")] = 48,
    pause: Annotated[float, typer.Option(min=0, help="Seconds between them.")] = 0.2,
) -> None:
    """Replay real readings from Beijing through the daemon, and show its forecasts beside what happened."""
    from aircast.demo.replay import replay

    replay(hours, pause)
