"""The objectives that the settings call for: `ed` and `kt` on new rows, `r` and `d` on replayed ones."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ced.data.corpus import NA
from ced.methods import losses
from ced.methods.contract import NEW, REPLAY, Batch, Objective, Term, Terms, View
from ced.model.detector import Output
from ced.settings.schema import Settings


@dataclass(frozen=True)
class Prototypes:
    """ESCO's anchors: the mean representation of each old type's exemplars, fixed for the task."""

    classes: Tensor  # [prototypes], ascending
    directions: Tensor  # [prototypes, width], of length 1

    def cosines(self, output: Output) -> Tensor:
        return losses.cosines(output.representation, self.directions)

    def own(self, batch: Batch) -> Tensor:
        return torch.searchsorted(self.classes, batch.labels)


@dataclass(frozen=True)
class Objectives:
    settings: Settings
    omega: float
    # K⁻ and K, which count NA.
    old_classes: int
    classes: int
    prototypes: Prototypes | None

    def build(self, replays: bool) -> list[Objective]:
        distillation = self.settings.loss.distillation if self.old_classes > 1 else "none"
        perturb_all = self.settings.sam.objectives == "all"
        objectives = [Objective("ed", NEW, self._detection, sharpness_aware=True)]
        # The background-aware targets take the labels' place, and add no objective.
        if distillation not in ("none", "exemplars", "background"):
            objectives.append(Objective("kt", NEW, self._new_distillation, sharpness_aware=True))
        if replays:
            objectives.append(Objective("r", REPLAY, self._recall, perturb_all))
            if distillation not in ("none", "background"):
                objectives.append(Objective("d", REPLAY, self._replay_distillation, perturb_all))
        return objectives

    def _detection(self, view: View) -> Terms:
        output, batch = view[NEW]
        if (teacher := self._soft_targets(batch)) is None:
            loss = losses.classification(output.logits, batch.labels, self.omega)
        else:
            loss = losses.background_classification(output.logits, batch.labels, teacher, self.omega)
        terms = {"loss/ed": Term(loss)}
        if self.prototypes and self.settings.separation.enabled:
            terms |= self._separation(view, self.prototypes)
        return terms

    def _separation(self, view: View, prototypes: Prototypes) -> Terms:
        (output, batch), settings = view[NEW], self.settings.separation
        cosines = prototypes.cosines(output)
        if settings.kind == "margin":
            counted = (batch.labels != NA) | (settings.spans == "all")
            return {
                "loss/sim": Term(losses.separation(cosines, counted, settings.margin), settings.weight),
                "train/active_hinges": Term(losses.active_hinges(cosines, counted, settings.margin), scale=0),
            }
        if batch.partners is None:
            return {}
        replayed, replay = view[REPLAY]
        loss = losses.contrast(cosines, prototypes.cosines(replayed), prototypes.own(replay), batch.partners)
        return {"loss/con": Term(loss, settings.weight)}

    def _new_distillation(self, view: View) -> Terms:
        output, batch = view[NEW]
        assert batch.teacher is not None
        transfers = self.settings.loss.distillation == "transfer"
        loss = (losses.knowledge_transfer if transfers else losses.distillation)(output.logits, batch.teacher)
        return {"loss/kt": Term(loss)} | _feature_term("loss/kt_features", output, batch)

    def _recall(self, view: View) -> Terms:
        output, batch = view[REPLAY]
        recall_share, _ = self._exemplar_shares()
        if (teacher := self._soft_targets(batch)) is None:
            loss = losses.classification(output.logits, batch.labels)
        else:
            loss = losses.imitation(output.logits, teacher)
        terms = {"loss/r": Term(loss, recall_share)}
        if self.prototypes and self.settings.calibration.enabled:
            cosines, own = self.prototypes.cosines(output), self.prototypes.own(batch)
            terms["loss/cal"] = Term(losses.calibration(cosines, own))
        return terms

    def _replay_distillation(self, view: View) -> Terms:
        output, batch = view[REPLAY]
        assert batch.teacher is not None
        _, share = self._exemplar_shares()
        loss = losses.replay_distillation(output.logits, batch.teacher, self.settings.loss.replay_temperature)
        return {"loss/d": Term(loss, share)} | _feature_term("loss/d_features", output, batch, share)

    def _soft_targets(self, batch: Batch) -> Tensor | None:
        return batch.teacher if self.settings.loss.distillation == "background" else None

    def _exemplar_shares(self) -> tuple[float, float]:
        """EMP's L_ex = (10·(K−K⁻)·L_mem + K⁻·L_dist) / (10·(K−K⁻) + K⁻). Other methods weigh objectives."""
        if self.settings.loss.distillation != "exemplars":
            return 1.0, 1.0
        old = self.old_classes / (self.old_classes + 10 * (self.classes - self.old_classes))
        return 1 - old, old


def _feature_term(name: str, output: Output, batch: Batch, scale: float = 1.0) -> Terms:
    if batch.teacher_hidden is None:
        return {}
    return {name: Term(losses.feature_distillation(output.hidden, batch.teacher_hidden), scale)}
