"""How many trials to stack: as many as the device's memory holds, and a short timing shows to pay."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import torch

from ced.config.schema import Settings
from ced.data.corpus import Corpus
from ced.errors import first_line
from ced.methods.samplers import ROWS_PER_DEVICE_DRAW
from ced.models.encoder import row_width
from ced.training.accelerator import Accelerator, accelerated
from ced.training.loop import TrainingState, take_steps
from ced.training.stack import MAX_STACK
from ced.training.stack.stack import Stack, outline
from ced.training.synthetic import NoiseSource, Sizes, begun_state

if TYPE_CHECKING:
    from ced.training.plan import RunPlan

logger = logging.getLogger(__name__)

SIZES = (1, 8, 32)
# A larger stack must be this much faster for each member, as it also delays each one's results.
_MIN_GAIN = 1.05
# A size that pays is trusted up to this many times itself, as a timing also takes time.
_TRUSTED_FACTOR = 4
# The rest is for what the estimate leaves out, and on a card also for the features.
_SHARE_OF_HOST, _SHARE_OF_CARD = 1 / 2, 1 / 3
# In bytes: a weight with its moments, copies and gradients, and a hidden unit of one row of a batch.
_PER_WEIGHT, _PER_ACTIVATION = 80, 100
# On a GPU, the first steps record the graph, and the rows of many steps are drawn at once.
_CPU_STEPS, _GPU_STEPS = 2, 48
_TABLE_ROWS = 1024


class Memory(NamedTuple):
    """What one worker may use."""

    host_bytes: float
    share_of_card: float = 1


def sizes_of(plan: "RunPlan", corpus: Corpus) -> Sizes:
    """The sizes of a run's last task."""
    encoder, classes = plan.settings.encoder, [len(corpus.classes(group)) for group in plan.task_types]
    inputs = row_width(plan.encoder, encoder.layers, encoder.neighbours is True)
    return Sizes(inputs, max(1, sum(classes[:-1])), classes[-1])


def room_among(plans: Sequence["RunPlan"], corpus: Corpus, memory: Memory) -> int:
    """How many members fit, if each is like the largest of these runs, which can all be stacked."""
    sizes, rows = sizes_of(plans[0], corpus), len(corpus.rows["train"])
    return min(room_for(plan.settings, sizes, rows, memory) for plan in plans)


def room_for(settings: Settings, sizes: Sizes, rows: int, memory: Memory) -> int:
    """How many members fit in the device's free memory, and their exemplars and mixtures in the host's."""
    head, classes = settings.head, sizes.old_types + sizes.new_types
    slots = sizes.old_types * settings.memory.size * (1 + settings.generator.ratio)
    weights = head.width * (sizes.inputs + head.width * (head.depth - 1) + classes)
    batch = settings.train.batch_size + sizes.old_types * settings.memory.size
    replay, teacher = slots * (2 * sizes.inputs + 4 * classes), 2 * rows * (classes + head.width)
    on_device = replay + teacher + _PER_WEIGHT * weights + _PER_ACTIVATION * batch * head.width
    on_host = (
        4 * classes * sizes.inputs * (settings.memory.size + 4 * settings.generator.components) + 50 * rows
    )
    if settings.train.device == "cpu":
        fits = _SHARE_OF_HOST * memory.host_bytes / (on_device + on_host)
    else:
        free, _ = torch.cuda.mem_get_info(settings.train.device)
        # A member's drawn rows, and their copy in the stack.
        on_device += 8 * ROWS_PER_DEVICE_DRAW * sizes.inputs
        fits = min(
            _SHARE_OF_CARD * memory.share_of_card * free / on_device,
            _SHARE_OF_HOST * memory.host_bytes / on_host,
        )
    return max(1, int(min(fits, MAX_STACK)))


class StackSizer:
    """Finds the size of a worker's stacks. Each kind of trial is timed once."""

    def __init__(self) -> None:
        self._timers: dict[str, StepTimer] = {}

    def best_size(self, kind: str, plans: Sequence["RunPlan"], corpus: Corpus, memory: Memory) -> int:
        """The largest stack of runs like these that fits and pays."""
        room = room_among(plans, corpus, memory)
        timer = self._timers.setdefault(kind, StepTimer(plans[0].settings, sizes_of(plans[0], corpus)))
        with or_one_by_one():
            return timer.best_size(len(plans), room)
        return 1


@contextmanager
def or_one_by_one() -> Iterator[None]:
    """A block that times stacks. Its failure only warns, as a trial raises its own fault again."""
    try:
        yield
    except Exception as error:
        logger.warning("These trials cannot be stacked, and run one by one (%s).", first_line(error))
    finally:
        torch.cuda.empty_cache()


class StepTimer:
    """Times a synthetic task's step in stacks of several sizes, each of them once."""

    def __init__(self, settings: Settings, sizes: Sizes):
        # The pools' size does not change a step, and they take long to fill.
        self._settings = settings.replace({"generator.ratio": 1, "train.negative_share": 1})
        self._sizes, self._seconds = sizes, dict[int, float]()

    def best_size(self, wanted: int, room: int) -> int:
        """The largest stack that pays and has room. Sizes beyond the `wanted` one are not timed."""
        for smaller, larger in pairwise(SIZES):
            if smaller >= min(wanted, room):
                break
            if self.seconds(min(larger, room)) * _MIN_GAIN > self.seconds(smaller):
                return smaller
            if wanted <= _TRUSTED_FACTOR * larger:
                break
        return room

    def seconds(self, members: int) -> float:
        """A member's share of a step's time. It is infinite if the stage cannot be stacked."""
        if members not in self._seconds:
            with accelerated(self._settings.train) as accelerator:
                state = synthetic_state(self._settings, self._sizes, accelerator)
                if members > 1 and not outline(state):
                    return math.inf
                self._seconds[members] = step_seconds(stacked(state, members)) / members
        return self._seconds[members]


def synthetic_state(settings: Settings, sizes: Sizes, accelerator: Accelerator) -> TrainingState:
    """A task whose epoch is just long enough to time a step."""
    device = accelerator.device
    rows = settings.train.batch_size * (_CPU_STEPS if device.type == "cpu" else _GPU_STEPS)
    # Replay by frequency draws a row for each old mention, which would lengthen the epoch.
    sizes = replace(sizes, mentions=max(1, rows // (2 * sizes.old_types)))
    return begun_state(settings, sizes, rows, NoiseSource.on(device, _TABLE_ROWS, sizes.inputs), accelerator)


def stacked(state: TrainingState, members: int) -> TrainingState:
    """A stack of so many copies of one state."""
    if members == 1:
        return state
    copies = [
        replace(state, stage=replace(state.stage, sampler=copy(state.stage.sampler))) for _ in range(members)
    ]
    return Stack(copies).state


def step_seconds(state: TrainingState) -> float:
    """A step's time in the fastest of three epochs, of which the first also sets the step up."""
    # On a CPU, this leaves out the time that other processes take, as they do while a sweep starts.
    clock = time.thread_time if state.ranks.accelerator.device.type == "cpu" else time.perf_counter
    times = []
    for _ in range(3):
        started, totals = clock(), take_steps(state)
        float(state.context.learner.detector.classifier.detach().sum())  # This waits for a GPU.
        times.append((clock() - started) / totals.steps)
    return min(times)
