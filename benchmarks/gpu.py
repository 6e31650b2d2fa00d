"""What CUDA graphs gain: in an epoch of MAVEN's task 5, and in a step that trains prompts.

    python -m benchmarks.gpu [--rows 320000] [--bert-width 1024] [--bert-layers 24]

It needs no corpus, Ray or W&B, and prints each figure as it comes. It exits with 1 if a capture fails.
On a CPU it times the plain steps alone: try --rows 1280 --bert-width 64 --bert-layers 2.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from benchmarks.prompt_speed import LENGTHS, seconds
from benchmarks.prompt_task import MAVEN_TYPES, plan_run, second_task, write_bert, write_corpus
from ced.methods.contract import Batches, Stage
from ced.sweeps.doctor.speed import TABLE_ROWS, TASK_ROWS, time_epoch
from ced.training.accelerator import accelerated
from ced.training.gpu.cuda_graph import recorder_for
from ced.training.gpu.encoder_graphs import PromptStep
from ced.training.synthetic import authors_settings

METHODS: dict[str, dict[str, object]] = {
    "sharpseq": {"sam.mode": "per_objective"},
    "sharpseq sam.mode=shared": {},
    "retain": {"method": "retain", "sam.mode": "none", "train.min_steps": 0},
}
# The plain step takes a part of the rows, as its epochs would take minutes.
PLAIN_SHARE = 10


def epoch_figures(name: str, rows: int, has_gpu: bool) -> Iterator[tuple[str, bool]]:
    """Yield each figure, named after the step that really ran, and whether that is the step asked for."""
    for captures in [True, False] if has_gpu else [False]:
        own_rows = rows if captures else rows // PLAIN_SHARE
        settings = authors_settings(**METHODS[name]).replace({"train.capture": captures})
        timing = time_epoch(settings, own_rows, min(rows, TABLE_ROWS))
        times = f"{timing.seconds:.2f} s an epoch, {timing.setup_seconds:.1f} s to set up"
        step = "captured" if timing.is_captured else "plain"
        yield f"{name}, {step}, {own_rows:,} rows: {times}", timing.is_captured == captures


def prompt_figures(width: int, layers: int) -> Iterator[tuple[str, bool]]:
    with tempfile.TemporaryDirectory() as scratch:
        corpus = write_corpus(Path(scratch, "corpus"), LENGTHS, MAVEN_TYPES)
        plan = plan_run(corpus, write_bert(Path(scratch), width, layers), MAVEN_TYPES, {"method": "esco"})
        with accelerated(plan.settings.train) as accelerator:
            context, stage, plain = second_task(plan, accelerator)
            yield f"esco, plain: {_step_time(plain, stage, accelerator.device)}", True
            if recorder := recorder_for(accelerator.device):
                step = PromptStep(plain, context.learner.detector, recorder)  # type: ignore[arg-type]
                time = _step_time(step, stage, accelerator.device)
                yield f"esco, {'plain' if step.fault else 'captured'}: {time}", not step.fault


def _step_time(step: Callable[[Batches], object], stage: Stage, device: torch.device) -> str:
    """The mean over an epoch, after one that warms up."""

    def epoch() -> None:
        for batches in stage.sampler.draw_each(steps):
            step(batches)

    steps = stage.sampler.epoch(torch.Generator().manual_seed(0))
    epoch()
    return f"{1000 * seconds(epoch, device) / len(steps):.0f} ms a step"


def main() -> int:
    parser = argparse.ArgumentParser()
    for flag, default in {"--rows": TASK_ROWS, "--bert-width": 1024, "--bert-layers": 24}.items():
        parser.add_argument(flag, type=int, default=default)
    given, has_gpu, status = parser.parse_args(), torch.cuda.is_available(), 0
    torch.set_num_threads(1)
    print(torch.cuda.get_device_name() if has_gpu else "No GPU: only the plain steps are timed.", flush=True)
    parts = [epoch_figures(name, given.rows, has_gpu) for name in METHODS]
    for figures in [*parts, prompt_figures(given.bert_width, given.bert_layers)]:
        for figure, is_as_asked in figures:
            print(figure + _peak_memory() + ("" if is_as_asked else ". The capture failed."), flush=True)
            status |= not is_as_asked
    return status


def _peak_memory() -> str:
    """Since the last call."""
    if not torch.cuda.is_initialized():
        return ""
    peak = torch.cuda.max_memory_reserved()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return f", {peak / 2**30:.1f} GiB"


if __name__ == "__main__":
    sys.exit(main())
