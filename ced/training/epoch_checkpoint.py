"""A checkpoint within a long task, at an epoch's end.

A resumed task begins again as it first did, which rebuilds its teacher, samplers and step. Each stage then
takes on what its epochs had changed. So the file holds tensors, and nothing of how a strategy works.
"""

import io
import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from zipfile import ZipFile

from accelerate.utils import gather_object
from safetensors.torch import load, save
from torch import Tensor

from ced.errors import NewerFormat, first_line
from ced.files import json_bytes
from ced.manifests import Record, parse_record
from ced.training.loop import BestEpoch, TrainingState
from ced.training.ranks import Ranks
from ced.training.run_folder import RunFolder
from ced.training.totals import Metrics

logger = logging.getLogger(__name__)

EPOCH_FORMAT = 1
# A task that is shorter than this writes none.
MIN_SECONDS = 300
# A large model or a slow bucket gets fewer checkpoints, so that writing takes at most 5% of the time.
_TRAINING_PER_WRITING = 19
_RECORD, _TENSORS = "epochs.json", "tensors.safetensors"

Tensors = dict[str, Tensor]


class _Stage(Record):
    # Each epoch's metrics.
    epochs: list[dict[str, int | float]]
    best_epoch: int
    best_dev_f1: float
    averaged_steps: int


class _Progress(Record):
    format: int = EPOCH_FORMAT
    identity: str
    task: int
    seconds: float
    ranks: int
    # The task's stages in the order in which they began, those of `scores.forward_transfer` included.
    stages: list[_Stage]


Snapshot = tuple[_Stage, Tensors]


@dataclass
class _Task:
    number: int
    started: float = 0
    due: float = math.inf
    # From the checkpoint: the stages that are still to be resumed, the ranks that wrote them, and their time.
    stored: list[Snapshot] = field(default_factory=list)
    stored_ranks: int = 1
    earlier_seconds: float = 0
    # The stages that have ended, and the epochs of the present one.
    finished: list[Snapshot] = field(default_factory=list)
    metrics: list[Metrics] = field(default_factory=list)
    # An attribute of the method that a checkpoint would lose.
    unsaved: str | None = None


class EpochCheckpoints:
    """One run's. Between `begin_task` and `end_task`, each stage calls `resume` and then `after_epoch`."""

    def __init__(self, folder: RunFolder, identity: str, task: int, ranks: Ranks):
        self._folder, self._identity, self._ranks = folder, identity, ranks
        self._is_written = False
        self._task = _Task(task)
        if stored := ranks.broadcast(self._read() if ranks.is_main else None):
            progress, tensors = stored
            self._task.stored = [(own, _under(f"{n}/", tensors)) for n, own in enumerate(progress.stages)]
            self._task.earlier_seconds, self._task.stored_ranks = progress.seconds, progress.ranks

    def begin_task(self) -> float:
        """Start the clock. Returns the seconds that the task had taken up to its checkpoint."""
        self._task.started = time.monotonic()
        self._task.due = self._task.started + MIN_SECONDS
        return self._task.earlier_seconds

    def resume(self, state: TrainingState) -> list[Metrics]:
        """Bring a stage that has just begun to its checkpoint, if any. Returns the metrics of its epochs."""
        self._task.metrics = []
        if self._task.stored:
            stage, tensors = self._task.stored.pop(0)
            logger.info(
                "Resuming task %d after epoch %d.",
                self._task.number,
                state.earlier_epochs + len(stage.epochs),
            )
            own = _under(f"rank {self._ranks.accelerator.process_index % self._task.stored_ranks}/", tensors)
            _restore(state, stage, tensors | own)
            self._task.metrics = list(stage.epochs)
            if state.is_finished:
                self._task.finished.append((stage, tensors))
        if state.context.method:
            state.context.method.watch_attributes()
        return list(self._task.metrics)

    def after_epoch(self, state: TrainingState, metrics: Metrics) -> None:
        self._task.metrics.append(metrics)
        is_due = self._ranks.broadcast(time.monotonic() >= self._task.due)
        if not (is_due or state.is_finished):
            return
        started, method = time.monotonic(), state.context.method
        if method and not self._task.unsaved:
            self._task.unsaved = next(filter(None, gather_object([method.changed_attribute()])), None)
        stages = [*self._task.finished, _snapshot(state, self._task.metrics)]
        if state.is_finished:
            self._task.finished = stages
        if not (is_due and self._ranks.is_main):
            return
        if self._task.unsaved:
            logger.warning(
                "%s: task %d gets no checkpoint before its end, as %s may change in training. "
                "Keep what changes as tensors in self.state.",
                *(state.context.settings.method, self._task.number, self._task.unsaved),
            )
            self._task.due = math.inf
        else:
            self._write(stages)
            now = time.monotonic()
            self._task.due = now + max(MIN_SECONDS, (now - started) * _TRAINING_PER_WRITING)

    def take_over(self, stages: list[Snapshot]) -> None:
        """Begin the task with the finished stages of another run, which would be the same in this one."""
        self._task.stored, self._task.stored_ranks = list(stages), 1

    def end_task(self) -> list[Snapshot]:
        """Call this once the task is stored. Returns its stages, which another run may take over."""
        if self._is_written:
            self._folder.remove_epochs()
            self._is_written = False
        ended, self._task = self._task, _Task(self._task.number + 1)
        return ended.finished

    def _write(self, stages: list[Snapshot]) -> None:
        progress = _Progress(
            identity=self._identity,
            task=self._task.number,
            seconds=self._task.earlier_seconds + time.monotonic() - self._task.started,
            ranks=self._ranks.count,
            stages=[stage for stage, _ in stages],
        )
        tensors = _joined({str(number): own for number, (_, own) in enumerate(stages)})
        content = io.BytesIO()
        with ZipFile(content, "w") as archive:  # For its checksums.
            archive.writestr(_RECORD, json_bytes(progress.model_dump()))
            archive.writestr(_TENSORS, save(_on_cpu(tensors)))
        self._folder.write_epochs(content.getvalue())
        self._is_written = True

    def _read(self) -> tuple[_Progress, Tensors] | None:
        if (content := self._folder.read_epochs()) is None:
            return None
        try:
            with ZipFile(io.BytesIO(content)) as archive:
                _, progress = parse_record(
                    archive.read(_RECORD), self._folder.epochs, _Progress, EPOCH_FORMAT
                )
                # It outlives its task if the run is killed just as that is stored.
                if (progress.identity, progress.task) == (self._identity, self._task.number):
                    self._is_written = True
                    return progress, load(archive.read(_TENSORS))
        except (NewerFormat, MemoryError):
            raise
        except Exception as error:  # A damaged archive raises errors of many kinds.
            cause = first_line(error)
            logger.warning(
                "%s is damaged (%s), so task %d begins anew.", self._folder.epochs, cause, self._task.number
            )
        self._folder.remove_epochs()
        self._is_written = False
        return None


