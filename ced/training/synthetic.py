"""A synthetic learner about to start MAVEN's fifth task, at the sizes of bert-large."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ced.config.schema import Settings
from ced.data.tasks import Examples, TaskData
from ced.methods.backbones import CachedFeatures
from ced.methods.composed import ComposedStrategy, uniform_rows
from ced.methods.context import TaskContext
from ced.methods.contract import Stage
from ced.methods.learner import Learner
from ced.methods.replay.gmm import GaussianMixtures, Mixture
from ced.models.detector import SpanDetector
from ced.models.source import ResidentSource, VectorSource
from ced.randomness import Randomness
from ced.training.accelerator import Accelerator
from ced.training.loop import TrainingState, begin_stage, new_learner

# 2,500 steps of 128 rows.
TASK_ROWS = 320_000
_EVENT_SHARE = 0.04


@dataclass(frozen=True)
class Sizes:
    inputs: int = 2048
    old_types: int = 137
    new_types: int = 31
    # Of each old type.
    mentions: int = 400


class NoiseSource(ResidentSource):
    """Random vectors that are made on the device. Rows past the table's end start over."""

    @staticmethod
    def on(device: torch.device, rows: int, inputs: int = Sizes.inputs) -> "NoiseSource":
        noise = torch.randn(rows, inputs, device=device, generator=Randomness(0, 0).rng("noise", device))
        return NoiseSource(np.empty((0, inputs)), device, noise.half())

    def inputs(self, rows: np.ndarray) -> Tensor:
        return super().inputs(rows % len(self.copy))


class GivenVectors(CachedFeatures):
    """A backbone without an encoder or a corpus, around vectors that are already at hand."""

    def __init__(self, source: VectorSource):
        self.device, self._given = source.device, source

    def source(self, learner: Learner) -> VectorSource:
        return self._given

    def spans(self, rows: np.ndarray) -> None:
        return None

    def new_detector(self, settings: Settings) -> SpanDetector:
        return SpanDetector(self._given.table.shape[1], settings.head)


def authors_settings(**overrides: Any) -> Settings:
    """SharpSeq as its authors' MAVEN script runs it: 128 new and 548 replayed rows a step."""
    from ced.config.entries import read_overrides
    from ced.config.resolve import resolve

    keys = {"method": "sharpseq", "sam.mode": "shared", "generator.mix": "even", "generator.ratio": 20}
    # Naming a corpus keeps the demo's settings out. It is never read.
    return resolve(read_overrides({"data.path": "unread", **keys, **overrides}))


def trained_learner(settings: Settings, sizes: Sizes) -> Learner:
    rng = torch.Generator().manual_seed(0)
    learner = new_learner(
        GivenVectors(VectorSource(np.empty((0, sizes.inputs)), torch.device("cpu"))), settings
    )
    learner.tasks.append(tuple(f"old-{index}" for index in range(sizes.old_types)))
    learner.detector.grow(uniform_rows(sizes.old_types, settings.head.width, rng))
    count, mixtures = (
        settings.generator.components,
        GaussianMixtures(state=learner.state.setdefault("mixtures", {})),
    )
    for name in learner.types:
        learner.mentions[name] = sizes.mentions
        if settings.memory.size:
            learner.exemplars[name] = torch.randn(settings.memory.size, sizes.inputs, generator=rng)
        means = torch.randn(count, sizes.inputs, generator=rng)
        mixtures.keep(name, Mixture(torch.full((count,), 1 / count), means, torch.ones_like(means)))
    return learner


def fifth_task(rows: int, sizes: Sizes) -> TaskData:
    random = np.random.default_rng(0)
    types = 1 + sizes.old_types + random.integers(sizes.new_types, size=rows)
    labels = np.where(random.random(rows) < _EVENT_SHARE, types, 0)
    dev = rows // 6
    names = tuple(f"new-{index}" for index in range(sizes.new_types))
    splits = Examples(np.arange(rows), labels), Examples(np.arange(dev), labels[:dev])
    return TaskData(names, 1 + sizes.old_types, *splits, true_negatives=np.flatnonzero(labels == 0))


def composed_stage(learner: Learner, task: TaskData, source: VectorSource, settings: Settings) -> Stage:
    """Begin the task as `learn_task` would, for a caller that takes the steps itself."""
    randomness = Randomness(0, len(learner.tasks) + 1)
    return ComposedStrategy(TaskContext(learner, task, GivenVectors(source), settings, randomness)).stage


def begun_state(
    settings: Settings, sizes: Sizes, rows: int, source: VectorSource, accelerator: Accelerator
) -> TrainingState:
    """The state of a synthetic task of so many rows, before its first step."""
    learner, task = trained_learner(settings, sizes), fifth_task(rows, sizes)
    learner.detector.to(accelerator.device)
    context = TaskContext(
        learner, task, GivenVectors(source), settings, Randomness(0, len(learner.tasks) + 1)
    )
    strategy = ComposedStrategy(context)
    return begin_stage(context, strategy, strategy.stage, accelerator)


def fill_with_noise(table: np.ndarray) -> np.ndarray:
    random = np.random.default_rng(0)
    for start in range(0, len(table), 4096):
        part = table[start : start + 4096]
        part[:] = random.standard_normal(part.shape, dtype=np.float32)
    return table
