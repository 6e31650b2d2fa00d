"""The papers' losses, as pure functions of fixed-shape tensors.

`logits` is [rows, K] and `teacher` is [rows, K⁻]; both count NA as column 0. σ is the softmax and
H(p, q) = −Σ pⱼ·log qⱼ.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ced.lazy import functional, torch
from ced.methods.custom.views import NA

if TYPE_CHECKING:
    from torch import Tensor

_CONTRASTIVE_MARGIN = 0.01


class Loss(NamedTuple):
    """A mean, kept as each row's part of a sum and of a weight, so that rows can be reweighted or joined."""

    totals: Tensor
    # None where each row weighs 1.
    weights: Tensor | None = None

    @property
    def mean(self) -> Tensor:
        weight = len(self.totals) if self.weights is None else self.weights.sum()
        return self.totals.sum() / (weight + (weight == 0))  # A loss over no rows is 0.

    def reweighted(self, sample_weight: Tensor | None, loss_scale: Tensor | None) -> Loss:
        totals, weights = self.totals if loss_scale is None else self.totals * loss_scale, self.weights
        if sample_weight is None:
            return Loss(totals, weights)
        return Loss(totals * sample_weight, sample_weight if weights is None else weights * sample_weight)


def event_weight(events: float, negatives: float, nu: float) -> float:
    """ω = N_NA / (κ·N_events) with κ = ν/(1−ν), which makes ν NA's expected share of the loss."""
    return negatives * (1 - nu) / (nu * events) if events and negatives else 1.0


def classification(logits: Tensor, labels: Tensor, omega: float = 1.0) -> Loss:
    """L_ed and L_r: cross-entropy, in which an event's row weighs ω and an NA row 1."""
    weights = torch.where(labels == NA, 1.0, omega)
    return Loss(weights * functional.cross_entropy(logits, labels, reduction="none"), weights)


def background_classification(logits: Tensor, labels: Tensor, teacher: Tensor, omega: float = 1.0) -> Loss:
    """`classification`, but an NA row's target is σ(s⁻): it may be an old type's unlabelled mention."""
    is_event = labels != NA
    own = functional.cross_entropy(logits, labels, reduction="none")
    weights = torch.where(is_event, omega, 1.0)
    return Loss(weights * torch.where(is_event, own, imitation(logits, teacher).totals), weights)


def imitation(logits: Tensor, teacher: Tensor) -> Loss:
    """mean H(σ(s⁻), σ(s)) over all K classes, in which the new types' target is 0."""
    return Loss(-(teacher.softmax(dim=1) * logits.log_softmax(dim=1)[:, : teacher.shape[1]]).sum(dim=1))


def new_types_as_na(logits: Tensor, labels: Tensor, old_classes: int) -> Tensor:
    """In NA rows, the new types' probability goes to NA, so a loss is indifferent between them."""
    na, old, new = logits.tensor_split([1, old_classes], dim=1)
    pooled = torch.cat([na, new], dim=1).logsumexp(dim=1, keepdim=True)
    is_na = labels[:, None] == NA
    return torch.cat([torch.where(is_na, pooled, na), old, new.masked_fill(is_na, -1e4)], dim=1)


def distillation(logits: Tensor, teacher: Tensor) -> Loss:
    """L_kd = mean H(σ(s⁻/2), σ(s[:K⁻]/2))."""
    return Loss(_old_class_entropy(logits / 2, (teacher / 2).softmax(dim=1)))


def knowledge_transfer(logits: Tensor, teacher: Tensor) -> Loss:
    """L_kt: L_kd pooled with H(q, σ(s[:K⁻])), q = σ(2s⁻), over the rows in which q_NA < 0.9."""
    plain = distillation(logits, teacher)
    sharpened = (2 * teacher).softmax(dim=1)
    resembles_old = sharpened[:, NA] < 0.9
    return Loss(plain.totals + resembles_old * _old_class_entropy(logits, sharpened), 1 + resembles_old)


def replay_distillation(logits: Tensor, teacher: Tensor, temperature: float) -> Loss:
    """L_d = mean H(σ(s⁻/T), σ(s[:K⁻])). Only the teacher is softened."""
    return Loss(_old_class_entropy(logits, (teacher / temperature).softmax(dim=1)))


def feature_distillation(hidden: Tensor, teacher_hidden: Tensor) -> Loss:
    """mean 1 − cos(h⁻, h)."""
    return Loss(1 - functional.cosine_similarity(hidden, teacher_hidden, dim=1))


def cosines(representation: Tensor, unit_prototypes: Tensor) -> Tensor:
    """[rows, prototypes]."""
    return functional.normalize(representation, dim=1) @ unit_prototypes.T


def separation(cosines: Tensor, counted: Tensor, margin: float) -> Loss:
    """L_sim = the mean over the counted rows of Σₑ max(0, cos(h, e) − margin)."""
    return Loss((cosines - margin).relu().sum(dim=1) * counted, counted)


def active_hinges(cosines: Tensor, counted: Tensor, margin: float) -> Loss:
    """The share of L_sim's terms that are above 0. Two margins differ only where this share does."""
    return Loss((cosines > margin).float().mean(dim=1) * counted, counted)


def calibration(cosines: Tensor, own_prototype: Tensor) -> Loss:
    """L_cal = mean −log σ(cos(h, ·)) at the row's own prototype, with no temperature."""
    return Loss(functional.cross_entropy(cosines, own_prototype, reduction="none"))


def contrast(cosines: Tensor, replayed_cosines: Tensor, own_prototype: Tensor, partners: Tensor) -> Loss:
    """L_con = mean max(0, 0.01 − cos(h_mem, e) + cos(h, e)), with e the prototype of the partner, h_mem.

    A row without a partner, marked -1, counts as 0.
    """
    prototype = own_prototype[partners]
    lead = replayed_cosines[partners, prototype] - cosines.gather(1, prototype[:, None]).squeeze(1)
    return Loss((_CONTRASTIVE_MARGIN - lead).relu() * (partners >= 0))


def _old_class_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits[:, : targets.shape[1]], targets, reduction="none")
