"""Nash-MTL (Navon et al., ICML 2022), with the update's norm on the shared layers clipped at 1."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ced.lazy import torch
from ced.methods.optim.combiners.base import BaseCombiner, Combination

if TYPE_CHECKING:
    from torch import Tensor


class Nash(BaseCombiner):
    runs_on_device = True

    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        return torch.tensor(self.combine(gram, names).alpha, dtype=gram.dtype)

    def combine(self, gram: Tensor, names: Sequence[str]) -> Combination:
        """The solver has its own answers to gradients that are 0 or that cancel."""
        from ced.methods.optim.combiners.nash_solver import nash_weights

        alpha, solved = nash_weights(matrix := gram.numpy())
        squared_norm = alpha @ matrix @ alpha if alpha.any() else 0
        clipped = alpha / math.sqrt(max(1, squared_norm))
        return Combination(alpha.tolist(), clipped.tolist(), alpha.tolist(), solved)
