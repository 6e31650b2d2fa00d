"""The objectives that the settings call for: `ed` and `kt` on new rows, `r` and `d` on replayed ones."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ced.data.corpus import NA
from ced.methods import losses
from ced.methods.contract import Batch, Objective, Term
from ced.methods.losses import Loss
from ced.model.detector import Output
from ced.settings.schema import Separation, Settings

NEW, REPLAY = "new", "replay"


@dataclass(frozen=True)
class Prototypes:
    """ESCO's anchors: the mean representation of each old type's exemplars, fixed for the task."""

    classes: Tensor  # [prototypes], ascending
    directions: Tensor  # [prototypes, width], of length 1

    def cosines(self, output: Output) -> Tensor:
        return losses.cosines(output.representation, self.directions)


def build_objectives(
    settings: Settings, omega: float, distils: bool, prototypes: Prototypes | None
) -> list[Objective]:
    """`prototypes` is None when there is nothing to replay."""
    detection = [Term("loss/ed", lambda out, batch: losses.classification(out.logits, batch.labels, omega))]
    if prototypes and settings.separation.enabled:
        detection += _separation_terms(settings.separation, prototypes)
    objectives = [Objective("ed", NEW, detection, sharpness_aware=True)]

    if distils:
        loss = losses.knowledge_transfer if settings.loss.distillation == "transfer" else losses.distillation
        objectives.append(Objective("kt", NEW, [_teacher_term("loss/kt", loss)], sharpness_aware=True))

    if prototypes:
        recall = [Term("loss/r", lambda output, batch: losses.classification(output.logits, batch.labels))]
        if settings.calibration.enabled:
            recall.append(_calibration_term(prototypes))
        objectives.append(Objective("r", REPLAY, recall, sharpness_aware=False))
        if distils:
            term = _teacher_term("loss/d", losses.replay_distillation)
            objectives.append(Objective("d", REPLAY, [term], sharpness_aware=False))
    return objectives


def _teacher_term(name: str, loss: Callable[[Tensor, Tensor], Loss]) -> Term:
    def compute(output: Output, batch: Batch) -> Loss:
        assert batch.teacher is not None
        return loss(output.logits, batch.teacher)

    return Term(name, compute)


def _separation_terms(settings: Separation, prototypes: Prototypes) -> list[Term]:
    def term(name: str, loss: Callable[[Tensor, Tensor, float], Loss], scale: float) -> Term:
        def compute(output: Output, batch: Batch) -> Loss:
            counted = (batch.labels != NA) | (settings.spans == "all")
            return loss(prototypes.cosines(output), counted, settings.margin)

        return Term(name, compute, scale)

    return [
        term("loss/sim", losses.separation, settings.weight),
        term("train/active_hinges", losses.active_hinges, scale=0),
    ]


def _calibration_term(prototypes: Prototypes) -> Term:
    def compute(output: Output, batch: Batch) -> Loss:
        own_prototype = torch.searchsorted(prototypes.classes, batch.labels)
        return losses.calibration(prototypes.cosines(output), own_prototype)

    return Term("loss/cal", compute)
