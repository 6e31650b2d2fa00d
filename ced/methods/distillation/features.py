"""KCN's distillation (Cao et al., EMNLP 2020): the hidden vectors are distilled with the logits."""

from typing import ClassVar

from ced.methods import losses
from ced.methods.contract import NEW, REPLAY, Term, Terms, View
from ced.methods.distillation.plain import Plain


class Features(Plain):
    summary = "KCN's"
    hidden_for: ClassVar[tuple[str, ...]] = (NEW, REPLAY)

    def new_terms(self, view: View) -> Terms:
        return super().new_terms(view) | {"loss/kt_features": Term(_distance(view, NEW))}

    def replay_terms(self, view: View, scale: float) -> Terms:
        return super().replay_terms(view, scale) | {"loss/d_features": Term(_distance(view, REPLAY), scale)}


def _distance(view: View, name: str) -> losses.Loss:
    output, batch = view[name]
    assert batch.teacher_hidden is not None
    return losses.feature_distillation(output.hidden, batch.teacher_hidden)
