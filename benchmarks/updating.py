"""What the benchmarks of updates share: a first model that lacks some types, on cached features."""

import argparse
import copy
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

import ced
from ced.config.entries import read_overrides
from ced.data.score import Score
from ced.data.tasks import TaskData, labelled_split
from ced.methods.backbones import Backbone
from ced.methods.learner import Learner
from ced.training.accelerator import accelerated
from ced.training.loop import learn_task
from ced.training.model_folder import load_model, read_manifest
from ced.training.opening import open_backbone
from ced.training.plan import Planner
from ced.training.scoring import evaluate, score_by_type

TWELVE = (
    *("Action", "Agree_or_refuse_to_act", "Arriving", "Causation", "Cause_to_be_included"),
    *("Change_of_leadership", "Defending", "Getting", "Know", "Motion", "Preventing_or_letting", "Sending"),
)
_LEAST_MENTIONS = 50


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--types", type=int, help="hold out this many random types, and not MAVEN's twelve")
    parser.add_argument("--known", type=int, help="the first model learns only this many random types")
    parser.add_argument("--first", nargs="+", default=[], help="overrides for the first model alone")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--draws", type=int, default=3)
    return parser


class Bench:
    def __init__(self, given: argparse.Namespace):
        self.split, self.out, self.draws, planner = given.split, given.out, given.draws, Planner()
        self.overrides = [
            "method=retain",
            f"data.path={given.corpus}",
            "wandb.mode=disabled",
            *given.overrides,
        ]
        self._for_first = given.first
        self.plan = planner.plan(read_overrides([*self.overrides, "tasks.groups=1"]))
        self.corpus = planner.corpus(self.plan.settings)
        self.backbone = open_backbone(self.plan, self.corpus)

        self.training_sentences = np.unique(self.corpus.spans[self.corpus.rows["train"], 0])
        mentions = self.corpus.mentions("train")
        common = [name for name, count in mentions.items() if count >= _LEAST_MENTIONS]
        drawn = np.random.default_rng(0).permutation(common)[: given.types].tolist()
        self.new_types: Sequence[str] = drawn if given.types else TWELVE
        self.old_types = [name for name, count in mentions.items() if count and name not in self.new_types]
        if given.known:
            others = [name for name in common if name not in self.new_types]
            self.old_types = np.random.default_rng(0).permutation(others)[: given.known].tolist()

    @cached_property
    def first_model(self) -> Path:
        groups = f"tasks.groups={json.dumps([self.old_types])}"
        ced.train(None, [*self.overrides, *self._for_first, groups], out=self.out / "first")
        return self.out / "first" / "model"

    def load(self, model: Path) -> Learner:
        learner = load_model(model, self.backbone.stored_detector(read_manifest(model).config))
        learner.detector.to(self.backbone.device)
        return learner

    def learn(self, learner: Learner, task: TaskData, seed: int, backbone: Backbone | None = None) -> None:
        backbone = backbone or self.backbone
        settings, method = self.plan.settings.replace({"seed": seed}), self.plan.method
        own = method.load() if method else None
        if not settings.train.early_stopping:  # Scoring dev after each epoch would only fill the log.
            task = replace(task, dev=task.dev[np.arange(1)])
        with accelerated(settings.train) as accelerator:
            learn_task(learner, task, backbone, settings, accelerator, lambda _: None, own)
        learner.conventions = learner.conventions.after(backbone.corpus, task)

    def after(self, learner: Learner, task: TaskData, seed: int) -> Learner:
        self.learn(successor := copy.deepcopy(learner), task, seed)
        return successor

    def f1(self, learner: Learner) -> tuple[float, float]:
        return self.totals(self.by_type(learner))

    def by_type(self, learner: Learner) -> dict[str, Score]:
        examples = labelled_split(self.corpus, self.split, learner.types)
        found = evaluate(learner.detector, self.backbone.source(learner), examples)
        return score_by_type(
            found.predicted, found.gold, list(learner.conventions.labels_by_type(learner.types))
        )

    def totals(self, scores: dict[str, Score]) -> tuple[float, float]:
        """The F1 of the old types and of the new."""
        old, new = (
            [scores[name] for name in own if name in scores] for own in (self.old_types, self.new_types)
        )
        return Score.total(old).f1, Score.total(new).f1
