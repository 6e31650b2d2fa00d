"""A synthetic prompt learner in mid-stream. Time and memory depend on shapes alone, so weights are random."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator

from ced.config.entries import read_overrides
from ced.data.tasks import oracle_task
from ced.methods.composed import ComposedStrategy, uniform_rows
from ced.methods.context import TaskContext
from ced.methods.contract import Stage
from ced.randomness import Randomness
from ced.training.loop import new_learner
from ced.training.opening import open_backbone
from ced.training.optimizer import build_optimizer
from ced.training.plan import Planner, RunPlan
from ced.training.step import Step
from ced.training.verify import mini

MAVEN_TYPES = 168
_SPANS_PER_SENTENCE = 12


def write_bert(folder: Path, width: int, layers: int) -> Path:
    """bert-base-cased has the width 768 and 12 layers, and bert-large-cased 1024 and 24."""
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_attention_heads": width // 64}
    sizes |= {"num_hidden_layers": layers, "vocab_size": 28996, "max_position_embeddings": 512}
    return mini.write_encoder(folder, "bert", 0, **sizes)


def write_corpus(folder: Path, lengths: Sequence[int], types: int) -> Path:
    """Sentences of these many pieces. The first has the first type's mention, and the others the last's."""
    rng, records = random.Random(0), []
    for number, length in enumerate(lengths):
        spans = min(length, _SPANS_PER_SENTENCE)
        words = rng.choices(mini.FILLERS, k=spans) + ["the"] * (length - spans)
        records.append(mini.window(words, (0, 1, f"type-{types - 1 if number else 0}")))
    mini.write_lines(folder / "train.jsonl", records)
    every_type = [mini.window("rain", (0, 1, f"type-{index}")) for index in range(types)]
    for split in ("dev", "test"):
        mini.write_lines(folder / f"{split}.jsonl", every_type)
    return folder


def plan_run(corpus: Path, encoder: Path, types: int, overrides: dict[str, Any]) -> RunPlan:
    """Two tasks: all the types but one, and the last."""
    names = [f"type-{index}" for index in range(types)]
    keys = {"data.path": corpus, "encoder.name": encoder, "tasks.groups": [names[:-1], names[-1:]]}
    return Planner().plan(read_overrides(keys | overrides))


def second_task(plan: RunPlan, accelerator: Accelerator) -> tuple[TaskContext, Stage, Step]:
    settings, corpus, (old, new) = plan.settings, Planner().corpus(plan.settings), plan.task_types
    backbone = open_backbone(plan, corpus)
    learner = new_learner(backbone, settings)
    source = backbone.source(learner)
    learner.tasks.append(old)
    learner.detector.to(source.device).grow(
        uniform_rows(len(old), settings.head.width, torch.Generator()), [old]
    )
    if settings.memory.size:
        first_mention = corpus.labels.nonzero()[0][:1]
        learner.exemplars[old[0]] = source.inputs(first_mention.repeat(settings.memory.size)).cpu()

    context = TaskContext(learner, oracle_task(corpus, old, new), backbone, settings, Randomness(0, 2))
    stage = ComposedStrategy(context).stage
    optimizer = accelerator.prepare(build_optimizer(learner.detector, settings, {}))
    return context, stage, Step(learner.detector.train(), stage, optimizer, settings, accelerator)
