"""The papers' losses, as pure functions of fixed-shape tensors.

`logits` is [rows, K] and `teacher` is [rows, K⁻]; both count NA as column 0. σ is the softmax and
H(p, q) = −Σ pⱼ·log qⱼ.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ced.data.corpus import NA


class Loss(NamedTuple):
    """A mean, kept as a sum and a weight so that parts of a batch can be joined exactly."""

    total: Tensor
    weight: Tensor | int

    @property
    def mean(self) -> Tensor:
        # A loss over no rows is 0.
        return self.total / (self.weight + (self.weight == 0))


def event_weight(events: int, negatives: int, nu: float) -> float:
    """ω = N_NA / (κ·N_events) with κ = ν/(1−ν), which makes ν NA's expected share of the loss."""
    return negatives * (1 - nu) / (nu * events) if events and negatives else 1.0


def classification(logits: Tensor, labels: Tensor, omega: float = 1.0) -> Loss:
    """L_ed and L_r: cross-entropy, in which an event's row weighs ω and an NA row 1."""
    weights = torch.where(labels == NA, 1.0, omega)
    return Loss((weights * functional.cross_entropy(logits, labels, reduction="none")).sum(), weights.sum())


def distillation(logits: Tensor, teacher: Tensor) -> Loss:
    """L_kd = mean H(σ(s⁻/2), σ(s[:K⁻]/2))."""
    return Loss(_old_class_entropy(logits / 2, (teacher / 2).softmax(dim=1)).sum(), len(logits))


def knowledge_transfer(logits: Tensor, teacher: Tensor) -> Loss:
    """L_kt: L_kd pooled with H(q, σ(s[:K⁻])), q = σ(2s⁻), over the rows in which q_NA < 0.9."""
    plain = distillation(logits, teacher)
    sharpened = (2 * teacher).softmax(dim=1)
    resembles_old = sharpened[:, NA] < 0.9
    transfer = (resembles_old * _old_class_entropy(logits, sharpened)).sum()
    return Loss(plain.total + transfer, plain.weight + resembles_old.sum())


def replay_distillation(logits: Tensor, teacher: Tensor) -> Loss:
    """L_d = mean H(σ(s⁻/2), σ(s[:K⁻])). Only the teacher is softened."""
    return Loss(_old_class_entropy(logits, (teacher / 2).softmax(dim=1)).sum(), len(logits))


def cosines(representation: Tensor, unit_prototypes: Tensor) -> Tensor:
    """[rows, prototypes]."""
    return functional.normalize(representation, dim=1) @ unit_prototypes.T


def separation(cosines: Tensor, counted: Tensor, margin: float) -> Loss:
    """L_sim = the mean over the counted rows of Σₑ max(0, cos(h, e) − margin)."""
    return Loss(((cosines - margin).relu().sum(dim=1) * counted).sum(), counted.sum())


def active_hinges(cosines: Tensor, counted: Tensor, margin: float) -> Loss:
    """The share of L_sim's terms that are above 0. Two margins differ only where this share does."""
    return Loss(((cosines > margin).float().mean(dim=1) * counted).sum(), counted.sum())


def calibration(cosines: Tensor, own_prototype: Tensor) -> Loss:
    """L_cal = mean −log σ(cos(h, ·)) at the row's own prototype, with no temperature."""
    return Loss(functional.cross_entropy(cosines, own_prototype, reduction="sum"), len(cosines))


def _old_class_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits[:, : targets.shape[1]], targets, reduction="none")
