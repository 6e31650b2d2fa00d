"""Ways to weigh several gradients into one direction, each from their Gram matrix M: `combiner.kind`."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ced.methods.custom import Combiner
from ced.methods.optim.nash_solver import nash_weights

_CAGRAD_RADIUS = 0.4


class Combination(NamedTuple):
    # The objectives' weights: as the combiner found them, on the shared layers, and on the other weights.
    alpha: list[float]
    trunk: list[float]
    classifier: list[float]
    # False if a zero gradient was left out, or the combiner had no answer.
    solved: bool


class BaseCombiner(Combiner):
    # False if the step may skip the Gram matrix, and sum the objectives before one backward pass.
    reads_gradients: ClassVar[bool] = True
    # Whether the step for a GPU has kernels that do its work.
    runs_on_device: ClassVar[bool] = False

    def combine(self, gram: Tensor, names: Sequence[str]) -> Combination:
        """A zero gradient gets the weight 0. Where the rule has no answer, the rest get their mean."""
        alpha, present, solved = gram.new_zeros(len(gram)), gram.diagonal() > 0, False
        if gram.isfinite().all() and present.any():
            named = [name for name, is_present in zip(names, present, strict=True) if is_present]
            found = self.weigh_objectives(gram[present][:, present], named)
            solved = bool(found.isfinite().all() and found.any())
            alpha[present] = found if solved else 1 / len(named)
        return Combination(alpha.tolist(), alpha.tolist(), alpha.tolist(), solved and bool(present.all()))


class Fixed(BaseCombiner):
    """Leaves each objective the weight that the method gave it."""

    reads_gradients = False
    runs_on_device = True

    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        return torch.ones_like(gram[0])


class Nash(BaseCombiner):
    """Nash-MTL (Navon et al., ICML 2022), with the update's norm on the shared layers clipped at 1."""

    runs_on_device = True

    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        return torch.tensor(self.combine(gram, names).alpha, dtype=gram.dtype)

    def combine(self, gram: Tensor, names: Sequence[str]) -> Combination:
        """The solver has its own answers to gradients that are 0 or that cancel."""
        alpha, clipped, solved = nash_weights(gram.numpy())
        return Combination(alpha.tolist(), clipped.tolist(), alpha.tolist(), bool(solved))


class PcGrad(BaseCombiner):
    """PCGrad (Yu et al., NeurIPS 2020): the gradients' sum, each projected off those it conflicts with."""

    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        from torchjd.aggregation import PCGradWeighting

        return PCGradWeighting()(_normalised(gram))

    def combine(self, gram: Tensor, names: Sequence[str]) -> Combination:
        """The weights stand for projections within the shared layers, which say nothing about the rest."""
        return super().combine(gram, names)._replace(classifier=[1.0] * len(gram))


class Imtl(BaseCombiner):
    """IMTL-G (Liu et al., ICLR 2021): Σα = 1, and equal projections on all the unit gradients."""

    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        from torchjd.aggregation import IMTLGWeighting

        return IMTLGWeighting()(_normalised(gram))


class Mgda(BaseCombiner):
    """MGDA (Sener and Koltun, NeurIPS 2018): k times the α on the simplex that minimises αᵀMα."""

    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        return torch.from_numpy(_mgda_weights(_normalised(gram).numpy()))


def _mgda_weights(gram: np.ndarray) -> np.ndarray:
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


class CaGrad(BaseCombiner):
    """CAGrad (Liu et al., NeurIPS 2021): the mean gradient, turned towards the worst-off objective."""

    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        return torch.from_numpy(_cagrad_weights(_normalised(gram).numpy()))


def _cagrad_weights(gram: np.ndarray) -> np.ndarray:
    """k·(g₀ + c‖g₀‖·g_w/‖g_w‖)/(1 + c²), where w minimises g_w·g₀ + c‖g₀‖‖g_w‖ on the simplex."""
    from scipy.optimize import minimize

    count = len(gram)
    mean = np.full(count, 1 / count)

    def norm(weights: np.ndarray) -> float:
        return math.sqrt(max(weights @ gram @ weights, 0) + 1e-16)

    radius = _CAGRAD_RADIUS * norm(mean)
    worst = minimize(
        lambda w: (w @ gram @ mean + radius * norm(w), gram @ (mean + radius * w / norm(w))),
        mean,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * count,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-12},
    ).x
    return count * (mean + radius * worst / norm(worst)) / (1 + _CAGRAD_RADIUS**2)


def _normalised(gram: Tensor) -> Tensor:
    """Scale M to a largest entry of 1, for a rule that is scale-free but has absolute tolerances."""
    return gram / gram.max()
