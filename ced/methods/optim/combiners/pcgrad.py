"""PCGrad (Yu et al., NeurIPS 2020): the sum of the gradients, each projected off those it conflicts with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ced.methods.optim.combiners.base import BaseCombiner, Combination, normalised

if TYPE_CHECKING:
    from torch import Tensor


class PcGrad(BaseCombiner):
    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        from torchjd.aggregation import PCGradWeighting

        return PCGradWeighting()(normalised(gram))

    def combine(self, gram: Tensor, names: Sequence[str]) -> Combination:
        """The weights stand for projections within the shared layers, which say nothing about the rest."""
        return super().combine(gram, names)._replace(classifier=[1.0] * len(gram))
