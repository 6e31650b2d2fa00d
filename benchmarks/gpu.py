"""The cost of a trial on a GPU: its steps alone and in stacks, the rest of a task, and a step with prompts.

    python -m benchmarks.gpu [--small] [--minutes N]

It needs only torch and NumPy, and Transformers for the step with prompts. It prints each figure as it comes.
After four minutes, or as many as are given, it begins no further one. It exits with 1 if a capture fails. The
sizes are those of MAVEN's task 5 under bert-large. Without a card they are small, and it also counts what a
step would ask of one.
"""

import argparse
import math
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.bare import ESCO, RETAIN, SHARPSEQ, OneDevice, changed, seconds
from ced.config.schema import Settings
from ced.methods.contract import Batches, Stage
from ced.methods.replay import gmm
from ced.training.flat_step import FlatStep
from ced.training.gpu import capture
from ced.training.gpu.encoder_graphs import PromptStep
from ced.training.loop import TrainingState, learning_task, take_steps
from ced.training.scoring import Scoring
from ced.training.stack.scoring import score_together
from ced.training.stack.sizing import Memory, room_for, stacked, step_seconds, synthetic_state
from ced.training.synthetic import (
    TASK_ROWS,
    GivenVectors,
    NoiseSource,
    Sizes,
    fifth_task,
    trained_learner,
)

Figure = tuple[str, bool]


class Scale(NamedTuple):
    sizes: Sizes
    rows: int
    head_width: int
    stacks: tuple[int, ...]
    bert_width: int
    bert_layers: int


FULL = Scale(Sizes(), TASK_ROWS, 512, (2, 4, 8, 16, 32, 64), 1024, 24)
SMALL = Scale(Sizes(32, 6, 3), 1280, 16, (2, 8, 64), 64, 1)
# Of SharpSeq in an epoch of the full task.
_STEPS = 2500
METHODS = (SHARPSEQ, RETAIN)


def step_figures(name: str, settings: Settings, scale: Scale) -> Iterator[Figure]:
    """Each figure names the step that really ran, and comes with whether that was the one asked for."""
    accelerator = OneDevice(settings.train)
    device = accelerator.device
    settings = changed(settings, {"train.device": device.type})
    room = room_for(settings, scale.sizes, scale.rows, Memory(math.inf))
    # The pools' size does not change a step.
    settings = changed(settings, {"generator.ratio": 1, "train.negative_share": 1})
    records = bool(capture.recorder_for(device))
    for members, captures in [(1, False), *[(1, True)] * records, *((n, records) for n in scale.stacks)]:
        if members > 2 * room:
            yield f"{name}, a stack of {members}: the card is too small", True
            continue
        own = changed(settings, {"train.capture": captures})
        state = stacked(synthetic_state(own, scale.sizes, accelerator), members)
        share, is_captured = step_seconds(state) / members, _is_captured(state)
        kind = ("captured" if is_captured else "plain") + f", a stack of {members}" * (members > 1)
        times = f"{1e6 * share:,.0f} µs a step for each trial, or {_STEPS * share:.2f} s in {_STEPS:,} steps"
        yield f"{name}, {kind}: {times}", is_captured == captures


def count_figures(name: str, settings: Settings, scale: Scale) -> Iterator[Figure]:
    """What a step asks of a GPU. Here the flat ones have torch's Nash solve, and not Triton's kernel."""
    accelerator = OneDevice(settings.train)
    with mock.patch.object(capture, "HostStep", FlatStep):
        plain = synthetic_state(settings, scale.sizes, accelerator)
        flat = FlatStep(plain.context.learner.detector, plain.stage, plain.optimizer, settings, accelerator)
        states = {"plain": (1, plain), "flat": (1, replace(plain, step=flat))}
        states |= {f"a stack of {members}": (members, stacked(plain, members)) for members in scale.stacks}
        for kind, (members, state) in states.items():
            batches, *_ = state.stage.sampler.draw_each(state.stage.sampler.epoch(state.shuffling))
            state.step(batches)
            with _Reads() as reads, _Operations() as operations:
                state.step(batches)
            counts = f"{operations.count / members:.1f} operations and {reads.count / members:g} reads"
            yield f"{name}, {kind}: {counts} for each trial's step", True


