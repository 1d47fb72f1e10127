"""The recipe of the shipped starter bundles.

python -m aircast.train.starters OBSERVATIONS STATIONS UNTIL OUT
"""

import sys
from dataclasses import replace
from pathlib import Path

import msgspec

from aircast.cli.reading import parse_hour
from aircast.sites import read_sites
from aircast.tables import Layout, read_observations
from aircast.train.export import write_bundle
from aircast.train.recipe import Recipe
from aircast.train.training import train, training_history
from aircast.variables import TARGETS

CREDIT = "Beijing Multi-Site Air-Quality Data (UCI Machine Learning Repository); coordinates from KDD Cup 2018"


def starter_recipe(target: str) -> Recipe:
    return replace(
        Recipe.of(target),
        local=False,
        own_level=1.0,
        neighbours=4,
        members=1,
        damaged=0.6,
        warm_start=False,
        most_steps=600,
    )


def main(observations: str, stations: str, until: str, out: str) -> None:
    readings, sites = read_observations([Path(observations)], Layout()), read_sites(Path(stations))
    for target in TARGETS:
        history = training_history(target, readings, [], parse_hour(until, "UNTIL"))
        trained = train(starter_recipe(target), history, sites)
        trained = replace(trained, card=msgspec.structs.replace(trained.card, credit=CREDIT))
        print(write_bundle(trained, Path(out) / target).name, trained.card.scores)


if __name__ == "__main__":
    main(*sys.argv[1:])
