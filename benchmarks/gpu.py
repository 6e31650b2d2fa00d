"""What capturing the step gains in an epoch of MAVEN's task 5; and the time of a prompt step.

    python -m benchmarks.gpu [--rows 320000] [--bert-width 1024] [--bert-layers 24]

It needs no corpus, Ray or W&B. `ced doctor` times several trials on one card. Exits with 1 unless a captured
SharpSeq epoch of the full size takes 1 s or less.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.prompt_speed import LENGTHS, seconds
from benchmarks.prompt_task import MAVEN_TYPES, plan_run, second_task, write_bert, write_corpus
from ced.checkup.speed import TASK_ROWS, epoch_seconds
from ced.training.accelerator import accelerated
from ced.verification.task_five import authors_settings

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


def main() -> int:
    parser = argparse.ArgumentParser()
    for flag, default in {"--rows": TASK_ROWS, "--bert-width": 1024, "--bert-layers": 24}.items():
        parser.add_argument(flag, type=int, default=default)
    given, has_gpu = parser.parse_args(), torch.cuda.is_available()
    print(torch.cuda.get_device_name() if has_gpu else "No GPU: every step is the plain one.")

    def timed(name: str, captures: bool, rows: int) -> float:
        found = epoch_seconds(METHODS[name].replace({"train.capture": captures}), 1, 3600, rows, rows)
        print(f"{name}, {'captured' if captures else 'plain'}: {found:.2f} s for {rows:,} rows", flush=True)
        return found

    # At the full size, the plain step's epochs would take minutes.
    captured = [timed(name, captures=True, rows=given.rows) for name in METHODS]
    for name in METHODS:
        timed(name, captures=False, rows=given.rows // 10)
    with tempfile.TemporaryDirectory() as scratch:
        prompt = prompt_step_seconds(Path(scratch), given.bert_width, given.bert_layers)
    print(f"An ESCO step of 8 sentences and {MAVEN_TYPES} types: {1000 * prompt:.0f} ms")
    return int(given.rows < TASK_ROWS or captured[0] > TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
