"""The one way to learn: from a learner and a task to the learner's next state."""

from collections.abc import Callable
from copy import deepcopy

import torch
from accelerate import Accelerator

from ced.data.tasks import Task
from ced.methods.composed import ComposedLesson
from ced.methods.contract import Lesson
from ced.methods.learner import Learner
from ced.model.detector import Detector
from ced.model.source import Source
from ced.randomness import Randomness
from ced.settings.schema import Settings
from ced.training.optimizer import build_optimizer, copy_moments
from ced.training.scoring import predict, score
from ced.training.step import Step
from ced.training.totals import EpochTotals, Metrics


def new_learner(inputs: int, settings: Settings) -> Learner:
    with Randomness(settings.seed, task=0).as_default("trunk", torch.device("cpu")):
        return Learner(Detector(inputs, settings.head.width, settings.head.dropout))


def learn_task(
    learner: Learner,
    task: Task,
    source: Source,
    settings: Settings,
    accelerator: Accelerator,
    on_epoch: Callable[[Metrics], None],
) -> None:
    """Train until dev F1 stops rising, and leave the learner as it was after its best epoch."""
    number = len(learner.tasks) + 1
    randomness = Randomness(settings.seed, number)
    detector = learner.detector.to(accelerator.device)
    lesson: Lesson = ComposedLesson(learner, task, source, settings, randomness)
    optimizer = accelerator.prepare(build_optimizer(detector, settings.train, learner.moments))
    step = Step(detector, lesson, optimizer, settings, accelerator)
    shuffling = randomness.stream("batches")

    best_f1, best_epoch, best_weights = -1.0, 0, {}
    with randomness.as_default("dropout", accelerator.device):
        for epoch in range(1, settings.train.epochs + 1):
            detector.train()
            batches = torch.randperm(len(task.train), generator=shuffling).split(settings.train.batch_size)
            totals = EpochTotals(len(batches))
            for positions in batches:
                totals.add(step(lesson.draw(positions)))
            metrics = totals.means(detector, where=f"task {number}, epoch {epoch}")

            f1 = score(predict(detector, source, task.dev), task.dev.labels).f1
            on_epoch({"task_epoch": epoch, **metrics, "train/dev_f1": f1})
            if f1 > best_f1:
                best_f1, best_epoch, best_weights = f1, epoch, deepcopy(detector.state_dict())
                if settings.train.keep_optimizer:
                    learner.moments = copy_moments(detector, optimizer)
            elif epoch - best_epoch >= settings.train.patience:
                break

    detector.load_state_dict(best_weights)
    learner.tasks.append(task.new_types)
    lesson.end()
    accelerator.free_memory()
