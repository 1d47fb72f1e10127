"""This module is the recipe of the shipped starters. It pre-trains one network, and writes a bundle for each pollutant.

    python -m aircast.train.starters CHECKPOINT OUT SET...

Each SET is a folder that `train.data.corpus.CorpusSet` describes. Run the same command again to resume.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

import aircast
from aircast.io.sites import read_sites
from aircast.io.tables import read_observations
from aircast.models.bundle import GRAPH, WEIGHTS
from aircast.models.card import Card, CorpusCredit, Pooled
from aircast.models.inputs.history import History
from aircast.models.inputs.version2.windows import POLLUTANTS
from aircast.models.nets.ensemble import ARCHITECTURE
from aircast.train.data.corpus import Corpus, CorpusSet
from aircast.train.data.examples import ExampleMaker
from aircast.train.data.survey import starter_inputs
from aircast.train.fit.export import write_bundle
from aircast.train.fit.pretraining import Pretraining, pretrain
from aircast.train.fit.training import Trained, reference_windows

# The reference cases hold raw values, so they come from the demo's sample, which is shipped anyway.
SAMPLE = Path(aircast.__file__).with_name("demo")


def write_starters(network: torch.nn.Module, plan: Pretraining, corpus: list[CorpusCredit], out: Path) -> None:
    """Write a folder for each pollutant. The weights and the graph are the same in all, and are kept once in `out`."""
    history = History.of(read_observations([SAMPLE / "beijing.parquet"]))
    sites = read_sites(SAMPLE / "stations.csv")
    graph = None
    for target in POLLUTANTS:
        maker = ExampleMaker(starter_inputs(target), history, sites)
        unchanged = [0.0] * len(maker.inputs.leads)
        card = Card(
            architecture=ARCHITECTURE,
            inputs=maker.inputs,
            sizes=plan.sizes,
            shapes=maker.make(np.arange(1)).shapes,
            calibration=Pooled(unchanged, unchanged),
            seed=plan.seed,
            corpus=corpus,
        )
        trained = Trained(network, card, reference_windows(maker, np.random.default_rng(0)))
        graph = write_bundle(trained, out / target, graph).read(GRAPH)
        for shared in (WEIGHTS, GRAPH):
            (out / target / shared).replace(out / shared)


def make_starters(plan: Pretraining, folders: Sequence[Path], checkpoint: Path, out: Path) -> None:
    sets = [CorpusSet.read(folder) for folder in folders]
    network = pretrain(plan, Corpus(sets), checkpoint, lambda done: print(f"Round {done} of {plan.rounds}"))
    write_starters(network.eval(), plan, [each.credit for each in sets], out)


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    make_starters(Pretraining(), [Path(name) for name in sys.argv[3:]], Path(sys.argv[1]), Path(sys.argv[2]))
