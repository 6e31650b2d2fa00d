"""A synthetic prompt learner in mid-stream. Time and memory depend on shapes alone, so weights are random."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from benchmarks.bare import changed
from ced.config.schema import Settings
from ced.data.loading import load_corpus
from ced.data.tasks import oracle_task
from ced.methods.backbones import new_backbone
from ced.methods.composed import ComposedStrategy, uniform_rows
from ced.methods.context import TaskContext
from ced.methods.contract import Stage
from ced.models.encoder_spec import find_encoder
from ced.randomness import Randomness
from ced.training.accelerator import Accelerator
from ced.training.loop import new_learner
from ced.training.optimizer import build_optimizer
from ced.training.step import Step
from ced.training.verify import mini

MAVEN_TYPES = 168
LENGTHS = random.Random(0).choices(range(10, 51), k=256)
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


def task_settings(corpus: Path, encoder: Path, overrides: dict[str, Any]) -> Settings:
    from ced.config.entries import read_overrides
    from ced.config.resolve import resolve  # It needs pydantic, which `gpu` does without.

    return resolve(read_overrides({"data.path": corpus, "encoder.name": encoder} | overrides))


def second_task(settings: Settings, accelerator: Accelerator) -> tuple[TaskContext, Stage, Step]:
    """The corpus's last type is new, and the first task had all the others."""
    # Neither this rule nor this way to load splits any text, which would need ICU.
    corpus = load_corpus(settings.data.path, "content_words", fills_splits=False)
    names = tuple(f"type-{index}" for index in range(len(corpus.types)))
    old, new, encoder = names[:-1], names[-1:], find_encoder(settings.encoder.name)
    settings = changed(settings, {"encoder.layers": encoder.absolute_layers(settings.encoder.layers)})
    backbone = new_backbone(encoder, settings, accelerator.device, corpus)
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
