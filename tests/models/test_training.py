import subprocess
from dataclasses import replace

import numpy as np
import pytest

from aircast.core import scores
from aircast.core.errors import InputError
from aircast.core.variables import COLUMN
from aircast.models.bundle import Bundle, starter_path
from aircast.models.forecaster import Forecaster
from aircast.models.inputs.history import NEVER, History
from aircast.models.inputs.version2.features import features
from aircast.models.runtimes import agreement
from aircast.models.runtimes.cpu import OnnxRuntime
from aircast.train.archive import Archive
from aircast.train.fit.recipe import Recipe
from tests.harness import AIRCAST, stamp
from tests.models.conftest import SAMPLE
from tests.models.test_forecasts import changed, daily_runs

torch = pytest.importorskip("torch")

from aircast.train.fit import export
from aircast.train.fit.training import train

QUICK = {"most_steps": 12, "batch": 32}
SCRATCH = QUICK | {"warm_start": False}  # so that validation cannot go back to the starter


@pytest.fixture(scope="module")
def three(readings):
    few = readings.take(readings.station < 3)
    return replace(few, names=few.names[:3])


def trained(target, readings, until=NEVER, runs=(), preset="default", changes=QUICK):
    recipe = replace(Recipe.of(target, preset), **changes)
    return train(recipe, Archive(readings, list(runs), {}).history(target, until), {})


def weights(result):
    return torch.cat([array.flatten() for array in result.network.state_dict().values()])


@pytest.mark.parametrize("target", ["pm25", "o3"])
def test_a_seed_repeats_whatever_comes_after_until(target, three):
    until = int(three.hour.min()) + 25 * 24
    other = replace(three, values=np.where(three.hour[:, None] >= until, 7.0, three.values))
    first = weights(trained(target, three, until, changes=SCRATCH))
    assert torch.equal(first, weights(trained(target, other, until, changes=SCRATCH)))
    assert not torch.equal(first, weights(trained(target, three, until, changes=SCRATCH | {"seed": 1})))


def test_gaps_cost_only_themselves_and_a_wild_value_is_one(three):
    values = np.where(np.random.default_rng(0).random(three.values.shape) < 0.3, np.nan, three.values)
    values[500, COLUMN["co"]] = np.nan
    patchy = trained("pm25", replace(three, values=values.copy()), changes=SCRATCH)
    values[500, COLUMN["co"]] = 175_828_700
    assert weights(patchy).isfinite().all()
    assert list(patchy.card.scores["model"]) == list(scores.BANDS)
    assert torch.equal(weights(patchy), weights(trained("pm25", replace(three, values=values), changes=SCRATCH)))


@pytest.mark.parametrize("target", ["pm25", "o3"])
def test_the_paper_presets_learn_the_next_hour(target, three, tmp_path):
    truth = Archive(three, [], {}).history(target).truth(target)
    small = {"most_steps": 200, "pretrain_steps": 30, "layers": 1, "width": 16, "heads": 2, "batch": 64}
    result = trained(target, three, NEVER, daily_runs(target, three, truth), "paper", small | {"learning_rate": 5e-3})
    bundle = export.write_bundle(result, tmp_path / "bundle")
    assert bundle.reference_output.shape[1:] == (4, 1) and "raw run of default" in bundle.card.scores
    assert bundle.card.scores["model"]["1h"] < 0.6 * np.nanstd(truth[:, -7 * 24 :])  # all of it through the Transformer


def test_mams_encoder_is_frozen_once_it_is_pre_trained(three):
    runs = daily_runs("o3", three, History.of(three).truth("o3"))
    small = {"pretrain_steps": 5, "layers": 1, "width": 16}
    short, long = (trained("o3", three, NEVER, runs, "paper", small | {"most_steps": n}).network for n in (2, 12))
    assert all(map(torch.equal, short.encoder.parameters(), long.encoder.parameters()))
    assert not all(map(torch.equal, short.members.parameters(), long.members.parameters()))


