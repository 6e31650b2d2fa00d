"""A task that trains the head of a model with a background."""

from ced.data.corpus import NA
from ced.methods.background import Background
from ced.methods.composed import ComposedStrategy
from ced.methods.context import TaskContext
from ced.methods.replay.frequency import OrdinaryRows
from ced.methods.retain.labels import KeptLabels
from ced.methods.retain.refit import refit


class HeadTraining(ComposedStrategy):
    """The head is trained without what earlier updates added to it. That is fitted again afterwards."""

    def __init__(self, context: TaskContext):
        self._background, self._untrained = Background(context.learner), KeptLabels(context.learner).untrained
        # A task that shows the whole corpus again needs no reminder of it, and adds nothing to it.
        self._is_new_text = not (context.task.whole_split and len(self._background))
        context.learner.detector.kernel = None
        context.learner.detector.silence(self._untrained)
        super().__init__(context)

    def end(self) -> None:
        super().end()
        context = self._context
        if self._is_new_text:
            size, rng = context.settings.background.size, context.randomness.rng("background")
            self._background.absorb(context.source, context.task.train.rows, size, rng)
        context.learner.detector.silence(self._untrained, undo=True)
        refit(context.learner, context.backbone, context.settings)

    def _ordinary_rows(self) -> OrdinaryRows | None:
        """The background's spans without an event. Like the task's own, a share stands for them all."""
        if not (self._is_new_text and len(self._background)):
            return None
        vectors = self._background.vectors()
        is_na = self._context.logits(vectors.to(self._context.backbone.device)).argmax(dim=1).cpu() == NA
        share = self._context.settings.train.negative_share
        per_epoch = share * self._background.stands_for * float(is_na.float().mean())
        return OrdinaryRows(vectors[is_na], per_epoch, weight=1 / share)
