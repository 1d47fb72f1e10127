"""This module is the one way from an archive to a trained bundle. It imports torch only when training begins."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from aircast.core.errors import InputError
from aircast.models.bundle import Bundle
from aircast.train.archive import Archive, describe_runs
from aircast.train.fit.recipe import Recipe


def train_bundle(
    recipe: Recipe,
    archive: Archive,
    until: int,
    out: Path,
    tell: Callable[[str], None] = lambda _: None,
    **options: Any,
) -> Bundle:
    """Train on the hours before `until`, and write the folder `out`. The options are those of `training.train`."""
    if missing := [name for name in ("torch", "onnxscript", "safetensors") if find_spec(name) is None]:
        raise InputError(f"training needs {', '.join(missing)}: install aircast with its `train` extra")
    from aircast.train.fit import export, training

    export.check_destination(out)
    history = archive.history(recipe.target, until, recipe.run_variables)
    bundle = export.write_bundle(training.train(recipe, history, archive.sites, **options), out)
    implausible = [each for found in history.runs.implausible.values() for each in found]
    for line in describe_runs(archive.runs, history, bundle.run_variables, implausible):
        tell(line)
    return bundle
