"""A task that trains the head of a model with a background."""

import numpy as np
import torch

from ced.data.corpus import NA
from ced.methods.background import Background
from ced.methods.composed import ComposedStrategy
from ced.methods.confidence import set_shift
from ced.methods.context import TaskContext
from ced.methods.frequency_replay import OrdinaryRows
from ced.updating.corrections import Corrections
from ced.updating.rule import Rule
from ced.updating.surroundings import Surroundings


class LargeUpdate(ComposedStrategy):
    def __init__(self, context: TaskContext):
        self._background = Background(context.learner)
        # A task that shows the whole corpus again needs no reminder of it, and adds nothing to it.
        self._is_new_text = not (context.task.whole_split and len(self._background))
        super().__init__(context)
        self._hand_over_to_head()

    def end(self) -> None:
        super().end()
        context, learner, train = self._context, self._context.learner, self._context.task.train
        if self._is_new_text:
            size, rng = context.settings.background.size, context.randomness.rng("background")
            self._background.absorb(context.source, train.rows, size, rng)
        if len(context.task.denied) or Corrections.count(learner):
            denied, mentions = (
                context.source.inputs(rows).cpu()
                for rows in (context.task.denied, train.rows[train.labels != NA])
            )
            corrections = Corrections(Surroundings(learner, context.settings.encoder))
            corrections.withdraw(mentions)
            corrections.apply(denied, torch.full([len(denied)], NA), torch.full([len(denied)], True))
        Rule.discard(learner)

    def _ordinary_rows(self) -> OrdinaryRows | None:
        if not (self._is_new_text and len(self._background)):
            return None
        vectors = self._background.vectors()
        labels = self._context.logits(vectors.to(self._context.backbone.device)).argmax(dim=1).cpu()
        per_epoch = self._background.stands_for * self._context.settings.train.negative_share
        return OrdinaryRows(vectors[labels == NA], per_epoch * float((labels == NA).float().mean()))

    def _hand_over_to_head(self) -> None:
        """A type from a small update loses its term, if this task has more of its mentions than that had."""
        learner = self._context.learner
        if (kernel := learner.detector.kernel) is None:
            return
        counts = np.bincount(self._context.task.train.labels, minlength=1 + len(learner.types))
        outgrown = {t.label for t in kernel.terms if t.examples and counts[t.label] > t.examples[0]}
        learner.detector.kernel = kernel.with_terms([t for t in kernel.terms if t.label not in outgrown])
        for label in outgrown:
            set_shift(learner, label, None)
