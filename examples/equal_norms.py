"""A combiner: scale each objective's gradient to the same length, so that none drowns the others.

ced train method=examples/equal_norms.py
"""

from collections.abc import Sequence

from torch import Tensor

import ced


class EqualNorms(ced.Method, ced.Combiner):
    base = "sharpseq"

    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        norms = gram.diagonal().sqrt()
        return norms.mean() / norms
