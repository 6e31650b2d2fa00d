"""Ways to weigh several gradients into one direction, each from their Gram matrix M alone."""

import math
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize

from ced.optim.nash import Weights, nash_weights

_CAGRAD_RADIUS = 0.4


class Combination(NamedTuple):
    # The objectives' weights: as the combiner found them, on the trunk, and on the classifier.
    alpha: list[float]
    trunk: list[float]
    classifier: list[float]
    # False if a zero gradient was left out, or the combiner had no answer.
    solved: bool


def combine(kind: str, gram: np.ndarray) -> Combination:
    """`gram` is that of the trunk's gradients."""
    if kind == "nash":
        alpha, solved = nash_weights(gram)
        squared_norm = alpha @ gram @ alpha if alpha.any() else 0
        clipped = alpha / math.sqrt(max(1, squared_norm))
        return Combination(alpha.tolist(), clipped.tolist(), alpha.tolist(), solved)
    alpha, solved = _on_nonzero_gradients(_WEIGHTINGS[kind], gram)
    # PCGrad's weights stand for projections within the trunk, which say nothing about the classifier.
    classifier = np.ones(len(gram)) if kind == "pcgrad" else alpha
    return Combination(alpha.tolist(), alpha.tolist(), classifier.tolist(), solved)


def pcgrad_weights(gram: np.ndarray) -> np.ndarray:
    """Yu et al. (NeurIPS 2020): the sum of the gradients, each projected off those it conflicts with."""
    from torchjd.aggregation import PCGradWeighting

    return PCGradWeighting()(torch.from_numpy(gram)).numpy()


def imtl_weights(gram: np.ndarray) -> np.ndarray:
    """IMTL-G (Liu et al., ICLR 2021): Σα = 1, and equal projections on all the unit gradients."""
    from torchjd.aggregation import IMTLGWeighting

    return IMTLGWeighting()(torch.from_numpy(gram)).numpy()


def mgda_weights(gram: np.ndarray) -> np.ndarray:
    """Sener and Koltun (NeurIPS 2018): k times the α on the simplex that minimises αᵀMα.

    With so few objectives every support can be tried, which is exact where Frank-Wolfe is not.
    """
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


def cagrad_weights(gram: np.ndarray) -> np.ndarray:
    """Liu et al. (NeurIPS 2021): k·(g₀ + c‖g₀‖·g_w/‖g_w‖)/(1 + c²), with g₀ the mean gradient.

    w minimises g_w·g₀ + c‖g₀‖‖g_w‖ on the simplex.
    """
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


_WEIGHTINGS = {"pcgrad": pcgrad_weights, "imtl": imtl_weights, "mgda": mgda_weights, "cagrad": cagrad_weights}


def _on_nonzero_gradients(weighting: Callable[[np.ndarray], np.ndarray], gram: np.ndarray) -> Weights:
    """A zero gradient gets the weight 0. Where the weighting has no answer, the rest get their mean."""
    alpha, present = np.zeros(len(gram)), gram.diagonal() > 0
    if not (np.isfinite(gram).all() and present.any()):
        return Weights(alpha, solved=False)
    # None of these weightings depends on the overall scale, but their tolerances would.
    found = weighting(gram[np.ix_(present, present)] / gram.max())
    solved = bool(np.isfinite(found).all() and found.any())
    alpha[present] = found if solved else 1 / present.sum()
    return Weights(alpha, solved and bool(present.all()))
