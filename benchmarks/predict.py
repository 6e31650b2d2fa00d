"""Sentences per second of `ced.predict` with `retain`, and of a Transformers pipeline on the same encoder.

    python -m benchmarks.predict [SENTENCES]

The encoder has bert-base's shape and random weights. Both sides use one precision, and leave loading out. The
pipeline gets its best batch size. Exits with 1 if ours is under twice as fast.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers

import ced
from benchmarks.prompt_task import write_bert
from ced.model.hardware import choose_device, uses_bfloat16
from ced.serving.classifier import Classifier
from ced.serving.events import find_events
from ced.verification import mini

TARGET, ROUNDS, BATCH_SIZES = 2.0, 3, (8, 32)


def rate(work: Callable[[], list], sentences: int) -> float:
    started = time.perf_counter()
    if len(work()) != sentences:
        raise RuntimeError("a sentence went unanswered")
    return sentences / (time.perf_counter() - started)


def main() -> int:
    rng, count = random.Random(0), int(sys.argv[1]) if sys.argv[1:] else 256
    # About half of English words are function words, which are no candidates.
    words = [*mini.FILLERS, *mini.TRIGGERS["Attack"], *["the"] * 12]
    texts = [" ".join(rng.choices(words, k=rng.randint(10, 50))) + "." for _ in range(count)]
    device = choose_device("auto")
    dtype = torch.bfloat16 if uses_bfloat16("auto", device) else torch.float32
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CED_CACHE"] = scratch
        encoder, corpus = (
            write_bert(Path(scratch, "bert"), 768, 12),
            mini.write_corpus(Path(scratch, "corpus")),
        )
        keys = {"data.path": corpus, "encoder.name": encoder, "tasks.groups": 1, "wandb.mode": "disabled"}
        ced.train(None, keys | {"method": "retain", "train.min_steps": 30}, out=Path(scratch, "run"))
        classifier = Classifier(Path(scratch, "run"), {})
        labels = 1 + len(classifier.types)
        model = transformers.AutoModelForTokenClassification.from_pretrained(
            encoder, num_labels=labels, dtype=dtype
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
        pipeline = transformers.pipeline(
            "token-classification", model=model, tokenizer=tokenizer, device=device
        )

        sides: dict[str, Callable[[], list]] = {
            "ours": lambda: list(find_events(classifier, ({"text": text} for text in texts))),
            **{
                f"pipeline, batches of {size}": partial(pipeline, texts, batch_size=size)
                for size in BATCH_SIZES
            },
        }
        rounds = [{name: rate(work, count) for name, work in sides.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(found[name] for found in rounds) for name in sides}
    print(f"{device.type}, {dtype}, {torch.get_num_threads()} thread(s); sentences per second")
    for name, median in medians.items():
        print(f"{median:8.1f}  {name}")
    speedup = medians.pop("ours") / max(medians.values())
    print(f"ours / pipeline {speedup:.2f} (target {TARGET})")
    return int(speedup < TARGET)


if __name__ == "__main__":
    sys.exit(main())
