"""Run and sweep folders with made-up scores, for timing and testing reports without training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from ced.config.presets import PRESETS
from ced.config.schema import Settings
from ced.data.groups import Groups, in_order
from ced.files import Json, digest, json_bytes
from ced.sweeps.storage.manifest import SWEEP_FORMAT
from ced.training.run_folder import RUN_FORMAT, RunFolder

GROUPS = (("Attack", "Injure"), ("Meet", "Pay"), ("Hire", "Travel"))
_BASE = {"data.path": "/corpus", "encoder.revision": "r1"}
_EPOCHS, _VECTORS_PER_CLASS = 3, 15


def manifest(values: Mapping[str, Any], groups: Groups = GROUPS, data_hash: str = "d1") -> Json:
    settings = Settings().replace(_BASE | PRESETS.get(values.get("method", "sharpseq"), {}) | dict(values))
    tasks = (sum(groups, ()),) if settings.tasks.joint else in_order(groups, settings.tasks.order)
    content = {"config": settings.nested(), "data_hash": data_hash, "task_types": tasks}
    return {"format": RUN_FORMAT, "identity": digest(content), **content}


def write_run(
    folder: Path, manifest: Json, dev: float, test: float, sentences: Sequence[Json] = (), **changes: Any
) -> Path:
    """`dev` and `test` are the final F1, and each earlier task scores one more. `changes` come last."""
    tasks = manifest["task_types"]
    count, types = len(tasks), [name for task in tasks for name in task]
    mentions = {name: 3 + 7 * number for number, name in enumerate(sorted(types))}
    score = {"f1": test, "precision": test, "recall": test, "correct": 4, "predicted": 8, "gold": 8}
    result = manifest | {
        "dev_f1": [dev + count - 1 - task for task in range(count)],
        "test_f1": [test + count - 1 - task for task in range(count)],
        "score_matrix": [[test - after + of for of in range(after + 1)] for after in range(count)],
        "backward_transfer": -count / 2 if count > 1 else None,
        "forward_transfer": None,
        "seconds": 12.0,
        "candidates": "listed",
        "counts": {split: {"mentions": 50, "negatives": 200} for split in ("train", "dev", "test")},
        "training_mentions": mentions,
        "tasks": [
            {
                "hardware": {"device": "cpu"},
                "test": {"gold": sum(span["gold"] is not None for s in sentences for span in s["spans"])},
                "test_by_type": dict.fromkeys(sum(tasks[: n + 1], ()), score),
            }
            for n in range(count)
        ],
    }
    write_begun(folder, manifest)
    (folder / "result.json").write_bytes(json_bytes(result | changes))
    is_nash = manifest["config"]["combiner"]["kind"] == "nash"
    history = (
        {
            "task": 1 + step // _EPOCHS,
            "epoch": 1 + step,
            "loss/ed": 1 / (1 + step),
            "weight/ed": 1 + is_nash * step,
        }
        for step in range(count * _EPOCHS)
    )
    RunFolder(folder).write_lines("history.jsonl", history)
    RunFolder(folder).write_lines("predictions.jsonl", sentences)
    labels = np.arange(1 + len(types), dtype=np.int32).repeat(_VECTORS_PER_CLASS)
    vectors = np.random.default_rng(0).normal(size=(len(labels), 8)).astype(np.float16)
    save_file({"vectors": vectors, "labels": labels}, folder / "representations.safetensors")
    return folder


def write_begun(folder: Path, manifest: Json) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "run.json").write_bytes(json_bytes(manifest))


def write_listing(folder: Path, trials: Mapping[str, Mapping[str, Any]], **more: Any) -> None:
    """`trials` has the values of each identity, and `more` the other keys of sweep.json."""
    axes = list(dict.fromkeys(key for values in trials.values() for key in values))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "sweep.json").write_bytes(
        json_bytes({"format": SWEEP_FORMAT, "axes": axes, "trials": trials, **more})
    )
