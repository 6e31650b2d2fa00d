"""Which way a task is learnt."""

import torch

from ced.methods.background import Background
from ced.methods.composed import ComposedStrategy
from ced.methods.context import TaskContext
from ced.methods.contract import Stage, Strategy
from ced.methods.retain.labels import KeptLabels, labels_of_task
from ced.methods.retain.refit import refit
from ced.methods.retain.training import HeadTraining


def choose_strategy(context: TaskContext) -> Strategy:
    if not context.settings.keeps_background:
        return ComposedStrategy(context)
    if context.task.is_update and len(Background(context.learner)):
        return Update(context)
    return HeadTraining(context)


class Update:
    """Keeps the task's labels and refits. It has no stage, as nothing is trained."""

    stage = None

    def __init__(self, context: TaskContext):
        self._context = context

    def prepare_to_predict(self) -> None: ...

    def remember(self) -> Stage | None:
        learner, task = self._context.learner, self._context.task
        learner.detector.grow(torch.zeros(len(task.new_types), learner.detector.classifier.shape[1]))
        kept = KeptLabels(learner)
        kept.mark_untrained(range(task.first_class, task.first_class + len(task.new_types)))
        kept.add(labels_of_task(task, self._context.backbone.corpus, self._context.source, kept.cutoff))
        return None

    def end(self) -> None:
        refit(self._context.learner, self._context.backbone, self._context.settings)