def _snapshot(state: TrainingState, metrics: list[Metrics]) -> Snapshot:
    """What the stage's epochs have changed. Of a finished stage it is only what `end_stage` reads."""
    method = state.context.method
    own = _joined({"dropout": state.dropout.states, "method": method.step_state() if method else {}})
    training = state.stage.parameters if state.is_finished else state.parameters
    parts = {
        "best": state.best.weights,
        "best other": state.best.other_weights,
        "carried": _joined(state.context.learner.moments),
        "moments": _joined({name: state.optimizer.state[own] for name, own in training.items()}),
        **{f"rank {rank}": tensors for rank, tensors in enumerate(gather_object([_on_cpu(own)]))},
    }
    if not state.is_finished:
        parts |= {"weights": state.parameters, "average": state.average.weights}
    best = state.best
    stage = _Stage(
        epochs=metrics, best_epoch=best.epoch, best_dev_f1=best.dev_f1, averaged_steps=state.average.steps
    )
    return stage, _joined(parts)


def _restore(state: TrainingState, stage: _Stage, tensors: Tensors) -> None:
    device, parameters, sampler = state.ranks.accelerator.device, state.parameters, state.stage.sampler

    def part(name: str) -> Tensors:
        return {key: tensor.to(device, copy=True) for key, tensor in _under(f"{name}/", tensors).items()}

    state.epoch = len(stage.epochs)
    state.best = BestEpoch(stage.best_epoch, stage.best_dev_f1, part("best"), part("best other"))
    state.average.steps, state.average.weights = stage.averaged_steps, part("average")
    state.context.learner.moments = _by_parameter(_under("carried/", tensors))
    for name, moments in _by_parameter(part("moments")).items():
        state.optimizer.state[parameters[name]] = moments
    for name, weight in part("weights").items():
        parameters[name].detach().copy_(weight)
    if state.context.method:
        state.context.method.restore_step_state(_under("method/", tensors))
    with state.dropout.active(), state.average.swapped_into(parameters):
        # Drawing the batches again is cheap beside training on them, and brings any sampler to its place.
        for _ in range(0 if state.is_finished else state.epoch):
            for _ in sampler.draw_each(sampler.epoch(state.shuffling)):
                pass
        state.strategy.prepare_to_predict()
    state.dropout.states |= _under("dropout/", tensors)


def _joined(parts: Mapping[str, Mapping[str, Tensor]]) -> Tensors:
    return {f"{part}/{name}": tensor for part, own in parts.items() for name, tensor in own.items()}


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def _by_parameter(moments: Tensors) -> dict[str, Tensors]:
    found: dict[str, Tensors] = {}
    for key, moment in moments.items():
        name, _, kind = key.rpartition("/")
        found.setdefault(name, {})[kind] = moment
    return found


def _on_cpu(tensors: Tensors) -> Tensors:
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
