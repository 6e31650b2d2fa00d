"""The baselines that differ from KT in what they distil. Those that rebalance are in `rebalancing.py`."""

from collections.abc import Callable
from typing import ClassVar

from torch import Tensor
from torch.nn import functional

from ced.methods import losses
from ced.methods.contract import NEW, REPLAY, Objective, Term, Terms, View
from ced.methods.losses import Loss
from ced.methods.sharpseq import FourObjectives


class LabelsOnly(FourObjectives):
    """No distillation: fine-tuning, replay alone, ESCO, and every method's first task."""

    logits_for: ClassVar[tuple[str, ...]] = ()

    def objectives(self) -> list[Objective]:
        return [
            Objective("ed", NEW, self.detection, sharpness_aware=True),
            Objective("r", REPLAY, self.replay, self.perturbs_replay),
        ]


class Lwf(FourObjectives):
    """Learning without forgetting (Li and Hoiem, ECCV 2016): the old classes' logits are distilled."""

    def transfer(self, view: View) -> Terms:
        output, batch = view[NEW]
        assert batch.teacher is not None
        return {"loss/kt": Term(losses.distillation(output.logits, batch.teacher))}


class Kcn(Lwf):
    """KCN (Cao et al., EMNLP 2020): the hidden vectors are distilled with the logits."""

    hidden_for: ClassVar[tuple[str, ...]] = (NEW, REPLAY)

    def transfer(self, view: View) -> Terms:
        return super().transfer(view) | {"loss/kt_features": _feature_term(view, NEW)}

    def distillation(self, view: View) -> Terms:
        return super().distillation(view) | {"loss/d_features": _feature_term(view, REPLAY)}


class Emp(Kcn):
    """EMP (Liu et al., COLING 2022): a prompt for each type, and KCN's distillation on exemplars alone."""

    logits_for = hidden_for = (REPLAY,)

    def objectives(self) -> list[Objective]:
        """L_ex = (10·(K−K⁻)·L_r + K⁻·L_d) / (10·(K−K⁻) + K⁻)."""
        old = self.old_classes / (self.old_classes + 10 * (self.classes - self.old_classes))
        return [
            Objective("ed", NEW, self.detection, sharpness_aware=True),
            Objective("r", REPLAY, _scaled(self.replay, 1 - old), self.perturbs_replay),
            Objective("d", REPLAY, _scaled(self.distillation, old), self.perturbs_replay),
        ]


def feature_distillation(hidden: Tensor, teacher_hidden: Tensor) -> Loss:
    """mean 1 − cos(h⁻, h)."""
    return Loss(1 - functional.cosine_similarity(hidden, teacher_hidden, dim=1))


def _feature_term(view: View, name: str) -> Term:
    output, batch = view[name]
    assert batch.teacher_hidden is not None
    return Term(feature_distillation(output.hidden, batch.teacher_hidden))


def _scaled(terms: Callable[[View], Terms], scale: float) -> Callable[[View], Terms]:
    return lambda view: {key: Term(term.loss, scale) for key, term in terms(view).items()}
