"""The one way to learn: from a learner and a task to the learner's next state."""

import logging
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from ced.config.schema import Settings
from ced.data.tasks import TaskData
from ced.methods.backbones import Backbone
from ced.methods.context import TaskContext
from ced.methods.contract import Batches, Stage, Strategy
from ced.methods.custom.hooks import MethodRunner
from ced.methods.custom.method import Method
from ced.methods.custom.strategy import CustomStrategy
from ced.methods.learner import Learner
from ced.methods.retain.choice import choose_strategy
from ced.randomness import DefaultStream, Randomness
from ced.training.accelerator import Accelerator
from ced.training.averaging import WeightAverage
from ced.training.gpu.capture import build_step
from ced.training.optimizer import build_optimizer, copy_moments, set_rate
from ced.training.pauses import to_the_end
from ced.training.ranks import Ranks
from ced.training.scoring import Scored, Scoring
from ced.training.step import StepRecord
from ced.training.totals import EpochTotals, Metrics

logger = logging.getLogger(__name__)

T = TypeVar("T")


def new_learner(backbone: Backbone, settings: Settings) -> Learner:
    with Randomness(settings.seed, task=0).as_default("trunk", torch.device("cpu")):
        return Learner(backbone.new_detector(settings))


def learn_task(
    learner: Learner,
    task: TaskData,
    backbone: Backbone,
    settings: Settings,
    accelerator: Accelerator,
    on_epoch: Callable[[Metrics], None],
    own_method: type[Method] | None = None,
) -> None:
    """Train, go back to the best epoch on dev if the settings say so, and let the method finish the task."""
    to_the_end(learning_task(learner, task, backbone, settings, accelerator, on_epoch, own_method))
    learner.pools = None


def learning_task(
    learner: Learner,
    task: TaskData,
    backbone: Backbone,
    settings: Settings,
    accelerator: Accelerator,
    on_epoch: Callable[[Metrics], None],
    own_method: type[Method] | None = None,
    checkpoints: "Checkpoints | None" = None,
) -> "Learning[None]":
    """`learn_task`, with the pauses of `pauses.py`."""
    learner.detector.to(accelerator.device)
    randomness = Randomness(settings.seed, len(learner.tasks) + 1)
    with randomness.as_default("method", accelerator.device):
        method = MethodRunner(own_method, learner, settings, accelerator.device) if own_method else None
    context = TaskContext(learner, task, backbone, settings, randomness, method)
    strategy: Strategy = CustomStrategy(context, method) if method else choose_strategy(context)
    epochs_done = 0

    def train(stage: Stage, purpose: str, stops_early: bool) -> Learning[None]:
        nonlocal epochs_done
        Ranks(accelerator).equalise(learner.detector)
        if not stage.epochs:
            strategy.prepare_to_predict()
            return
        state = begin_stage(context, strategy, stage, accelerator, purpose, stops_early, epochs_done)
        for metrics in checkpoints.resume(state) if checkpoints else ():
            on_epoch(metrics)
        while not state.is_finished:
            metrics = yield from train_epoch(state)
            if checkpoints:
                checkpoints.after_epoch(state, metrics)
            on_epoch(metrics)
        end_stage(state)
        epochs_done += state.epoch

    if strategy.stage:
        yield from train(strategy.stage, purpose="", stops_early=settings.train.early_stopping)
    learner.tasks.append(task.new_types)
    backbone.end_training(learner)
    if further := strategy.remember():
        yield from train(further, purpose="further ", stops_early=False)
    strategy.end()
    # For other trials on the card. Accelerate's `free_memory` also collects garbage, which takes 0.3 s.
    torch.cuda.empty_cache()


class BestEpoch(NamedTuple):
    epoch: int
    dev_f1: float
    weights: dict[str, Tensor]
    # Those of `Stage.parameters`.
    other_weights: dict[str, Tensor]


@dataclass
class TrainingState:
    """All that passes from one epoch of a stage to the next. Several states can take turns in one process."""

    context: TaskContext
    strategy: Strategy
    stage: Stage
    ranks: Ranks
    optimizer: torch.optim.Optimizer
    step: Callable[[Batches], StepRecord]
    shuffling: torch.Generator
    dropout: DefaultStream
    average: WeightAverage
    stops_early: bool
    # The task's epochs before this stage, and this stage's so far.
    earlier_epochs: int
    epoch: int = 0
    best: BestEpoch = field(default_factory=lambda: BestEpoch(0, -1.0, {}, {}))

    @property
    def parameters(self) -> dict[str, Tensor]:
        """All that is trained."""
        return dict(self.context.learner.detector.named_parameters()) | dict(self.stage.parameters)

    @property
    def is_finished(self) -> bool:
        patience = self.context.settings.train.patience
        return self.epoch == self.stage.epochs or self.epoch - self.best.epoch >= max(1, patience)


