"""A task of a few sentences. Nothing is trained, so old types' logits move only where they are corrected."""

import logging

import numpy as np
import torch
from torch import Tensor

from ced.components.contract import Stage
from ced.data.corpus import NA
from ced.methods.confidence import set_shift
from ced.methods.context import TaskContext
from ced.model.kernel import KernelTerm, from_bytes
from ced.updating.corrections import Corrections
from ced.updating.evidence import NEIGHBOURS, Evidence, centre
from ced.updating.rule import Rule
from ced.updating.surroundings import Surroundings, nearest

logger = logging.getLogger(__name__)

_MOST_MENTIONS = 256
_UNLIKELY = -10.0


class SmallUpdate:
    stage = None

    def __init__(self, context: TaskContext, surroundings: Surroundings, rule: Rule):
        self._context, self._surroundings, self._rule = context, surroundings, rule
        task, detector = context.task, context.learner.detector
        logger.info("This is a small update: the head stays as it is, and kernel terms are added.")
        vectors = torch.cat([inputs.cpu() for inputs in context.source.passes(task.train.rows)])
        labels = torch.from_numpy(task.train.labels)

        # A type that has no trained weights is learnt again from its old and new examples together.
        earlier = {term.label: term for term in surroundings.kernel.terms if term.examples}
        new = range(task.first_class, task.first_class + len(task.new_types))
        learnt = sorted({*new, *(earlier.keys() & set(labels.tolist()))})
        self._replace_terms(learnt, [])
        detector.silence(learnt_before := [label for label in learnt if label in earlier])
        points = surroundings.place(vectors)
        terms = [self._term(label, points, labels == label, earlier.get(label)) for label in learnt]
        detector.silence(learnt_before, undo=True)
        detector.grow(torch.zeros(len(new), detector.classifier.shape[1]))
        self._replace_terms(learnt, terms)

        is_stated = torch.from_numpy(np.isin(task.train.rows, task.certain)) | (labels != NA)
        vectors, labels = vectors[is_stated], labels[is_stated]
        Corrections(surroundings).apply(vectors, labels, is_correction=labels < task.first_class)

    def prepare_to_predict(self) -> None: ...

    def remember(self) -> Stage | None:
        self._context.memory.remember()
        return None

    def end(self) -> None: ...

    def _replace_terms(self, labels: list[int], terms: list[KernelTerm]) -> None:
        kernel = self._surroundings.kernel
        others = [term for term in kernel.terms if term.label not in labels]
        self._context.learner.detector.kernel = kernel.with_terms([*others, *terms])

    def _term(self, label: int, points: Tensor, is_mention: Tensor, earlier: KernelTerm | None) -> KernelTerm:
        surroundings, mentions, negatives = self._surroundings, points[is_mention], points[~is_mention]
        if earlier and earlier.examples:
            old_mentions, old_negatives = from_bytes(earlier.anchors[: sum(earlier.examples)]).split(
                earlier.examples
            )
            mentions, negatives = torch.cat([old_mentions, mentions]), torch.cat([old_negatives, negatives])
        if not len(mentions):
            return KernelTerm(label, points[:0].char(), points[:0, 0], 0 * points[0], _UNLIKELY, (0, 0))
        if len(mentions) > _MOST_MENTIONS:
            order = torch.randperm(len(mentions), generator=self._context.randomness.rng("anchors"))
            mentions = mentions[order[:_MOST_MENTIONS]]

        direction = centre(mentions, surroundings.kernel.layers).sum(dim=0)
        rows = nearest(surroundings.points, direction, NEIGHBOURS)
        unclaimed = surroundings.logits(surroundings.background.vectors(rows)).softmax(dim=1)[:, NA]
        evidence = Evidence.of(mentions, negatives, surroundings.points[rows], unclaimed, self._rule.events)
        term, shift = self._rule.term(label, evidence)
        set_shift(self._context.learner, label, shift)
        return term
