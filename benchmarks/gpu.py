"""What capturing the step gains in an epoch of MAVEN's task 5; and the time of a prompt step.

    python -m benchmarks.gpu [--rows 320000] [--bert-width 1024] [--bert-layers 24]

It needs no corpus, Ray or W&B. `ced doctor` times several trials on one card. Exits with 1 unless a captured
SharpSeq epoch of the full size takes 1 s or less. On a CPU, try --rows 1280 --bert-width 64 --bert-layers 2.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.prompt_speed import LENGTHS, seconds
from benchmarks.prompt_task import MAVEN_TYPES, plan_run, second_task, write_bert, write_corpus
from ced.sweeps.doctor.speed import TASK_ROWS, Timing, time_epoch
from ced.training.accelerator import accelerated
from ced.training.synthetic import authors_settings

TARGET_SECONDS = 1.0
PROMPT_STEPS = 24
METHODS = {
    "sharpseq sam.mode=shared": authors_settings(),
    "sharpseq": authors_settings(**{"sam.mode": "per_objective"}),
    "retain": authors_settings(**{"method": "retain", "sam.mode": "none"}),
}


def prompt_step_seconds(folder: Path, width: int, layers: int) -> float:
    corpus, encoder = write_corpus(folder / "corpus", LENGTHS, MAVEN_TYPES), write_bert(folder, width, layers)
    plan = plan_run(corpus, encoder, MAVEN_TYPES, {"method": "esco"})
    with accelerated(plan.settings.train) as accelerator:
        _, stage, step = second_task(plan, accelerator)
        steps = stage.sampler.epoch(torch.Generator().manual_seed(0))
        first, rest = steps[:3], steps[3 : 3 + PROMPT_STEPS]
        seconds(lambda: list(map(step, stage.sampler.draw_each(first))), accelerator.device)
        return seconds(lambda: list(map(step, stage.sampler.draw_each(rest))), accelerator.device) / len(rest)


def timed(name: str, captures: bool, rows: int) -> Timing:
    """Print the epoch's time under the name of the step that really ran."""
    print(f"{name}, {rows:,} rows: ", end="", flush=True)
    timing = time_epoch(METHODS[name].replace({"train.capture": captures}), 1, 3600, rows, rows)
    step = "captured" if timing.is_captured else "plain" + ", as the capture failed" * captures
    print(f"{timing.seconds:.2f} s, {step}", flush=True)
    return timing


def main() -> int:
    parser = argparse.ArgumentParser()
    for flag, default in {"--rows": TASK_ROWS, "--bert-width": 1024, "--bert-layers": 24}.items():
        parser.add_argument(flag, type=int, default=default)
    given, has_gpu = parser.parse_args(), torch.cuda.is_available()
    print(torch.cuda.get_device_name() if has_gpu else "No GPU: only the plain step is timed.", flush=True)
    # The plain step gets a tenth of the rows, as its epochs would take minutes. Each method's two figures
    # come together, so that a run that is cut short still gives a comparison.
    captured = []
    for name in METHODS:
        captured += [timed(name, captures=True, rows=given.rows)] if has_gpu else []
        timed(name, captures=False, rows=given.rows // 10)
    with tempfile.TemporaryDirectory() as scratch:
        prompt = prompt_step_seconds(Path(scratch), given.bert_width, given.bert_layers)
    print(f"An ESCO step of 8 sentences and {MAVEN_TYPES} types: {1000 * prompt:.0f} ms", flush=True)
    is_fast = has_gpu and captured[0].is_captured and captured[0].seconds <= TARGET_SECONDS
    return int(given.rows < TASK_ROWS or not is_fast)


if __name__ == "__main__":
    sys.exit(main())
