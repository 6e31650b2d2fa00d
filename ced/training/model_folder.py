"""Saving and loading a learner as safetensors and JSON. A checkpoint and a finished model are the same."""

import hashlib
from pathlib import Path

import numpy as np
import torch
from pydantic import PositiveInt
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from ced.config.schema import Settings
from ced.config.stored import StoredSettings
from ced.data.conventions import Conventions
from ced.errors import DamagedFile
from ced.files import Folder, Json, write_bytes
from ced.manifests import Record, parse_record, write_checked
from ced.methods.custom.prediction import refuse_without_code
from ced.methods.learner import Learner
from ced.models.detector import SpanDetector
from ced.models.encoder_spec import EncoderSpec
from ced.training import migrate

MODEL_FORMAT = 4
MANIFEST = "model.json"
FILES = ("weights.safetensors", "state.safetensors", MANIFEST)

_OF_SPANS = ("exemplars/", "mixtures/", "labels/vectors")
_ORDER = "order/"


class ModelManifest(Record, extra="forbid"):
    format: int
    tasks: list[tuple[str, ...]]
    config: StoredSettings
    feature_version: PositiveInt
    conventions: Conventions
    sha256: dict[str, str]

    checked_since = 4

    @classmethod
    def migrated(cls, stored: Json) -> Json:
        return migrate.model_manifest(stored)

    def model_post_init(self, _: object) -> None:
        self.conventions.require_openings([name for task in self.tasks for name in task])


def save_model(folder: Path, learner: Learner, settings: Settings, encoder: EncoderSpec) -> None:
    # A type's name comes last in its key, as it may hold any character.
    parts = learner.state | {
        "exemplars": {f"inputs/{name}": rows for name, rows in learner.exemplars.items()},
        "mentions": {f"count/{name}": torch.tensor(count) for name, count in learner.mentions.items()},
        "moments": {f"{key}/{name}": t for name, own in learner.moments.items() for key, t in own.items()},
    }
    state = {f"{owner}/{key}": tensor for owner, tensors in parts.items() for key, tensor in tensors.items()}

    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "weights.safetensors": save(learner.detector.state_dict()),
        "state.safetensors": save(pack(state)),
    }
    for name, content in files.items():
        write_bytes(folder / name, content)
    manifest = ModelManifest(
        format=MODEL_FORMAT,
        tasks=learner.tasks,
        config=settings,
        feature_version=encoder.feature_version,
        conventions=learner.conventions,
        sha256={name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
    )
    write_checked(folder / MANIFEST, manifest)


def load_model(folder: Path, detector: SpanDetector) -> Learner:
    """Load a model into a new detector on the CPU. No code of a user's method is run."""
    manifest = read_manifest(folder)
    weights = _read_tensors(folder, "weights.safetensors", manifest)
    try:
        detector.restore(migrate.model_weights(manifest.format, weights))
        fits = len(detector.classifier) == sum(map(len, manifest.tasks))
    except (KeyError, RuntimeError):
        fits = False
    if not fits:
        raise DamagedFile(f"{folder / MANIFEST}: its types or settings do not fit the weights. Restore it.")

    learner = Learner(detector, tasks=manifest.tasks, conventions=manifest.conventions)
    for stored_key, tensor in sorted(unpack(_read_tensors(folder, "state.safetensors", manifest)).items()):
        owner, _, key = stored_key.partition("/")
        part, _, name = key.partition("/")
        if owner == "exemplars":
            learner.exemplars[name] = tensor
        elif owner == "mentions":
            learner.mentions[name] = int(tensor)
        elif owner == "moments":
            learner.moments.setdefault(name, {})[part] = tensor
        else:
            learner.state.setdefault(owner, {})[key] = tensor
    migrate.model_state(manifest.format, weights, learner)
    refuse_without_code(learner)
    return learner


def read_manifest(folder: Path) -> ModelManifest:
    content = Folder(folder).read(MANIFEST) or b""
    return parse_record(content, folder / MANIFEST, ModelManifest, MODEL_FORMAT)[1]


def _read_tensors(folder: Path, name: str, manifest: ModelManifest) -> dict[str, Tensor]:
    try:
        content = (folder / name).read_bytes()
        if name in manifest.sha256 and manifest.sha256[name] != hashlib.sha256(content).hexdigest():
            raise ValueError(f"it is not the one that {MANIFEST} records")
        return load(content)
    except (SafetensorError, FileNotFoundError, ValueError) as error:
        raise DamagedFile(
            f"{folder / name}: this file is damaged or missing ({error}). Restore it, or train anew."
        ) from None


def pack(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Shrink tables of span vectors without loss: store equal halves once, and in float16 where exact."""
    packed = dict(tensors)
    for key, table in tensors.items():
        if key.startswith(_OF_SPANS) and table.dtype == torch.float32 and table.dim() == 2 and len(table):
            halves = table.cpu().reshape(2 * len(table), -1)
            as_bytes = np.ascontiguousarray(halves.numpy()).view(np.dtype((np.void, 4 * halves.shape[1])))
            _, first, order = np.unique(as_bytes[:, 0], return_index=True, return_inverse=True)
            distinct = halves[first]
            packed[key] = distinct.half() if torch.equal(distinct.half().float(), distinct) else distinct
            packed[_ORDER + key] = torch.from_numpy(order).int().view(-1, 2)
    return packed


def unpack(packed: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        key: table.float()[packed[_ORDER + key]].flatten(1) if _ORDER + key in packed else table
        for key, table in packed.items()
        if not key.startswith(_ORDER)
    }
