"""The value that every loss returns, and the two losses that most methods share.

All losses are pure functions of fixed-shape tensors. They read no value on the host, so a step can be a CUDA
graph. `logits`, s, is [rows, K], and the teacher's, s⁻, is [rows, K⁻]. Both count NA as column 0. σ is the
softmax, and H(p, q) = −Σ pⱼ·log qⱼ.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ced.data.sentence import NA


class Loss(NamedTuple):
    """A mean, kept as each row's part of a sum and of a weight, so that rows can be reweighted or joined."""

    totals: Tensor
    # None where each row weighs 1.
    weights: Tensor | None = None

    @property
    def mean(self) -> Tensor:
        weight = len(self.totals) if self.weights is None else self.weights.sum()
        return self.totals.sum() / (weight + (weight == 0))  # A loss over no rows is 0.

    def reweighted(self, sample_weight: Tensor | None, loss_scale: Tensor | None) -> "Loss":
        totals, weights = self.totals if loss_scale is None else self.totals * loss_scale, self.weights
        if sample_weight is None:
            return Loss(totals, weights)
        return Loss(totals * sample_weight, sample_weight if weights is None else weights * sample_weight)


def classification(logits: Tensor, labels: Tensor, omega: float | Tensor = 1.0) -> Loss:
    """Cross-entropy, in which an event's row weighs ω and an NA row 1."""
    weights = torch.where(labels == NA, 1.0, omega)
    return Loss(weights * functional.cross_entropy(logits, labels, reduction="none"), weights)


def distillation(logits: Tensor, teacher: Tensor) -> Loss:
    """L_kd = mean H(σ(s⁻/2), σ(s[:K⁻]/2))."""
    return Loss(old_class_entropy(logits / 2, (teacher / 2).softmax(dim=1)))


def old_class_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """H(targets, σ(s[:K⁻])) for each row."""
    return functional.cross_entropy(logits[:, : targets.shape[1]], targets, reduction="none")
