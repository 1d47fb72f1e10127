"""The starters' network: each of its parts has an effect, and pre-training can be stopped and resumed."""

import json
import shutil

import msgspec
import numpy as np
import pytest

from aircast.core import scores
from aircast.core.pollutants import POLLUTANTS
from aircast.models.bundle import Bundle, starter_path
from aircast.models.inputs.history import History
from aircast.models.inputs.version2.windows import WEATHER
from tests.models.conftest import SAMPLE

torch = pytest.importorskip("torch")

from aircast.models.nets import mam
from aircast.models.nets.ensemble import Ensemble
from aircast.models.nets.network import load_network
from aircast.train import starters
from aircast.train.data.corpus import Corpus, CorpusSet
from aircast.train.data.examples import Augmentation, ExampleMaker
from aircast.train.data.simulation import SimulatedProviders
from aircast.train.data.survey import starter_inputs
from aircast.train.fit import pretraining
from aircast.train.fit.validation import forecasts

TINY = pretraining.Pretraining(
    msgspec.structs.replace(pretraining.SIZES, width=32, layers=1, trunk=32),
    masked_steps=2,
    rounds=2,
    examples=512,
    batch=64,
)


@pytest.fixture(scope="module")
def history(readings):
    return History.of(readings)


@pytest.fixture
def network():
    return load_network(Bundle.load(starter_path("pm25")))


@pytest.fixture
def corpus_set(tmp_path):
    folder = tmp_path / "sample"
    folder.mkdir()
    shutil.copy(SAMPLE, folder / "observations.parquet")
    shutil.copy(SAMPLE.with_name("stations.csv"), folder)
    (folder / "about.json").write_text(json.dumps({"publisher": "UCI", "terms": "CC BY 4.0"}))
    return folder


def examples(target, history, sites):
    """Examples with a simulated weather forecast."""
    maker = ExampleMaker(starter_inputs(target), history, sites)
    places = np.arange(len(maker.origins) // 3, len(maker.origins), 9)
    return maker.make(places, Augmentation(0, 1, 0, 0, elsewhere=False), np.random.default_rng(0))


@pytest.mark.parametrize("target", ["pm25", "o3"])
def test_the_first_members_error_grows_without_its_transformer(target, network, history, sites):
    network.members, network.nowcasts = network.members[:1], torch.nn.ModuleList()
    cases = examples(target, history, sites)
    whole = scores.rmse(forecasts(network, cases)[:, 0], cases.truth.numpy())
    network.members[0].transformer.decoder = torch.nn.ModuleList()
    assert scores.rmse(forecasts(network, cases)[:, 0], cases.truth.numpy()) > 1.05 * whole


def test_the_stations_weather_reaches_the_forecast_only_through_a_sparse_code(network, history, sites):
    cases = examples("pm25", history, sites)
    weather, whole = cases.arrays["stations"].float(), forecasts(network, cases)
    autoencoder = network.members[0].transformer.autoencoder
    assert autoencoder(weather).mean() < 0.25
    assert autoencoder.loss(weather, 0.0) < 0.3 * weather.square().mean()
    autoencoder.encoder.weight.zero_()
    silenced = forecasts(network, cases)
    cases.arrays["stations"].normal_()
    assert not np.allclose(whole, silenced, rtol=0.01)
    assert np.array_equal(silenced, forecasts(network, cases))


def test_masked_modelling_teaches_the_encoder(history, sites, monkeypatch):
    cases, losses = examples("o3", history, sites), []
    loss = mam.Decoder.loss
    monkeypatch.setattr(mam.Decoder, "loss", lambda *given: losses.append(loss(*given)) or losses[-1])
    torch.manual_seed(0)
    network = Ensemble(TINY.sizes, cases.shapes, 96).members[0].transformer
    before = network.encoder.embed.weight.clone()
    pretraining.model_masked_hours(network, cases, 100, np.random.default_rng(0))
    assert losses[-1] < 0.5 * losses[0]
    assert not torch.equal(before, network.encoder.embed.weight)


def test_later_days_do_not_change_earlier_ones(network, history, sites):
    inputs = examples("pm25", history, sites).take(slice(8)).arrays
    whole = network(*inputs.values())
    inputs["blocks"][:, -8:] += 1
    changed = network(*inputs.values())
    assert torch.allclose(whole[..., :72], changed[..., :72], atol=1e-6)
    assert not torch.allclose(whole[..., 72:], changed[..., 72:], atol=1e-3)


def test_nowcasts_change_nothing_from_the_next_knot_after_their_half_day(network, history, sites):
    inputs = examples("pm25", history, sites).take(slice(8)).arrays.values()
    whole = network(*inputs)
    network.nowcasts = torch.nn.ModuleList()
    assert torch.equal(whole[..., 14:], network(*inputs)[..., 14:])
    assert not torch.allclose(whole[..., 0], network(*inputs)[..., 0], atol=1e-3)


def test_simulated_runs_range_from_useless_to_good(history):
    simulated, rng = SimulatedProviders(history), np.random.default_rng(0)
    stations, origins = np.zeros(300, int), np.full(300, history.last - 30)
    runs = simulated.weather(stations, origins, 96, rng)[:, WEATHER.index("temperature")]
    truth = history.truth("temperature")[0, -198:]
    errors = np.sqrt(np.nanmean((runs[:, :198] - truth)[np.isfinite(runs[:, 167])] ** 2, axis=1))
    assert 1.5 < np.median(errors) < 4
    assert errors.max() > 3 * errors.min()


def test_pre_training_resumes_to_the_same_weights(corpus_set, tmp_path):
    corpus = Corpus([CorpusSet.read(corpus_set)])

    def stop(done):
        if done == 1:
            raise KeyboardInterrupt

    straight = pretraining.pretrain(TINY, corpus, tmp_path / "straight", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        pretraining.pretrain(TINY, corpus, tmp_path / "stopped", stop)
    resumed = pretraining.pretrain(TINY, corpus, tmp_path / "stopped", stop)
    assert all(map(torch.equal, straight.parameters(), resumed.parameters()))


def test_the_recipe_writes_a_starter_for_each_pollutant_that_credits_its_corpus(corpus_set, tmp_path):
    starters.make_starters(TINY, [corpus_set], tmp_path / "checkpoint", tmp_path / "out")
    bundles = [Bundle.load(tmp_path / "out" / name) for name in POLLUTANTS]
    assert len({bundle.name for bundle in bundles}) == len(POLLUTANTS)
    assert len(list((tmp_path / "out").rglob("*.onnx"))) == 1
    assert [(each.name, each.terms) for each in bundles[0].card.corpus] == [("sample", "CC BY 4.0")]
