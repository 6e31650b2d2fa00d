"""`loss.distillation=background`: the teacher takes the labels' place on NA rows and on replayed ones."""

import torch
from torch import Tensor
from torch.nn import functional

from ced.data.sentence import NA
from ced.methods.baselines import LabelsOnly
from ced.methods.contract import NEW, REPLAY, Term, Terms, View
from ced.methods.losses import Loss


class BackgroundAware(LabelsOnly):
    logits_for = (NEW, REPLAY)
    relabels_na = True

    def detection(self, view: View) -> Terms:
        output, batch = view[NEW]
        assert batch.teacher is not None
        return {
            "loss/ed": Term(background_classification(output.logits, batch.labels, batch.teacher, self.omega))
        }

    def replay(self, view: View) -> Terms:
        output, batch = view[REPLAY]
        assert batch.teacher is not None
        logits = output.logits
        if self.replays_na:
            logits = new_types_as_na(logits, batch.labels, self.old_classes)
        return {"loss/r": Term(imitation(logits, batch.teacher))}


def background_classification(
    logits: Tensor, labels: Tensor, teacher: Tensor, omega: float | Tensor = 1.0
) -> Loss:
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
