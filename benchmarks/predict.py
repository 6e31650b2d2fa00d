"""How fast a model and its export predict, beside a Transformers pipeline on the same encoder.

    python -m benchmarks.predict MODEL CORPUS [SENTENCES]

The texts are a sample of the corpus's test sentences. The pipeline has the same threads and its best batch
size, and runs in float32 and in any bfloat16 that the CPU has. The faster counts. Rates leave loading out.
F1 is from the raw text of the whole test split. Exits with 1 if a target is missed.
"""

import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers

import ced
from benchmarks.prompt_speed import seconds
from ced.deployment.predict.evaluation import sentences_to_score
from ced.deployment.stored_model import open_model
from ced.models.encoder import Encoder
from ced.models.hardware import uses_bfloat16

MIN_SPEEDUP, MAX_F1_LOST, MAX_START_SECONDS, MAX_OVER_ENCODER = 3.0, 0.5, 1.5, 1.3
ROUNDS, BATCH_SIZES, CPU = 3, (1, 4, 8, 32), torch.device("cpu")


def median_seconds(sides: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The sides take turns, so that a change in the machine's load falls on all of them."""
    rounds = [{name: seconds(work, CPU) for name, work in sides.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(found[name] for found in rounds) for name in sides}


def speedup(model: Path, exported: Path, texts: list[str]) -> float:
    settings, detector = open_model(model, {}, ()).settings.encoder, ced.load(model, {"train.device": "cpu"})
    tokenizer = transformers.AutoTokenizer.from_pretrained(settings.name)
    sides: dict[str, Callable[[], object]] = {
        "the export": partial(ced.load(exported), texts),
        "the model": partial(detector, texts),
    }
    for dtype in [torch.float32, *[torch.bfloat16] * uses_bfloat16(settings.precision, CPU)]:
        whole = transformers.AutoModelForTokenClassification.from_pretrained(
            settings.name, num_labels=1 + len(detector.types), dtype=dtype
        )
        pipeline = transformers.pipeline("token-classification", model=whole, tokenizer=tokenizer, device=CPU)
        for size in BATCH_SIZES:
            sides[f"pipeline in {dtype}, batches of {size}"] = partial(pipeline, texts, batch_size=size)
    print(f"{torch.get_num_threads()} thread(s); sentences per second")
    rates = {name: len(texts) / taken for name, taken in median_seconds(sides).items()}
    for name, rate in rates.items():
        print(f"{rate:8.1f}  {name}")
    return rates["the export"] / max(rate for name, rate in rates.items() if "pipeline" in name)


def over_encoder(model: Path, texts: list[str]) -> float:
    """A call for each sentence, against the cut encoder's pass over pieces that are ready."""
    stored, detector = open_model(model, {}, ()), ced.load(model, {"train.device": "cpu"})
    encoder = Encoder(stored.encoder, stored.settings.encoder.layers, stored.settings.encoder.precision, CPU)
    inputs = [encoder.tokenizer(text, return_tensors="pt").input_ids for text in texts]
    with torch.inference_mode():
        taken = median_seconds(
            {
                "calls": lambda: [detector(text) for text in texts],
                "passes": lambda: [encoder.model(ids) for ids in inputs],
            }
        )
    return taken["calls"] / taken["passes"]


def start_seconds(exported: Path, text: str) -> float:
    command = [sys.executable, "-m", "ced", "predict", str(exported)]
    run = partial(subprocess.run, command, input=text.encode(), capture_output=True, check=True)
    return median_seconds({"start": run})["start"]


def main() -> int:
    model, corpus, count = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 96
    sentences, _ = sentences_to_score(corpus, None)
    texts = [sentence.text for sentence in random.Random(0).sample(sentences, min(count, len(sentences)))]
    with tempfile.TemporaryDirectory() as scratch:
        print(ced.export(model, out=(exported := Path(scratch, "export"))))
        ratio, overhead = speedup(model, exported, texts), over_encoder(model, texts[:32])
        start = start_seconds(exported, texts[0])
        print(f"The export is {ratio:.2f} times as fast as the pipeline (target {MIN_SPEEDUP}).")
        print(f"One sentence costs {overhead:.2f} encoder passes (target {MAX_OVER_ENCODER}).")
        print(
            f"The export's command answers and ends in {start:.2f} s (target {MAX_START_SECONDS}).",
            flush=True,
        )
        before, after = (ced.evaluate(folder, corpus, mode="text")["f1"] for folder in (model, exported))
        print(f"F1 goes from {before:.2f} to {after:.2f} (target: {MAX_F1_LOST} lost at most).")
    misses = (ratio < MIN_SPEEDUP, overhead > MAX_OVER_ENCODER, start > MAX_START_SECONDS)
    return int(any(misses) or before - after > MAX_F1_LOST)


if __name__ == "__main__":
    sys.exit(main())
