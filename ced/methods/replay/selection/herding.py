"""Herding (Welling, ICML 2009): the exemplars whose mean stays nearest to the type's mean."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ced.lazy import torch
from ced.methods.custom.views import Rows
from ced.methods.replay.selection.base import BaseSelection

if TYPE_CHECKING:
    from torch import Tensor


class Herding(BaseSelection):
    def choose_exemplars(self, rows: Rows, count: int) -> Tensor:
        return herd(rows.representation.relu(), count)


def herd(hidden: Tensor, count: int) -> Tensor:
    """`count` row indices. The k-th is the unused row x that minimises ‖k·μ − h(x) − Σ_picked h‖².

    With fewer rows than `count`, the picks repeat in a cycle.
    """
    centred = hidden.cpu().double()
    centred = centred - centred.mean(dim=0)
    # Once centred, the distance is ‖h(x) + Σ_picked h‖²; its last term is the same for every x.
    costs = centred.square().sum(dim=1)
    picks = []
    for _ in range(min(count, len(centred))):
        pick = int(costs.argmin())
        picks.append(pick)
        costs += 2 * (centred @ centred[pick])
        costs[pick] = torch.inf
    return torch.tensor(picks)[torch.arange(count) % len(picks)]
