"""No distillation: the labels alone teach. Each other kind overrides a part of this."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from ced.config.needs import LATER_TASKS, Need
from ced.methods import losses
from ced.methods.component import Component
from ced.methods.contract import NEW, REPLAY, Objective, Term, Terms, View

_HAS_ROWS = Need(lambda s: s.memory.size > 0 or not s.backbone.steps_by_sentence, "memory.size is 0")


@dataclass(frozen=True)
class Problem:
    """What the objectives need to know of a task."""

    # K⁻ and K, which count NA.
    old_classes: int
    classes: int
    # ω, the weight of an event's row.
    event_weight: float = 1.0
    # Whether SAM also looks for a flat minimum of the objectives on replayed rows.
    perturbs_replay: bool = False
    # Whether some replayed rows have the label NA. These are from before the new types, and may be of one.
    replays_na: bool = False


class Distillation(Component):
    acts_if: ClassVar[tuple[Need, ...]] = (LATER_TASKS, _HAS_ROWS)
    # The batches that must carry the teacher's logits, and those that must carry its hidden vectors too.
    logits_for: ClassVar[tuple[str, ...]] = ()
    hidden_for: ClassVar[tuple[str, ...]] = ()
    # Whether it adds objectives to `ed` and `r`.
    adds_objectives: ClassVar[bool] = False
    # Whether the teacher's logits take the place of the label NA.
    relabels_na: ClassVar[bool] = False

    def objectives(self, problem: Problem) -> list[Objective]:
        """Those of a task after the first. The caller drops any whose batch the task does not have."""
        return [self.detection(problem), self.recall(problem)]

    def detection(self, problem: Problem, weight: float = 1.0) -> Objective:
        def terms(view: View) -> Terms:
            output, batch = view[NEW]
            return {"loss/ed": Term(losses.classification(output.logits, batch.labels, problem.event_weight))}

        return Objective("ed", NEW, terms, sharpness_aware=True, weight=weight)

    def recall(self, problem: Problem, weight: float = 1.0, scale: float = 1.0) -> Objective:
        """`weight` gives way to a combiner's, and `scale` is a part of the loss itself."""

        def terms(view: View) -> Terms:
            output, batch = view[REPLAY]
            return {"loss/r": Term(losses.classification(output.logits, batch.labels), scale)}

        return Objective("r", REPLAY, terms, problem.perturbs_replay, weight)