@pytest.mark.parametrize("target", ["pm10", "so2", "co"])
def test_any_pollutant_trains(target, three):
    card = trained(target, three).card
    assert card.inputs.target == target and card.scores["model"]["2-6h"] < 1.1 * card.scores["persistence"]["2-6h"]


def test_fine_tuning_learns_what_the_starter_cannot_know(three):
    """At these stations NO2 follows the compass and the clock, which a starter is not told."""
    north = np.cos(np.radians(three.values[:, COLUMN["wind_direction"]]))
    later = np.where(three.hour % 24 == 9, 3, 1) * (40 + 20 * np.nan_to_num(north))
    card = trained("no2", changed(three, ..., "no2", later), changes={"most_steps": 60, "batch": 64}).card
    assert card.scores["model"]["1h"] < 0.9 * card.scores["starter"]["1h"]
    assert card.corpus == Bundle.load(starter_path("no2")).card.corpus


def test_a_fine_tuning_that_goes_wrong_leaves_the_starter(three):
    result = trained("pm25", three, changes=QUICK | {"learning_rate": 0.5})
    assert result.card.scores["model"] == result.card.scores["starter"]


def test_months_of_clean_air_do_not_make_a_bundle_forget_smoke(three, tmp_path):
    clean = np.random.default_rng(0).uniform(2, 8, len(three))
    bundle = export.write_bundle(
        trained("pm25", changed(three, ..., "pm25", clean), changes={"most_steps": 60, "batch": 128}), tmp_path / "b"
    )
    history = History.of(changed(three, ..., "pm25", np.where(three.hour > three.hour.max() - 30, 120, 0) + clean))
    tuned, starter = (
        Forecaster(each, OnnxRuntime(each), {}).forecast(history, np.arange(3), history.last).values[:, 0, :12].mean()
        for each in (bundle, Bundle.load(starter_path("pm25")))
    )
    assert starter > 60
    assert tuned > 0.93 * starter


@pytest.mark.parametrize("horizon", [1, 30, 240])
def test_any_horizon_can_be_trained(horizon, three):
    result = trained("o3", three, changes={"most_steps": 2, "batch": 8, "horizon_h": horizon})
    arrays = features(result.card.inputs, result.reference).arrays
    assert result.network(*map(torch.from_numpy, arrays.values())).shape[1:] == (4, horizon)


def test_a_corpus_set_counts_as_seen_only_on_its_own_stations(readings):
    card = Bundle.load(starter_path("pm25")).card
    assert stamp(card.seen_until(readings.names)) == "2015-09-01T00:00:00Z"
    assert card.seen_until(["north", "south", readings.names[0]]) == 0


def test_too_little_history_is_told_how_much_is_needed(three):
    with pytest.raises(InputError, match=r"21 days \(504 hours\).* there are 240"):
        trained("pm25", three, int(three.hour.min()) + 240)


def test_the_command_beats_persistence_and_a_failure_leaves_its_bundle_whole(three, tmp_path, monkeypatch):
    out, until = tmp_path / "bundle", stamp(int(three.hour.min()) + 22 * 24)
    command = [*AIRCAST, "train", "--target", "pm25", "--observations", SAMPLE, "--until", until, "--out", out]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    bundle = Bundle.load(out)
    assert "persistence" in done.stdout
    assert bundle.card.trained.until == until
    assert bundle.card.scores["model"]["2-6h"] < bundle.card.scores["persistence"]["2-6h"]

    before = {file.name: file.read_bytes() for file in out.iterdir()}
    monkeypatch.setattr(agreement, "TOLERANCE", -1)
    with pytest.raises(InputError, match="off its reference outputs"):
        export.write_bundle(trained("pm25", three, changes=QUICK), out)
    assert {file.name: file.read_bytes() for file in out.iterdir()} == before
    assert list(tmp_path.iterdir()) == [out]


def test_a_folder_that_holds_something_else_is_refused(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match=r"notes\.txt"):
        export.check_destination(tmp_path)
