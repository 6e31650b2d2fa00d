"""Making every kept label come out right, with terms that reach only spans that are nearly their anchors."""

import logging

import torch
from torch import Tensor

from ced.data.corpus import NA
from ced.methods.learner import Learner
from ced.methods.retain.labels import Labels
from ced.models.detector import NEVER
from ced.models.kernel import Kernel, KernelTerm, from_bytes, sharpened, similarity, to_bytes
from ced.models.source import ROWS_PER_PASS

logger = logging.getLogger(__name__)

# With half this power, pinning a model's errors lowers its F1 on other text.
_POWER = 32
# A span whose class leads by less than the first is moved until it leads by the second.
_SETTLED, _AIM = 0.25, 1.0
_RIDGE = 0.01
# Pinning one span can unsettle another that is very like it.
_PASSES = 3


def pins(
    space: Kernel, terms: list[KernelTerm], points: Tensor, logits: Tensor, rows: Labels, firsts: Tensor
) -> list[KernelTerm]:
    """`logits` are the head's for these rows, to which `terms` are added.

    `firsts` is from `first_classes`. Merged classes move together.
    """
    # Only one of a span's two types can lead.
    is_pinned = (rows.rules_out > 0) & (rows.spans.diff(append=rows.spans[-1:] + 1) != 0)
    points, labels = points[is_pinned], firsts[rows.labels[is_pinned]]
    is_open = torch.arange(logits.shape[1]) > rows.rules_out[is_pinned, None]
    logits, found = _added(space, terms, points, logits[is_pinned]).masked_fill(is_open, NEVER), []
    for _ in range(_PASSES):
        summed = _summed(logits, firsts)
        moves = (_moves(summed, labels) * (_leads(summed, labels) < _SETTLED)[:, None])[:, firsts]
        terms = [_pin(label, points, moves[:, label]) for label in moves.any(dim=0).nonzero()[:, 0].tolist()]
        logits = _added(space, terms, points, logits)
        found += terms
    if wrong := int((_summed(logits, firsts).argmax(dim=1) != labels).sum()):
        logger.warning("%d labelled span(s) are still wrong. Look for labels that contradict them.", wrong)
    return found


def first_classes(learner: Learner) -> Tensor:
    """For NA and each class, the first class that it was merged with, or else itself."""
    numbers = learner.conventions.type_numbers(learner.types)
    tags = list(zip(numbers, [False, *map(learner.conventions.is_inside, learner.types)], strict=True))
    return torch.tensor([tags.index(tag) if tag[0] != NA else label for label, tag in enumerate(tags)])


def _pin(label: int, points: Tensor, moves: Tensor) -> KernelTerm:
    stored = to_bytes(points[moves != 0])
    gram = sharpened(similarity(points[moves != 0], from_bytes(stored)), _POWER)
    weights = torch.linalg.solve(gram + _RIDGE * torch.eye(len(gram)), moves[moves != 0])
    return KernelTerm(label, stored, weights, torch.zeros(points.shape[1]), power=_POWER)


def _added(space: Kernel, terms: list[KernelTerm], points: Tensor, logits: Tensor) -> Tensor:
    kernel = space.with_terms(terms)
    parts = zip(points.split(ROWS_PER_PASS), logits.split(ROWS_PER_PASS), strict=True)
    return torch.cat([kernel.added_at(*part) for part in parts]) if terms else logits


def _summed(logits: Tensor, firsts: Tensor) -> Tensor:
    """As in prediction, the probabilities of merged classes add up. The first class gets the sum."""
    logits = logits.clone()
    for label, first in enumerate(firsts.tolist()):
        if label != first:
            logits[:, first], logits[:, label] = logits[:, first].logaddexp(logits[:, label]), NEVER
    return logits


def _leads(logits: Tensor, labels: Tensor) -> Tensor:
    """By how much each row's own logit is above the highest other."""
    own = labels[:, None]
    return logits.gather(1, own)[:, 0] - logits.scatter(1, own, -torch.inf).amax(dim=1)


def _moves(logits: Tensor, labels: Tensor) -> Tensor:
    """[rows, classes]: what to add, so that each row's own class leads. NA's logit cannot move."""
    own = labels[:, None]
    rival = logits.scatter(1, own, -torch.inf).amax(dim=1, keepdim=True)
    raised = torch.zeros_like(logits).scatter(1, own, rival + _AIM - logits.gather(1, own))
    lowered = (-_AIM - logits) * (logits > -_SETTLED)
    moves = torch.where(own == NA, lowered, raised)
    moves[:, NA] = 0
    return moves
