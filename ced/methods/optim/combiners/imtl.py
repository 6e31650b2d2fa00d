"""IMTL-G (Liu et al., ICLR 2021): Σα = 1, and equal projections on all the unit gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ced.methods.optim.combiners.base import BaseCombiner, normalised

if TYPE_CHECKING:
    from torch import Tensor


class Imtl(BaseCombiner):
    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        from torchjd.aggregation import IMTLGWeighting

        return IMTLGWeighting()(normalised(gram))
