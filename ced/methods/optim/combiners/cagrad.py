"""CAGrad (Liu et al., NeurIPS 2021): the mean gradient, turned towards the objective that gains least."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ced.lazy import np, torch
from ced.methods.optim.combiners.base import BaseCombiner, normalised

if TYPE_CHECKING:
    from torch import Tensor


_RADIUS = 0.4


class CaGrad(BaseCombiner):
    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        return torch.from_numpy(_weights(normalised(gram).numpy()))


def _weights(gram: np.ndarray) -> np.ndarray:
    """k·(g₀ + c‖g₀‖·g_w/‖g_w‖)/(1 + c²), where w minimises g_w·g₀ + c‖g₀‖‖g_w‖ on the simplex."""
    from scipy.optimize import minimize

    count = len(gram)
    mean = np.full(count, 1 / count)

    def norm(weights: np.ndarray) -> float:
        return math.sqrt(max(weights @ gram @ weights, 0) + 1e-16)

    radius = _RADIUS * norm(mean)
    worst = minimize(
        lambda w: (w @ gram @ mean + radius * norm(w), gram @ (mean + radius * w / norm(w))),
        mean,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * count,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-12},
    ).x
    return count * (mean + radius * worst / norm(worst)) / (1 + _RADIUS**2)
