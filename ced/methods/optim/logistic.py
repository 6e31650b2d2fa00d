"""Logistic regression on a few features."""

import torch
from torch import Tensor
from torch.nn import functional

_STEPS = 15
_STEP_LENGTHS = (1, 0.5, 0.2, 0.05, 0)


def fit_logistic(features: Tensor, is_true: Tensor, offsets: Tensor, penalty: Tensor) -> Tensor:
    """The w that minimises the log loss of features·w + offsets, plus Σ penalty·w²/2."""
    features, is_true, offsets, penalty = (part.double() for part in (features, is_true, offsets, penalty))

    def loss(weights: Tensor) -> float:
        logits = features @ weights + offsets
        misfit = functional.binary_cross_entropy_with_logits(logits, is_true, reduction="sum")
        return float(misfit + penalty @ weights.square() / 2)

    weights = torch.zeros_like(penalty)
    for _ in range(_STEPS):
        chances = (features @ weights + offsets).sigmoid()
        curvature = (features.T * (chances * (1 - chances))) @ features + penalty.diag()
        step = torch.linalg.solve(curvature, features.T @ (chances - is_true) + penalty * weights)
        # Newton's full step overshoots where the offsets are far from the truth.
        weights = min((weights - length * step for length in _STEP_LENGTHS), key=loss)
    return weights.float()
