"""Sentences trained per second with prompts, at the prompt counts of MAVEN's five tasks: plain, and ours.

    python -m benchmarks.prompt_speed [key=value ...]

The encoder has bert-base's shape. The plain form is always in float32. The speed-up is by total time, with as
many sentences at each count. Exits with 1 if it is under 5.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional

from benchmarks.bare import seconds
from benchmarks.plain_prompts import plain_output
from benchmarks.prompt_task import LENGTHS, MAVEN_TYPES, second_task, task_settings, write_bert, write_corpus
from ced.config.schema import Settings
from ced.methods.contract import NEW, Batch
from ced.models.pieces import unpack
from ced.models.prompt_detector import PromptDetector
from ced.training.accelerator import accelerated
from ced.training.optimizer import build_optimizer

TARGET = 5.0
KNOWN_TYPES = (33, 63, 102, 137, MAVEN_TYPES)
STEPS = {"cpu": 2, "cuda": 24}


def plain_step(
    detector: PromptDetector, model: Any, tokenizer: Any, optimizer: torch.optim.Optimizer, batch: Batch
) -> None:
    sentences, device = unpack(batch.inputs.cpu().numpy(), room=512), batch.labels.device
    for index, length in enumerate(sentences.lengths):
        own = sentences.sentence_of == index
        pieces = torch.tensor(sentences.pieces[index, :length], device=device).long()
        span_ends = torch.tensor(sentences.span_ends[own], device=device)
        logits, _ = plain_output(detector, model, tokenizer, pieces, span_ends, MAVEN_TYPES)
        (functional.cross_entropy(logits, batch.labels[own]) / len(sentences.lengths)).backward()
    optimizer.step()
    optimizer.zero_grad()


def rates(settings: Settings) -> Tensor:
    """Plain and ours. They take turns on the same sentences, after warming up on one."""
    with accelerated(settings.train) as accelerator:
        device, (context, stage, ours) = accelerator.device, second_task(settings, accelerator)
        detector = context.learner.detector
        assert isinstance(detector, PromptDetector)
        model = transformers.AutoModel.from_pretrained(settings.encoder.name).to(device).requires_grad_(False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(settings.encoder.name)
        optimizer = build_optimizer(detector, settings, {})
        plain = partial(plain_step, detector, model.train(), tokenizer, optimizer)

        steps = stage.sampler.epoch(torch.Generator().manual_seed(0))[: STEPS[device.type]]
        times = []
        for batches in map(stage.sampler.draw, [steps[0][:1], *steps]):
            times.append(
                [seconds(partial(plain, batches[NEW]), device), seconds(partial(ours, batches), device)]
            )
        return sum(map(len, steps)) / torch.tensor(times[1:]).sum(dim=0)


def main() -> int:
    overrides = {"method": "prompt-finetune"} | dict(pair.split("=") for pair in sys.argv[1:])
    total = torch.zeros(2)
    print(f"{torch.get_num_threads()} thread(s)\ntypes    plain     ours  (sentences per second)")
    with tempfile.TemporaryDirectory() as scratch:
        encoder = write_bert(Path(scratch, "encoder"), width=768, layers=12)
        for types in KNOWN_TYPES:
            corpus = write_corpus(Path(scratch, str(types)), LENGTHS, types)
            plain, ours = found = rates(task_settings(corpus, encoder, overrides))
            total += 1 / found
            print(f"{types:5} {plain:8.2f} {ours:8.2f}", flush=True)
    speedup = float(total[0] / total[1])
    plain, ours = len(KNOWN_TYPES) / total
    print(f"  all {plain:8.2f} {ours:8.2f}\nours / plain, by total time: {speedup:.2f} (target {TARGET})")
    return int(speedup < TARGET)


if __name__ == "__main__":
    sys.exit(main())
