"""A learner on disk. A checkpoint and a finished model are the same thing: safetensors and JSON."""

import hashlib
import json
from collections import defaultdict
from pathlib import Path

import torch
from pydantic import BaseModel, PositiveInt, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from ced.data.conventions import Conventions
from ced.errors import UserError
from ced.files import read_versioned, write_bytes, write_json
from ced.methods.autoencoder import Decoder
from ced.methods.learner import Learner
from ced.methods.mixture import Mixture
from ced.model.detector import Detector
from ced.model.encoder_spec import EncoderSpec
from ced.settings.schema import Settings

MODEL_FORMAT = 2
MANIFEST = "model.json"
FILES = ("weights.safetensors", "state.safetensors", MANIFEST)


class ModelManifest(BaseModel):
    format: int
    tasks: list[tuple[str, ...]]
    config: Settings
    # Format 1 does not record it.
    feature_version: PositiveInt = 1
    # The first models of format 1 have neither of these.
    conventions: Conventions = Conventions()
    sha256: dict[str, str] = {}


def save_model(folder: Path, learner: Learner, settings: Settings, encoder: EncoderSpec) -> None:
    # A type's name comes last in its key, as it may hold any character.
    state = {f"exemplars/inputs/{name}": rows for name, rows in learner.exemplars.items()}
    for name, mixture in learner.mixtures.items():
        state |= {f"mixtures/{part}/{name}": tensor for part, tensor in mixture._asdict().items()}
    state |= {f"mentions/count/{name}": torch.tensor(count) for name, count in learner.mentions.items()}
    for names, decoder in learner.decoders.items():
        state |= {
            f"decoders/{part}/{json.dumps(names)}": tensor for part, tensor in decoder._asdict().items()
        }
    state |= {f"own/state/{name}": tensor for name, tensor in learner.own_state.items()}
    for name, moments in learner.moments.items():
        state |= {f"moments/{part}/{name}": tensor for part, tensor in moments.items()}

    folder.mkdir(parents=True, exist_ok=True)
    files = {"weights.safetensors": save(learner.detector.state_dict()), "state.safetensors": save(state)}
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
    write_json(folder / MANIFEST, manifest.model_dump(mode="json"))


def load_model(folder: Path, detector: Detector) -> Learner:
    """Fills a new detector on the CPU, whatever trained the model. No code of a user's method is run."""
    manifest = read_manifest(folder)
    try:
        detector.restore(_read_tensors(folder, "weights.safetensors", manifest))
        fits = len(detector.classifier) == sum(map(len, manifest.tasks))
    except (KeyError, RuntimeError):
        fits = False
    if not fits:
        raise UserError(f"{folder / MANIFEST}: its types or settings do not fit the weights. Restore it.")

    state: dict[str, dict[str, dict[str, Tensor]]] = defaultdict(dict)
    for key, tensor in sorted(_read_tensors(folder, "state.safetensors", manifest).items()):
        kind, part, name = key.split("/", maxsplit=2)
        state[kind].setdefault(name, {})[part] = tensor
    return Learner(
        detector,
        tasks=manifest.tasks,
        exemplars={name: parts["inputs"] for name, parts in state["exemplars"].items()},
        mixtures={name: Mixture(**parts) for name, parts in state["mixtures"].items()},
        mentions={name: int(parts["count"]) for name, parts in state["mentions"].items()},
        decoders={tuple(json.loads(names)): Decoder(**parts) for names, parts in state["decoders"].items()},
        own_state={name: parts["state"] for name, parts in state["own"].items()},
        moments=state["moments"],
        conventions=manifest.conventions,
    )


def read_manifest(folder: Path) -> ModelManifest:
    path = folder / MANIFEST
    try:
        return ModelManifest.model_validate(read_versioned(path, MODEL_FORMAT))
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"][:3]))
        raise UserError(
            f"{path}: this file is damaged at '{key}', or from a later release. Restore it, or upgrade ced."
        ) from None


def _read_tensors(folder: Path, name: str, manifest: ModelManifest) -> dict[str, Tensor]:
    try:
        content = (folder / name).read_bytes()
        if name in manifest.sha256 and manifest.sha256[name] != hashlib.sha256(content).hexdigest():
            raise ValueError(f"it is not the one that {MANIFEST} records")
        return load(content)
    except (SafetensorError, OSError, ValueError) as error:
        raise UserError(
            f"{folder / name}: this file is damaged or missing ({error}). Restore it, or train anew."
        ) from None
