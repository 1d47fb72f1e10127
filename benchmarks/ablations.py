"""Score the starter's parts, or short pre-trainings with and without masked modelling, on networks that were left out.

    python benchmarks/ablations.py --score SET... [--learn SET...]

A SET is a folder of the corpus, as in docs/models.md. Scores are the geometric mean over pollutants, divided by the
first row's. They are taken with a simulated weather forecast where a set has weather.
"""

import argparse
import copy
import tempfile
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch.nn import ModuleList

from aircast.core import scores
from aircast.models.bundle import Bundle, starter_path
from aircast.models.nets.network import load_network
from aircast.train.data.corpus import Corpus, CorpusSet
from aircast.train.data.examples import Augmentation
from aircast.train.fit.pretraining import SIZES, Pretraining, pretrain
from aircast.train.fit.validation import forecasts

EXAMPLES = 4000  # of each pollutant in each scored set
WITH_WEATHER = Augmentation(losses=0.0, weather_runs=1.0, target_runs=0.0, plumes=0.0, elsewhere=False)


def read(folders):
    return Corpus(list(map(CorpusSet.read, folders)))


def log_scores(network, examples):
    values, truth = forecasts(network, examples), examples.truth.numpy()
    bands = scores.by_band(scores.rmse, values[:, 0], truth).values()
    return np.log([*bands, scores.pinball(values[:, 1:].swapaxes(0, 1), truth)])


def parts_of_the_starter():
    """Its members saw the same examples for the same steps, so they show what the Transformer is worth."""
    whole = load_network(Bundle.load(starter_path("pm25")))
    yield "The whole starter", whole
    for name, kept in (
        ("No nowcasts", [0, 1]),
        ("The Transformer's member alone", [0]),
        ("The other member alone", [1]),
    ):
        part = copy.deepcopy(whole)
        part.members, part.nowcasts = ModuleList(whole.members[index] for index in kept), ModuleList()
        yield name, part


def short_runs(corpus, rounds):
    plan = Pretraining(msgspec.structs.replace(SIZES, members=1, nowcasts=0), rounds=rounds)
    for name, steps in (("A short run of the Transformer's member", plan.masked_steps), ("No masked modelling", 0)):
        with tempfile.TemporaryDirectory() as folder:
            yield name, pretrain(replace(plan, masked_steps=steps), corpus, Path(folder) / "checkpoint", lambda _: None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--score", type=Path, nargs="+", required=True)
    parser.add_argument("--learn", type=Path, nargs="+", help="make two short runs on these, and leave the starter out")
    parser.add_argument("--rounds", type=int, default=2)
    given = parser.parse_args()
    torch.set_num_threads(1)
    rng, first = np.random.default_rng(0), None
    scored = [
        each.make(rng.integers(len(each.origins), size=EXAMPLES), WITH_WEATHER, rng)
        for each in read(given.score).makers.values()
    ]
    print(f"| Network | {' | '.join(scores.BANDS)} | Pinball |")
    for name, network in short_runs(read(given.learn), given.rounds) if given.learn else parts_of_the_starter():
        result = np.mean([log_scores(network, examples) for examples in scored], axis=0)
        first = result if first is None else first
        print(f"| {name} | {' | '.join(f'{x:.3f}' for x in np.exp(result - first))} |", flush=True)


if __name__ == "__main__":
    main()