# Work with pauses. A stack answers a state with `EpochTotals`, and a scoring with `Scored`.
Learning = Generator[TrainingState | Scoring, Any, T]


class Checkpoints(Protocol):
    def resume(self, state: TrainingState) -> list[Metrics]: ...

    def after_epoch(self, state: TrainingState, metrics: Metrics) -> None: ...


def begin_stage(
    context: TaskContext,
    strategy: Strategy,
    stage: Stage,
    accelerator: Accelerator,
    purpose: str = "",
    stops_early: bool = False,
    earlier_epochs: int = 0,
) -> TrainingState:
    """Build the stage's optimizer and step. `purpose` is a prefix for the names of its random streams."""
    learner, settings, ranks = context.learner, context.settings, Ranks(accelerator)
    optimizer = accelerator.prepare(
        build_optimizer(learner.detector, settings, learner.moments, stage.parameters.values())
    )
    return TrainingState(
        context,
        strategy,
        stage,
        ranks,
        optimizer,
        build_step(learner.detector, stage, optimizer, settings, accelerator),
        context.randomness.rng(f"{purpose}batches"),
        context.randomness.default_stream(ranks.own(f"{purpose}dropout"), accelerator.device),
        WeightAverage(settings.train.ema_decay),
        stops_early,
        earlier_epochs,
    )


def train_epoch(state: TrainingState) -> Learning[Metrics]:
    """Take an epoch's steps and score dev, unless a stack does either."""
    context, task_epoch = state.context, state.earlier_epochs + state.epoch + 1
    totals = (yield state) or take_steps(state)
    metrics = totals.means(context.learner.detector, f"task {context.randomness.task}, epoch {task_epoch}")
    return {"task_epoch": task_epoch, **metrics, "train/dev_f1": (yield from end_epoch(state))}


def take_steps(state: TrainingState) -> EpochTotals:
    context, stage = state.context, state.stage
    with state.dropout.active():
        context.learner.detector.train()
        steps = stage.sampler.epoch(state.shuffling)
        totals = EpochTotals(len(steps))
        for index, batches in enumerate(stage.sampler.draw_each(steps)):
            progress = (state.epoch + (index + 0.5) / len(steps)) / stage.epochs
            set_rate(state.optimizer, context.settings.train, progress)
            totals.add(state.step(batches))
            after_step(state)
    return totals


def after_step(state: TrainingState) -> None:
    """This works on the parameters themselves, so it is the same however the step was taken."""
    if state.stage.after_step:
        state.stage.after_step()
    if state.average.decay:
        state.average.update(state.parameters)


def end_epoch(state: TrainingState) -> Learning[float]:
    """Return the dev F1 of the weights, or of their average, and keep them if they are the best so far."""
    context, detector = state.context, state.context.learner.detector
    state.epoch += 1
    with state.average.swapped_into(state.parameters):
        with state.dropout.active():
            state.strategy.prepare_to_predict()
        scoring = Scoring(detector, context.source, context.task.dev, context.dtype)
        scored: Scored | None = yield scoring
        with state.dropout.active():
            f1 = state.ranks.broadcast((scored.outcomes if scored else scoring.outcomes()).score.f1)
        if f1 > state.best.dev_f1 or not state.stops_early:
            weights = _copies(detector.state_dict())
            state.best = BestEpoch(state.epoch, f1, weights, _copies(state.stage.parameters))
            if context.settings.train.keep_optimizer:
                context.learner.moments = copy_moments(detector, state.optimizer)
    return f1


def end_stage(state: TrainingState) -> None:
    """Go back to the best epoch's weights."""
    context = state.context
    context.learner.detector.load_state_dict(state.best.weights)
    for name, parameter in state.stage.parameters.items():
        parameter.detach().copy_(state.best.other_weights[name])
        if parameter.numel() and not state.optimizer.state[parameter]["exp_avg_sq"].any():
            task = context.randomness.task
            logger.warning("%s: no loss of task %d depends on %s.", context.settings.method, task, name)
    state.optimizer.state.clear()  # The accelerator keeps each optimizer for the whole run.


def _copies(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().clone() for name, tensor in tensors.items()}
