"""SharpSeq (Le et al., NAACL 2024): sharpness-aware, multi-objective continual event detection.

A task has four objectives: detection and knowledge transfer on its own rows, and replay and distillation on
remembered ones. Their gradients conflict, so Nash-MTL weighs them in every step in place of fixed weights.
SAM seeks a flat minimum of the two objectives on new rows, and leaves the two on replayed rows alone.
A Gaussian mixture of each old type adds samples to its few exemplars, and events are weighted up against NA.

Shared parts: `kt.py`, `optim/sam.py`, `Nash` in `optim/combiners.py`, `replay/gmm.py` and `replay/rows.py`.
"""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from ced.config.schema import Settings
from ced.methods import kt, losses
from ced.methods.contract import NEW, REPLAY, Objective, Term, Terms, View
from ced.methods.losses import Loss


@dataclass(frozen=True)
class FourObjectives:
    """The objectives of a task after the first. Every other `loss.distillation` overrides some of them."""

    # The batches that must carry the teacher's logits, and those that must carry its hidden vectors too.
    logits_for: ClassVar[tuple[str, ...]] = (NEW, REPLAY)
    hidden_for: ClassVar[tuple[str, ...]] = ()
    # Whether the teacher's logits take the place of the label NA.
    relabels_na: ClassVar[bool] = False

    settings: Settings
    # K⁻ and K, which count NA.
    old_classes: int
    classes: int
    # ω, the weight of an event's row.
    omega: float | Tensor = 1.0
    # Whether some replayed rows have the label NA. These are from before the new types, and may be of one.
    replays_na: bool = False

    def objectives(self) -> list[Objective]:
        """Without a combiner, the teacher weighs η = K⁻/K on each batch, and the labels 1 − η."""
        eta = self.old_classes / self.classes
        return [
            Objective("ed", NEW, self.detection, sharpness_aware=True, weight=1 - eta),
            Objective("kt", NEW, self.transfer, sharpness_aware=True, weight=eta),
            Objective("r", REPLAY, self.replay, self.perturbs_replay, weight=1 - eta),
            Objective("d", REPLAY, self.distillation, self.perturbs_replay, weight=eta),
        ]

    def detection(self, view: View) -> Terms:
        """L_ed: cross-entropy on the task's rows, in which an event weighs ω."""
        output, batch = view[NEW]
        return {"loss/ed": Term(losses.classification(output.logits, batch.labels, self.omega))}

    def transfer(self, view: View) -> Terms:
        """L_kt: KT's new-to-old transfer from the teacher, on the task's rows."""
        output, batch = view[NEW]
        assert batch.teacher is not None
        return {"loss/kt": Term(kt.knowledge_transfer(output.logits, batch.teacher))}

    def replay(self, view: View) -> Terms:
        """L_r: cross-entropy on the exemplars and the generated rows."""
        output, batch = view[REPLAY]
        return {"loss/r": Term(losses.classification(output.logits, batch.labels))}

    def distillation(self, view: View) -> Terms:
        """L_d: the teacher's softened output is the target on those same rows."""
        (output, batch), temperature = view[REPLAY], self.settings.loss.replay_temperature
        assert batch.teacher is not None
        logits = output.logits / temperature if self.settings.loss.soften_student else output.logits
        return {"loss/d": Term(replay_distillation(logits, batch.teacher, temperature))}

    @property
    def perturbs_replay(self) -> bool:
        """Whether SAM also acts on the objectives on replayed rows, as in the ablation sharpseq-g-a."""
        return self.settings.sam.objectives == "all"


def replay_distillation(logits: Tensor, teacher: Tensor, temperature: float) -> Loss:
    """L_d = mean H(σ(s⁻/T), σ(s[:K⁻])). It is least at s = s⁻/T, unless the caller softens s too."""
    return Loss(losses.old_class_entropy(logits, (teacher / temperature).softmax(dim=1)))


def event_weight(events: float, negatives: float, nu: float) -> float:
    """ω = N_NA / (κ·N_events) with κ = ν/(1−ν), which makes ν NA's expected share of the loss."""
    return negatives * (1 - nu) / (nu * events) if events and negatives else 1.0
