"""Checks on runs of the real trainer: one unbroken, one repeated, one stopped and resumed, and one muted."""

import json
import logging
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from safetensors.torch import load_file

from ced.components.base import OWN
from ced.data.corpus import Corpus
from ced.data.tasks import labelled_split
from ced.files import read_text
from ced.runs import Json, RunFolder
from ced.settings.entries import Entries, read_overrides
from ced.settings.method_code import PARTS, has_hooks
from ced.settings.method_definition import MethodDefinition
from ced.settings.presets import PRESETS
from ced.settings.schema import Settings
from ced.training.artifacts import events_by_sentence
from ced.training.model_folder import load_model
from ced.training.opening import open_backbone
from ced.training.plan import Planner, RunPlan
from ced.training.run import execute, task_by_task
from ced.training.scoring import predict
from ced.verification import mini
from ced.verification.muted import muted

# Each task outweighs those before it on dev, so that even a method that forgets keeps an epoch that learnt.
_DEV_TYPES = [name for index, group in enumerate(mini.GROUPS) for name in group * 6 * 3**index]
_MIN_SCORE = 75
_CHANGES = "changes the result"


def run_checks(entries: Entries) -> dict[str, str | None]:
    with tempfile.TemporaryDirectory() as scratch:
        root, planner = Path(scratch), Planner()
        paths = {
            "data.path": mini.write_corpus(root / "corpus", _DEV_TYPES),
            "encoder.name": mini.write_encoder(root / "encoder"),
        }
        small, method = mini.SETTINGS | mini.TO_CONVERGENCE | paths, planner.method(entries)
        untrained = {"train.epochs": 0} if method and method.changes.get("train.epochs") == "0" else {}
        plan = planner.plan(read_overrides(small | untrained) | entries)
        corpus = planner.corpus(plan.settings)
        unbroken, repeated, resumed = (RunFolder(root / name) for name in ("unbroken", "repeated", "resumed"))

        result = execute(plan, corpus, unbroken, "unbroken")
        execute(plan, corpus, repeated, "repeated")
        while resumed.result() is None:
            with closing(task_by_task(plan, corpus, resumed, "resumed")) as tasks:
                next(tasks, None)
        faults = {
            "learns the mini stream": _unlearnt(result),
            "repeats under one seed": _difference(
                unbroken, repeated, "Draw random numbers with torch alone."
            ),
            "resumes exactly": _difference(unbroken, resumed, "Keep all that outlasts a task in self.state."),
            "predicts the same after loading": _changed_by_loading(plan, corpus, unbroken),
        }
        if not method:
            return faults
        if not has_hooks(method.load()):
            return faults | {_CHANGES: _same_settings(method)}
        of_the_base = Settings().replace(PRESETS[method.base]).flat()
        parts = {key: of_the_base[key] for key in PARTS.values() if plan.settings.flat()[key] == OWN}
        plain = RunFolder(root / "plain")
        with _without_warnings():
            without_effect = replace(method, load=lambda: muted(method.load()))
            plan = replace(plan, settings=plan.settings.replace(parts), method=without_effect)
            execute(plan, corpus, plain, "plain")
        return faults | {_CHANGES: _same_weights(unbroken, plain)}


@contextmanager
def _without_warnings() -> Iterator[None]:
    """Those of a muted method would be false."""
    logger = logging.getLogger("ced")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _same_settings(method: MethodDefinition) -> str | None:
    if Settings().replace(method.preset) != Settings().replace(PRESETS[method.base]):
        return None
    return f"it has no hook, and the settings of {method.base}."


def _same_weights(run: RunFolder, plain: RunFolder) -> str | None:
    if len({(folder.model / "weights.safetensors").read_bytes() for folder in (run, plain)}) > 1:
        return None
    return (
        "its code has no effect on the weights. See that its losses have gradients, and that its parts act."
    )


def _unlearnt(result: Json) -> str | None:
    """Forgetting is no breach. It costs the new types their precision, so later tasks answer for recall."""
    scores = {"F1 after task 1": result["test_f1"][0]}
    for task in result["tasks"][1:]:
        recall = fmean(task["test_by_type"][name]["recall"] for name in task["types"])
        scores[f"recall of task {task['task']}'s types, just after learning them,"] = recall
    for name, value in scores.items():
        if value < _MIN_SCORE:
            return f"the {name} is {value:.2f}, and {_MIN_SCORE} is needed."
    return None


def _difference(first: RunFolder, second: RunFolder, advice: str) -> str | None:
    for file in ("weights.safetensors", "state.safetensors"):
        ours, theirs = load_file(first.model / file), load_file(second.model / file)
        for name in sorted(ours.keys() | theirs.keys()):
            if not (name in ours and name in theirs and _same(ours[name], theirs[name])):
                return f"the two runs differ in '{name}' of {file}. {advice}"
    return None if first.history() == second.history() else f"the two runs log other figures. {advice}"


def _same(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, rtol=0, atol=0, equal_nan=True)


def _changed_by_loading(plan: RunPlan, corpus: Corpus, run: RunFolder) -> str | None:
    backbone = open_backbone(plan, corpus)
    learner = load_model(run.model, backbone.stored_detector(plan.settings))
    source = backbone.source(learner)
    test = labelled_split(corpus, "test", learner.types)
    predictions = predict(learner.detector.to(source.device), source, test)
    now = [json.dumps(line) for line in events_by_sentence(corpus, test, predictions, learner.types)]
    if now == read_text(run.path / "predictions.jsonl").splitlines():
        return None
    return "the loaded model predicts other events than the trained one did."
