"""A learner on disk. A checkpoint and a finished model are the same thing: safetensors and JSON."""

import json
from collections import defaultdict
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from ced.errors import UserError
from ced.files import read_versioned, write_bytes, write_json
from ced.methods.autoencoder import Decoder
from ced.methods.learner import Learner
from ced.methods.mixture import Mixture
from ced.model.detector import Detector
from ced.settings.schema import Settings

MODEL_FORMAT = 1


def save_model(folder: Path, learner: Learner, settings: Settings) -> None:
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
    write_bytes(folder / "weights.safetensors", save(learner.detector.state_dict()))
    write_bytes(folder / "state.safetensors", save(state))
    write_json(
        folder / "model.json", {"format": MODEL_FORMAT, "tasks": learner.tasks, "config": settings.nested()}
    )


def load_model(folder: Path, detector: Detector) -> Learner:
    """Fills a new detector on the CPU, whatever trained the model. No code of a user's method is run."""
    manifest = read_versioned(folder / "model.json", MODEL_FORMAT)
    detector.restore(_read_tensors(folder / "weights.safetensors"))

    state: dict[str, dict[str, dict[str, Tensor]]] = defaultdict(dict)
    for key, tensor in sorted(_read_tensors(folder / "state.safetensors").items()):
        kind, part, name = key.split("/", maxsplit=2)
        state[kind].setdefault(name, {})[part] = tensor
    return Learner(
        detector,
        tasks=[tuple(task) for task in manifest["tasks"]],
        exemplars={name: parts["inputs"] for name, parts in state["exemplars"].items()},
        mixtures={name: Mixture(**parts) for name, parts in state["mixtures"].items()},
        mentions={name: int(parts["count"]) for name, parts in state["mentions"].items()},
        decoders={tuple(json.loads(names)): Decoder(**parts) for names, parts in state["decoders"].items()},
        own_state={name: parts["state"] for name, parts in state["own"].items()},
        moments=state["moments"],
    )


def _read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        # A loaded tensor maps its file, and a checkpoint's files are deleted at the next one.
        return {key: tensor.clone() for key, tensor in load_file(path).items()}
    except (SafetensorError, OSError) as error:
        raise UserError(
            f"{path}: this file is damaged or missing ({error}). Restore it, or train anew."
        ) from None
