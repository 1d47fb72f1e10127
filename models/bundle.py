"""A bundle is a folder with one trained model for one pollutant. Nothing in it is pickled."""

import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from aircast.core.errors import InputError
from aircast.core.pollutants import POLLUTANTS
from aircast.core.variables import WEATHER
from aircast.models.card import FORMAT, Card, Inputs
from aircast.models.inputs.readers import READERS, Reader

CARD, WEIGHTS, GRAPH, REFERENCE = "card.json", "weights.safetensors", "graph.onnx", "reference.npz"
STARTER = "starter:"  # before a pollutant, in place of a folder
FEATURE_TOLERANCE = 1e-3  # features are of order 1, and processors round differently
_WINDOWS = "windows."  # begins the names of the raw windows in REFERENCE


def starter_path(target: str) -> Path:
    return Path(__file__).parent / "starters" / target


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def concentrations(roots: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """µg/m³ from a network's output [batch, 4, leads], which is the square root of concentration over `unit`."""
    return np.square(roots) * unit[:, None, None]


@dataclass(frozen=True)
class Bundle:
    """A bundle's files are checked against its card whenever they are read."""

    path: Path
    card: Card

    @classmethod
    def load(cls, path: Path) -> "Bundle":
        """Open a folder, or the starter that `starter:POLLUTANT` names. Nothing is written."""
        path = {f"{STARTER}{name}": starter_path(name) for name in POLLUTANTS}.get(str(path), path)
        try:
            bundle = cls(path, _decode_card(path / CARD))
        except OSError as error:
            raise InputError(f"{path}: not a bundle ({CARD}: {error.strerror}); `aircast train` makes one") from None
        except (msgspec.DecodeError, UnicodeDecodeError, LookupError, TypeError) as error:
            raise InputError(f"{path / CARD} is damaged: {error}") from None
        for file in (WEIGHTS, GRAPH, REFERENCE):
            bundle.read(file)
        if bundle.card.format > 1 and not bundle._features_agree():
            raise InputError(f"{path}: this aircast builds other inputs than it was trained on; train it again")
        return bundle

    @classmethod
    def unpack(cls, contents: dict[str, bytes], path: Path) -> "Bundle":
        """Write a bundle's files into the folder `path`, and open it."""
        path.mkdir(exist_ok=True)
        for name, content in contents.items():
            (path / name).write_bytes(content)
        return cls.load(path)

    def pack(self) -> dict[str, bytes]:
        return {CARD: (self.path / CARD).read_bytes()} | {file: self.read(file) for file in self.card.digests}

    def read(self, file: str) -> bytes:
        """One of the bundle's files, checked against the card. The starters keep those that they share one level up."""
        shared = self.starter and not (self.path / file).exists()
        try:
            content = ((self.path.parent if shared else self.path) / file).read_bytes()
        except OSError as error:
            raise InputError(f"{self.path / file}: {error.strerror}; copy or train the bundle again") from None
        if digest(content) != self.card.digests.get(file):
            raise InputError(f"{self.path / file} is damaged or from another bundle; copy or train the bundle again")
        return content

    @property
    def reader(self) -> Reader:
        return READERS[self.card.inputs.version]

    @property
    def target(self) -> str:
        return self.card.inputs.target

    @property
    def horizon_h(self) -> int:
        return self.card.inputs.horizon_h

    @property
    def run_variables(self) -> tuple[str, ...]:
        """What its forecasts read of model runs."""
        inputs = self.card.inputs
        return tuple(dict.fromkeys([inputs.target, *(inputs.modelled if inputs.version == 1 else WEATHER)]))

    @property
    def starter(self) -> bool:
        return not self.card.inputs.local

    @property
    def name(self) -> str:
        """It begins with the paper that suits the pollutant. Pollutants that share weights still get other names."""
        weights = self.card.digests[WEIGHTS]
        unique = weights if self.card.inputs.version == 1 else digest(f"{self.target} {weights}".encode())
        return f"{POLLUTANTS[self.target].recipe}-{unique[:7]}"

    @property
    def reference_inputs(self) -> dict[str, np.ndarray]:
        return {name: self._reference[name] for name in self.card.shapes}

    @property
    def reference_output(self) -> np.ndarray:
        """What the network gave for `reference_inputs` when it was trained, in FP32."""
        return self._reference["output"]

    def reference_error(self, output: np.ndarray) -> float:
        """The largest error in µg/m³ of a runtime's output for `reference_inputs`; infinite if it is not usable."""
        if output.shape != self.reference_output.shape or not np.isfinite(output).all():
            return float("inf")
        unit = self._reference["unit"]
        return float(np.abs(concentrations(output, unit) - concentrations(self.reference_output, unit)).max())

    def _features_agree(self) -> bool:
        """Whether today's code turns the reference cases' raw windows into the inputs that training saw."""
        raw = {key.removeprefix(_WINDOWS): array for key, array in self._reference.items() if key.startswith(_WINDOWS)}
        try:
            arrays = self.reader.features(self.card.inputs, self.reader.windows(**raw)).arrays
        except (TypeError, ValueError):  # the windows have other names or shapes
            return False
        return {name: array.shape[1:] for name, array in arrays.items()} == self.card.shapes and all(
            np.allclose(arrays[name], array, atol=FEATURE_TOLERANCE) for name, array in self.reference_inputs.items()
        )

    @cached_property
    def _reference(self) -> dict[str, np.ndarray]:
        return dict(np.load(io.BytesIO(self.read(REFERENCE))))


def reference_cases(inputs: Inputs, windows: Any, run: Callable[[dict[str, np.ndarray]], np.ndarray]) -> bytes:
    """The content of REFERENCE: raw windows, the features made from them, and what `run` gives for those."""
    made = READERS[inputs.version].features(inputs, windows)
    raw = {_WINDOWS + name: array for name, array in vars(windows).items() if array is not None}
    arrays: dict[str, Any] = raw | made.arrays | {"output": run(made.arrays), "unit": made.unit}
    np.savez_compressed(content := io.BytesIO(), **arrays)
    return content.getvalue()


def load_bundles(paths: Sequence[Path]) -> list[Bundle]:
    """A bundle for each pollutant: the user's, or else the starter."""
    chosen: dict[str, Bundle] = {}
    for bundle in map(Bundle.load, paths):
        if chosen.setdefault(bundle.target, bundle) is not bundle:
            raise InputError(f"`model`: {chosen[bundle.target].path} and {bundle.path} both forecast {bundle.target}")
    return [chosen.get(target) or Bundle.load(starter_path(target)) for target in POLLUTANTS]


def _decode_card(path: Path) -> Card:
    card = msgspec.json.decode(path.read_bytes())
    inputs = card["inputs"]
    if card["format"] == 1:  # it had one version of the inputs, and the pollutant chose the architecture
        inputs["version"] = 1
        card["architecture"] = {"pm25": "msaformer", "o3": "mam"}[inputs["target"]]
    if card["format"] > FORMAT or inputs["version"] not in READERS or inputs["target"] not in POLLUTANTS:
        raise InputError(f"{path.parent}: the bundle is newer than this aircast can read; upgrade aircast")
    return msgspec.convert(card, Card)
