"""Spans whose class a user has stated. The model is bent to fit them, and again if an update undoes that."""

import logging
from functools import cached_property

import torch
from torch import Tensor

from ced.data.corpus import NA
from ced.methods.learner import Learner
from ced.model.kernel import NARROW, KernelTerm, similarity, to_bytes
from ced.updating.surroundings import Surroundings

logger = logging.getLogger(__name__)

_STATE = "corrections"
_MOST_KEPT = 512
# A span whose logit leads by less than the first is moved until it leads by the second.
_SETTLED, _AIM = 1.0, 2.0
_NEIGHBOURS_PER_SPAN, _LEAST_NEIGHBOURS = 4, 16
_RIDGE_OF_WIDE, _RIDGE_OF_NARROW = 0.5, 0.01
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

    def apply(self, vectors: Tensor, labels: Tensor, is_correction: Tensor) -> None:
        """Make these spans right, and all earlier corrections. Of two labels for a span, the later holds."""
        surroundings, kept = self._surroundings, self._learner.state.pop(_STATE, None)
        is_kept = is_correction.clone()
        if len(labels):
            is_kept &= _leads(surroundings.logits(vectors), labels) < _SETTLED
        if kept:
            vectors, labels = torch.cat([kept["inputs"], vectors]), torch.cat([kept["labels"], labels])
            is_kept = torch.cat([torch.ones(len(kept["labels"]), dtype=torch.bool), is_kept])
        if not len(labels):
            return
        points = surroundings.place(vectors)
        is_last = ~(points @ points.T > _SAME_SPAN).triu(diagonal=1).any(dim=1)
        self._bend(vectors[is_last], points[is_last], labels[is_last])
        self._keep(vectors[is_kept & is_last], labels[is_kept & is_last])

    def withdraw(self, mentions: Tensor) -> None:
        """Forget the corrections of these spans, which have been labelled anew."""
        if kept := self._learner.state.pop(_STATE, None):
            place = self._surroundings.place
            holds = ~(place(kept["inputs"]) @ place(mentions).T > _SAME_SPAN).any(dim=1)
            self._keep(kept["inputs"][holds], kept["labels"][holds])

    def _keep(self, vectors: Tensor, labels: Tensor) -> None:
        if len(labels):
            self._learner.state[_STATE] = {"inputs": vectors[-_MOST_KEPT:], "labels": labels[-_MOST_KEPT:]}

    def _bend(self, vectors: Tensor, points: Tensor, labels: Tensor) -> None:
        """First a wide step, which goes far only where several spans agree. Narrow ones do the rest."""
        surroundings = self._surroundings
        logits = surroundings.logits(vectors)
        for make_term in (self._wide_term, *[_narrow_term] * _PASSES):
            if not (unsettled := _leads(logits, labels) < _SETTLED).any():
                return
            moves = _moves(logits, labels) * unsettled[:, None]
            terms = [make_term(c, points, moves[:, c]) for c in moves.any(dim=0).nonzero()[:, 0].tolist()]
            kernel = surroundings.kernel
            self._learner.detector.kernel = kernel.with_terms([*kernel.terms, *terms])
            logits = surroundings.logits(vectors)
        if wrong := int((logits.argmax(dim=1) != labels).sum()):
            logger.warning(
                "%d labelled span(s) are still wrong. Look for labels that contradict them.", wrong
            )

    def _wide_term(self, label: int, stated: Tensor, moves: Tensor) -> KernelTerm:
        """A kernel regression of the moves. The most similar other spans are asked to stay where they are."""
        moved, others = stated[moves != 0], torch.cat([stated[moves == 0], self._remembered])
        closeness = (others @ moved.T).amax(dim=1)
        closeness[closeness > _SAME_SPAN - 0.001] = -1  # The background's copy of a span that moves.
        count = min(len(others), max(_LEAST_NEIGHBOURS, _NEIGHBOURS_PER_SPAN * len(moved)))
        anchors = torch.cat([moved, others[closeness.topk(count).indices]])
        targets = torch.cat([moves[moves != 0], torch.zeros(count)])
        weights = _regression(similarity(anchors, anchors), targets, _RIDGE_OF_WIDE)
        return KernelTerm(label, to_bytes(anchors), weights, torch.zeros(anchors.shape[1]))

    @cached_property
    def _remembered(self) -> Tensor:
        exemplars = map(self._surroundings.place, self._learner.exemplars.values())
        return torch.cat([self._surroundings.points, *exemplars])


def _narrow_term(label: int, stated: Tensor, moves: Tensor) -> KernelTerm:
    is_reached = (similarity(stated, stated[moves != 0]) ** NARROW).amax(dim=1) > _RIDGE_OF_NARROW
    anchors = stated[is_reached]
    weights = _regression(similarity(anchors, anchors) ** NARROW, moves[is_reached], _RIDGE_OF_NARROW)
    return KernelTerm(label, to_bytes(anchors), weights, torch.zeros(anchors.shape[1]), is_narrow=True)


def _regression(gram: Tensor, targets: Tensor, ridge: float) -> Tensor:
    return torch.linalg.solve(gram + ridge * torch.eye(len(gram)), targets)


def _leads(logits: Tensor, labels: Tensor) -> Tensor:
    """By how much each row's own logit is above the highest other."""
    own = labels[:, None]
    return logits.gather(1, own)[:, 0] - logits.scatter(1, own, -torch.inf).amax(dim=1)


def _moves(logits: Tensor, labels: Tensor) -> Tensor:
    """[rows, classes]: what to add, so that each row's own class leads. NA's logit cannot move."""
    own = labels[:, None]
    aim = torch.where(own == NA, 0, logits.gather(1, own).clamp(min=_AIM))
    aims = logits.minimum(aim - _AIM).scatter(1, own, aim)
    aims[:, NA] = 0
    return aims - logits