class _Operations(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, kernel: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        self.count += not kernel.is_view
        return kernel(*arguments, **options or {})


class _Reads(TorchFunctionMode):
    """Calls at which the host would wait for a GPU. On a CPU, some of them start no operation."""

    count = 0

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        self.count += getattr(function, "__name__", "") in ("cpu", "item", "__bool__", "__float__", "__int__")
        return function(*arguments, **options or {})


def task_figures(name: str, settings: Settings, scale: Scale) -> Iterator[Figure]:
    """Where a lone trial's last task spends its time, with two epochs of which the first records the step."""
    settings = changed(settings, {"train.epochs": 2, "train.early_stopping": False, "train.min_steps": 0})
    gmm._kept_fit.cache_clear()  # The last method has fitted the same rows.
    learner, task = trained_learner(settings, scale.sizes), fifth_task(scale.rows, scale.sizes)
    accelerator = OneDevice(settings.train)
    source = NoiseSource.on(accelerator.device, min(scale.rows, 2**16), scale.sizes.inputs)
    times = [time.perf_counter()]

    def lap(_: object = None) -> None:
        float(learner.detector.classifier.detach().sum())  # This waits for a GPU.
        times.append(time.perf_counter())

    learning = learning_task(learner, task, GivenVectors(source), settings, accelerator, lap)
    totals = None
    with suppress(StopIteration):
        while True:
            pause, totals = learning.send(totals), None
            if isinstance(pause, TrainingState):
                lap()
                totals = take_steps(pause)
                lap()
    lap()
    setup, first, _, _, steps, scoring, memory = (end - start for start, end in pairwise(times))
    parts = {
        "the teacher and the pools": setup,
        "setting the step up": max(0, first - steps),
        "an epoch's steps": steps,
        "scoring dev": scoring,
        "exemplars and mixtures": memory,
    }
    yield f"{name}, a task: " + ", ".join(f"{part} {own:.2f} s" for part, own in parts.items()), True


def scoring_figures(name: str, settings: Settings, scale: Scale) -> Iterator[Figure]:
    """An epoch's dev score, which a stack takes for all its members in the same passes."""
    accelerator, dev = OneDevice(settings.train), fifth_task(scale.rows, scale.sizes).dev
    context = synthetic_state(changed(settings, {"generator.ratio": 1}), scale.sizes, accelerator).context
    scoring = Scoring(context.learner.detector, context.source, dev, context.dtype)
    works = {"alone": (1, scoring.outcomes), "in a stack of 8": (8, lambda: score_together([scoring] * 8))}
    for kind, (members, work) in works.items():
        share = min(seconds(work, accelerator.device) for _ in range(3)) / members
        yield f"{name}, scoring dev {kind}: {1000 * share:.1f} ms for each trial", True


def _is_captured(state: TrainingState) -> bool:
    return isinstance(state.step, capture.CapturedStep) and state.step.is_replayed


def prompt_figures(width: int, layers: int) -> Iterator[Figure]:
    if not find_spec("transformers"):
        yield "esco is not timed, as its encoder needs the package transformers", True
        return
    from benchmarks.prompt_task import LENGTHS, MAVEN_TYPES, second_task, write_bert, write_corpus

    with tempfile.TemporaryDirectory() as scratch:
        corpus = write_corpus(Path(scratch, "corpus"), LENGTHS, MAVEN_TYPES)
        encoder = write_bert(Path(scratch), width, layers)
        settings = changed(ESCO, {"data.path": corpus, "encoder.name": str(encoder)})
        accelerator = OneDevice(settings.train)
        context, stage, plain = second_task(settings, accelerator)
        yield f"esco, plain: {_step_time(plain, stage, accelerator.device)}", True
        if recorder := capture.recorder_for(accelerator.device):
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
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--minutes", type=float, default=4)
    arguments, has_gpu, status = parser.parse_args(), torch.cuda.is_available(), 0
    scale, deadline = SMALL if arguments.small or not has_gpu else FULL, time.time() + 60 * arguments.minutes
    torch.set_num_threads(1)
    print(torch.cuda.get_device_name() if has_gpu else "No GPU: these are a CPU's times.", flush=True)
    parts = [
        figures(settings.method, changed(settings, {"head.width": scale.head_width}), scale)
        for settings in METHODS
        for figures in (step_figures, scoring_figures, task_figures, *[count_figures] * (not has_gpu))
    ]
    for figure, is_as_asked in chain(*parts, prompt_figures(scale.bert_width, scale.bert_layers)):
        print(figure + _peak_memory() + ("" if is_as_asked else ". The capture failed."), flush=True)
        status |= not is_as_asked
        if time.time() >= deadline:
            print("The time is up. With more --minutes, any further figures are measured too.")
            break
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
