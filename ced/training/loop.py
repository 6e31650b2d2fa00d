"""The one way to learn: from a learner and a task to the learner's next state."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from accelerate import Accelerator

from ced.config.schema import Settings
from ced.data.tasks import TaskData
from ced.methods.context import TaskContext
from ced.methods.contract import Stage, Strategy
from ced.methods.custom.method import Method
from ced.methods.custom.runner import MethodRunner
from ced.methods.custom.strategy import OwnStrategy
from ced.methods.learner import Learner
from ced.methods.retain.choice import choose_strategy
from ced.models.backbones.base import Backbone
from ced.randomness import Randomness
from ced.training.capture import build_step
from ced.training.optimizer import build_optimizer, copy_moments, set_rate
from ced.training.ranks import Ranks
from ced.training.scoring import judge
from ced.training.totals import EpochTotals, Metrics

logger = logging.getLogger(__name__)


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
    learner.detector.to(accelerator.device)
    randomness = Randomness(settings.seed, len(learner.tasks) + 1)
    with randomness.as_default("method", accelerator.device):
        method = MethodRunner(own_method, learner, settings, accelerator.device) if own_method else None
    context = TaskContext(learner, task, backbone, settings, randomness, method)
    strategy: Strategy = OwnStrategy(context, method) if method else choose_strategy(context)
    loop = _Loop(context, strategy, accelerator, on_epoch)
    if strategy.stage:
        loop.train(strategy.stage, purpose="", stops_early=settings.train.early_stopping)
    learner.tasks.append(task.new_types)
    backbone.end_training(learner)
    if further := strategy.remember():
        loop.train(further, purpose="further ", stops_early=False)
    strategy.end()
    if accelerator.device.type == "cuda":
        accelerator.free_memory()  # Not on a CPU, where its garbage collection can outlast a small task.


@dataclass
class _Loop:
    context: TaskContext
    strategy: Strategy
    accelerator: Accelerator
    on_epoch: Callable[[Metrics], None]
    epochs_done: int = 0

    def train(self, stage: Stage, purpose: str, stops_early: bool) -> None:
        learner, settings, randomness = self.context.learner, self.context.settings, self.context.randomness
        detector, dev, ranks = learner.detector, self.context.task.dev, Ranks(self.accelerator)
        ranks.equalise(detector)
        if not stage.epochs:
            self.strategy.prepare_to_predict()
            return
        optimizer = self.accelerator.prepare(
            build_optimizer(detector, settings, learner.moments, stage.parameters.values())
        )
        step = build_step(detector, stage, optimizer, settings, self.accelerator)
        shuffling = randomness.rng(f"{purpose}batches")

        best_f1, best_epoch, best_weights, best_others = -1.0, 0, {}, {}
        with randomness.as_default(ranks.own(f"{purpose}dropout"), self.accelerator.device):
            for epoch in range(1, stage.epochs + 1):
                self.epochs_done += 1
                detector.train()
                steps = stage.sampler.epoch(shuffling)
                totals = EpochTotals(len(steps))
                for index, batches in enumerate(stage.sampler.draw_each(steps)):
                    progress = (epoch - 1 + (index + 0.5) / len(steps)) / stage.epochs
                    set_rate(optimizer, settings.train, progress)
                    totals.add(step(batches))
                metrics = totals.means(detector, where=f"task {randomness.task}, epoch {self.epochs_done}")

                self.strategy.prepare_to_predict()
                f1 = ranks.broadcast(judge(detector, self.context.source, dev).score.f1)
                self.on_epoch({"task_epoch": self.epochs_done, **metrics, "train/dev_f1": f1})
                if f1 > best_f1 or not stops_early:
                    best_f1, best_epoch = f1, epoch
                    best_weights, best_others = _copies(detector.state_dict()), _copies(stage.parameters)
                    if settings.train.keep_optimizer:
                        learner.moments = copy_moments(detector, optimizer)
                elif epoch - best_epoch >= settings.train.patience:
                    break
        detector.load_state_dict(best_weights)
        for name, parameter in stage.parameters.items():
            parameter.detach().copy_(best_others[name])
            if parameter.numel() and not optimizer.state[parameter]["exp_avg_sq"].any():
                logger.warning(
                    "%s: no loss of task %d depends on %s.", settings.method, randomness.task, name
                )
        optimizer.state.clear()  # The accelerator keeps each optimizer for the whole run.


def _copies(tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: tensor.detach().clone() for name, tensor in tensors.items()}
