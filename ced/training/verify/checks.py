"""Checks on real runs: one converged, one unbroken, one stopped and resumed, and one muted."""

import json
import logging
import tempfile
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import fmean

import torch
from safetensors.torch import load_file

from ced.config.entries import Entries, read_overrides
from ced.config.own_code import OWN
from ced.config.presets import PRESETS
from ced.config.schema import Settings
from ced.console import logging_at
from ced.data.corpus import Corpus
from ced.files import Json, read_text
from ced.methods.custom.definition import MethodDefinition
from ced.methods.custom.method import has_hooks, parts_in_use
from ced.methods.custom.prediction import use_own_logits
from ced.training.artifacts import events_by_sentence
from ced.training.model_folder import load_model
from ced.training.opening import open_backbone
from ced.training.plan import Planner, RunPlan
from ced.training.run import execute, task_by_task
from ced.training.run_folder import RunFolder
from ced.training.verify import mini
from ced.training.verify.muted import muted

# Each task outweighs those before it on dev, so that even a method that forgets keeps an epoch that learnt.
_DEV_TYPES = [name for index, group in enumerate(mini.GROUPS) for name in group * 6 * 3**index]
_MIN_SCORE = 75
_CHANGES = "changes the result"
_NO_EFFECT = (
    "its code changes no weight or prediction. See that its losses have gradients, and its parts act."
)


def run_checks(entries: Entries) -> dict[str, str | None]:
    with tempfile.TemporaryDirectory() as scratch:
        root, planner = Path(scratch), Planner()
        paths = {
            "data.path": mini.write_corpus(root / "corpus", _DEV_TYPES),
            "encoder.name": mini.write_encoder(root / "encoder"),
        }
        method = planner.method(entries)
        untrained = {"train.epochs": 0} if method and method.changes.get("train.epochs") == "0" else {}
        # Only learning needs a long run. Short ones are enough to compare.
        long, short = (
            planner.plan(read_overrides(mini.SETTINGS | length | paths | untrained) | entries)
            for length in (mini.TO_CONVERGENCE, {"train.epochs": 1, "train.min_steps": 0})
        )
        corpus, numbers = planner.corpus(long.settings), count()

        def run(plan: RunPlan) -> RunFolder:
            execute(plan, corpus, folder := RunFolder(root / str(next(numbers))), "verified")
            return folder

        converged, unbroken, resumed = run(long), run(short), RunFolder(root / "resumed")
        while resumed.result() is None:
            with closing(task_by_task(short, corpus, resumed, "resumed")) as tasks:
                next(tasks, None)
        on_resuming = _difference(unbroken, resumed, "Keep all that outlasts a task in self.state.")
        # A resumed run that equals the unbroken one has repeated it too.
        on_repeating = on_resuming and _difference(
            unbroken, run(short), "Draw random numbers with torch alone."
        )
        faults = {
            "learns the mini stream": _unlearnt(converged.result() or {}),
            "repeats under one seed": on_repeating,
            "resumes exactly": on_resuming,
            "predicts the same after loading": _changed_by_loading(long, corpus, converged),
        }
        if not method:
            return faults
        if not has_hooks(method.load()):
            return faults | {_CHANGES: _same_settings(method)}
        with logging_at(logging.ERROR):  # A muted method's warnings would be false.
            # A method may begin to act only late in a task.
            pairs = ((unbroken, short), (converged, long))
            is_idle = all(_same_result(folder, run(_muted(plan, method))) for folder, plan in pairs)
        return faults | {_CHANGES: _NO_EFFECT if is_idle else None}


def _muted(plan: RunPlan, method: MethodDefinition) -> RunPlan:
    """The plan with the method's code muted, and its base's parts in place of its own."""
    of_the_base = Settings().flat() | {
        key: value for key, value in PRESETS[method.base].items() if value != OWN
    }
    parts = {key: of_the_base[key] for key in parts_in_use(plan.settings.flat()).values()}
    without_effect = replace(method, load=lambda: muted(method.load()))
    return replace(plan, settings=plan.settings.replace(parts), method=without_effect)


def _same_settings(method: MethodDefinition) -> str | None:
    if Settings().replace(method.preset) != Settings().replace(PRESETS[method.base]):
        return None
    return f"it has no hook, and the settings of {method.base}."


def _same_result(*runs: RunFolder) -> bool:
    files = ("model/weights.safetensors", "predictions.jsonl")
    return all(len({(run.path / file).read_bytes() for run in runs}) == 1 for file in files)


def _unlearnt(result: Json) -> str | None:
    """The first score that is too low. Later tasks are judged by recall, as forgetting lowers precision."""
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
    learner.detector.to(source.device)
    use_own_logits(learner, plan.settings, plan.method.load() if plan.method else None)
    now = [json.dumps(line) for line in events_by_sentence(learner, corpus, source)]
    if now == read_text(run.path / "predictions.jsonl").splitlines():
        return None
    return "the loaded model predicts other events than the trained one did."
