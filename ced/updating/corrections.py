"""Spans whose class a user has stated. The model is bent to fit them, and again if an update undoes that."""

import logging
from functools import cached_property

import torch
from torch import Tensor

from ced.data.corpus import NA
from ced.methods.learner import Learner
from ced.model.kernel import KernelTerm, similarity, to_bytes
from ced.updating.surroundings import Surroundings

logger = logging.getLogger(__name__)

_STATE = "corrections"
_MOST_KEPT = 512
# A span whose logit leads by less than the first is moved until it leads by the second.
_SETTLED, _AIM = 1.0, 4.0
_NEIGHBOURS_PER_SPAN, _LEAST_NEIGHBOURS = 4, 48
_RIDGE_OF_STATED, _RIDGE_OF_NEIGHBOURS = 0.02, 0.1
_PASSES = 3
_SAME_SPAN = 0.9999


class Corrections:
    def __init__(self, surroundings: Surroundings):
        self._surroundings, self._learner = surroundings, surroundings.learner

    @staticmethod
    def count(learner: Learner) -> int:
        return len(learner.state.get(_STATE, {}).get("labels", ()))

    @staticmethod
    def drop(learner: Learner, label: int) -> None:
        if kept := learner.state.get(_STATE):
            learner.state[_STATE] = {name: rows[kept["labels"] != label] for name, rows in kept.items()}

    def apply(self, vectors: Tensor, labels: Tensor, mentions: Tensor) -> None:
        """Make these spans right, and all that were stated before.

        `mentions` are the task's other labelled spans. Where a span is labelled anew, the new label holds.
        """
        surroundings, kept = self._surroundings, self._learner.state.pop(_STATE, None)
        is_kept = _leads(surroundings.logits(vectors), labels) < _SETTLED if len(labels) else labels.bool()
        if kept:
            anew = surroundings.place(torch.cat([vectors, mentions]))
            holds = ~(surroundings.place(kept["inputs"]) @ anew.T > _SAME_SPAN).any(dim=1)
            vectors, labels = (
                torch.cat([kept["inputs"][holds], vectors]),
                torch.cat([kept["labels"][holds], labels]),
            )
            is_kept = torch.cat([holds[holds], is_kept])
        if not len(labels):
            return
        points = surroundings.place(vectors)
        # A span that has two types can be given only one.
        is_last = ~(points @ points.T > _SAME_SPAN).triu(diagonal=1).any(dim=1)
        self._bend(vectors[is_last], points[is_last], labels[is_last])
        rows = (is_kept & is_last).nonzero()[-_MOST_KEPT:, 0]
        if len(rows):
            self._learner.state[_STATE] = {"inputs": vectors[rows], "labels": labels[rows]}

    def _bend(self, vectors: Tensor, points: Tensor, labels: Tensor) -> None:
        surroundings = self._surroundings
        logits = surroundings.logits(vectors)
        unsettled = _leads(logits, labels) < _SETTLED
        for _ in range(_PASSES):
            if not unsettled.any():
                return
            moves = _moves(logits, labels) * unsettled[:, None]
            terms = [self._term(c, points, moves[:, c]) for c in moves.any(dim=0).nonzero()[:, 0].tolist()]
            kernel = surroundings.kernel
            self._learner.detector.kernel = kernel.with_terms([*kernel.terms, *terms])
            logits = surroundings.logits(vectors)
            unsettled = _leads(logits, labels) < _SETTLED
        if wrong := int((logits.argmax(dim=1) != labels).sum()):
            logger.warning(
                "%d labelled span(s) are still wrong. Look for labels that contradict them.", wrong
            )

    def _term(self, label: int, stated: Tensor, moves: Tensor) -> KernelTerm:
        """A kernel regression of the moves. The most similar other spans are asked to stay where they are."""
        moved, others = stated[moves != 0], torch.cat([stated[moves == 0], self._remembered])
        closeness = (others @ moved.T).amax(dim=1)
        closeness[closeness > _SAME_SPAN - 0.001] = -1  # The background's copy of a span that moves.
        count = min(len(others), max(_LEAST_NEIGHBOURS, _NEIGHBOURS_PER_SPAN * len(moved)))
        neighbours = closeness.topk(count).indices
        anchors = torch.cat([moved, others[neighbours]])
        ridge = torch.full([len(anchors)], _RIDGE_OF_STATED)
        ridge[len(moved) :][neighbours >= len(stated) - len(moved)] = _RIDGE_OF_NEIGHBOURS
        targets = torch.cat([moves[moves != 0], torch.zeros(count)])
        weights = torch.linalg.solve(similarity(anchors, anchors) + ridge.diag(), targets)
        return KernelTerm(label, to_bytes(anchors), weights, torch.zeros(anchors.shape[1]))

    @cached_property
    def _remembered(self) -> Tensor:
        exemplars = map(self._surroundings.place, self._learner.exemplars.values())
        return torch.cat([self._surroundings.points, *exemplars])


def _leads(logits: Tensor, labels: Tensor) -> Tensor:
    """By how much each row's own logit is above the highest other."""
    own = labels[:, None]
    return logits.gather(1, own)[:, 0] - logits.scatter(1, own, -torch.inf).amax(dim=1)


def _moves(logits: Tensor, labels: Tensor) -> Tensor:
    """[rows, classes]: what to add, so that each row's own class leads. NA's logit cannot move."""
    own = labels[:, None]
    aim = torch.where(own == NA, 0, logits.gather(1, own).clamp(min=_AIM))
    aims = torch.where(logits > aim - 2 * _SETTLED, aim - _AIM, logits).scatter(1, own, aim)
    aims[:, NA] = 0
    return aims - logits
