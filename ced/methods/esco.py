"""ESCO (Qin et al., NAACL 2024): embedding space separation and compaction.

A new type is confused with an old one where their representations overlap. So each old type has a prototype,
the mean representation of its exemplars. Separation keeps the task's spans away from all the prototypes,
which leaves room for the new types. Calibration pulls each replayed row towards its own prototype, so that a
few exemplars keep a type compact. A new type's prompt starts from one of the previous task's.

Shared parts: the objectives `ed` and `r` of `sharpseq.py`, and `Prompts` in `backbones.py`.
"""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ced.config.schema import SeparationSettings, Settings
from ced.data.sentence import NA
from ced.methods.context import TaskContext
from ced.methods.contract import NEW, REPLAY, Batch, Coefficients, Objective, Term, Terms, View
from ced.methods.losses import Loss
from ced.models.detector import Output

_CONTRASTIVE_MARGIN = 0.01


def separation(cosines: Tensor, counted: Tensor, margin: float | Tensor) -> Loss:
    """L_sim = the mean over the counted rows of Σₑ max(0, cos(h, e) − margin)."""
    return Loss((cosines - margin).relu().sum(dim=1) * counted, counted)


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


def active_hinges(cosines: Tensor, counted: Tensor, margin: float | Tensor) -> Loss:
    """The share of L_sim's terms that are above 0. Two margins differ only where this share does."""
    return Loss((cosines > margin).float().mean(dim=1) * counted, counted)


@dataclass(frozen=True)
class Prototypes:
    """The mean representation of each old type's exemplars, fixed for the task."""

    classes: Tensor  # [prototypes], ascending
    directions: Tensor  # [prototypes, width], of length 1, in the precision of the training

    @staticmethod
    def of(context: TaskContext) -> "Prototypes":
        exemplars = context.exemplars
        outputs = context.observe_each(list(exemplars.values()))
        means = torch.stack([output.representation.mean(dim=0) for output in outputs])
        classes = torch.tensor([context.class_of[name] for name in exemplars], device=means.device)
        return Prototypes(classes, functional.normalize(means, dim=1).to(context.dtype))

    def cosines(self, output: Output) -> Tensor:
        """[rows, prototypes]."""
        vectors = output.representation
        # `normalize` would take three times as long to differentiate.
        inverse_lengths = (vectors.square().sum(dim=1, keepdim=True) + 1e-24).rsqrt()
        return vectors.to(self.directions.dtype) @ self.directions.T * inverse_lengths

    def own(self, batch: Batch) -> Tensor:
        """The index of each replayed row's prototype."""
        return torch.searchsorted(self.classes, batch.labels)


def with_esco_losses(
    objective: Objective, settings: Settings, prototypes: Prototypes, coefficients: Coefficients
) -> Objective:
    """Add separation to the objective `ed` and calibration to `r`, where the settings enable them."""
    if objective.name == "ed" and settings.separation.enabled:
        added = partial(_separation_terms, settings.separation, prototypes, coefficients)
    elif objective.name == "r" and settings.calibration.enabled:
        added = partial(_calibration_terms, prototypes)
    else:
        return objective
    return replace(objective, terms=lambda view: objective.terms(view) | added(view))


def _separation_terms(
    settings: SeparationSettings, prototypes: Prototypes, coefficients: Coefficients, view: View
) -> Terms:
    (output, batch), margin, weight = view[NEW], coefficients.margin, coefficients.separation_weight
    cosines = prototypes.cosines(output)
    if settings.kind == "margin":
        counted = (batch.labels != NA) | (settings.spans == "all")
        return {
            "loss/sim": Term(separation(cosines, counted, margin), weight),
            "train/active_hinges": Term(active_hinges(cosines, counted, margin), scale=0),
        }
    if batch.partners is None:
        return {}
    replayed, replay = view[REPLAY]
    loss = contrast(cosines, prototypes.cosines(replayed), prototypes.own(replay), batch.partners)
    return {"loss/con": Term(loss, weight)}


def _calibration_terms(prototypes: Prototypes, view: View) -> Terms:
    output, batch = view[REPLAY]
    return {"loss/cal": Term(calibration(prototypes.cosines(output), prototypes.own(batch)))}
