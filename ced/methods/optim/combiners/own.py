"""The combiner that a method brings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ced.methods.optim.combiners.base import BaseCombiner

if TYPE_CHECKING:
    from torch import Tensor


class Own(BaseCombiner):
    summary = "a method's"

    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        weights = self.method.call_for_tensor("weigh_objectives", gram, names)
        if weights.shape != (len(names),):
            raise self.method.error(
                f"weigh_objectives must return one weight for each of {', '.join(names)}."
            )
        if not (weights.isfinite().all() and weights.any()):
            raise self.method.error(
                f"weigh_objectives gave {weights.tolist()}. The weights must be finite, and not all 0."
            )
        return weights.to(gram)
