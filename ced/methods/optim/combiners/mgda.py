"""MGDA (Sener and Koltun, NeurIPS 2018): k times the α on the simplex that minimises αᵀMα."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING

from ced.lazy import np, torch
from ced.methods.optim.combiners.base import BaseCombiner, normalised

if TYPE_CHECKING:
    from torch import Tensor


class Mgda(BaseCombiner):
    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        return torch.from_numpy(_weights(normalised(gram).numpy()))


def _weights(gram: np.ndarray) -> np.ndarray:
    """With so few objectives every support can be tried, which is exact where Frank-Wolfe is not."""
    count, candidates = len(gram), list(np.eye(len(gram)))
    for size in range(2, count + 1):
        for support in combinations(range(count), size):
            # The conditions for a minimum with Σα = 1. Unlike M, they stay regular when gradients cancel.
            system = np.pad(gram[np.ix_(support, support)], (0, 1), constant_values=1)
            system[-1, -1] = 0
            try:
                weights = np.linalg.solve(system, np.eye(size + 1)[-1])[:-1]
            except np.linalg.LinAlgError:
                continue
            if weights.min() >= 0 and weights.sum() > 0:
                candidates.append(weights / weights.sum() @ np.eye(count)[list(support)])
    return count * min(candidates, key=lambda alpha: alpha @ gram @ alpha)
