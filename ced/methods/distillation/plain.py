"""Distilling the old classes' logits, on the task's rows and on replayed ones (Li and Hoiem, ECCV 2016)."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import Field

from ced.config.fields import Number
from ced.config.needs import LATER_TASKS, OLD_ROWS, SPAN_STEPS, ActsIf, Need
from ced.methods import losses
from ced.methods.contract import NEW, REPLAY, Objective, Term, Terms, View
from ced.methods.distillation.base import Distillation, Problem

if TYPE_CHECKING:
    from torch import Tensor


class Plain(Distillation):
    needs: ClassVar[tuple[Need, ...]] = (SPAN_STEPS,)
    logits_for: ClassVar[tuple[str, ...]] = (NEW, REPLAY)
    adds_objectives = True

    class Options(Distillation.Options):
        replay_temperature: Annotated[Number, ActsIf(LATER_TASKS, OLD_ROWS)] = Field(
            2,
            gt=0,
            description="the teacher's temperature on replayed rows: above 0, and 1 in the SharpSeq paper",
        )

    def objectives(self, problem: Problem) -> list[Objective]:
        """On each batch, the teacher weighs η = K⁻/K and the labels 1 − η."""
        eta = problem.old_classes / problem.classes
        return [
            self.detection(problem, 1 - eta),
            Objective("kt", NEW, self.new_terms, sharpness_aware=True, weight=eta),
            self.recall(problem, 1 - eta),
            self.replay_distillation(problem, eta),
        ]

    def replay_distillation(self, problem: Problem, weight: float = 1.0, scale: float = 1.0) -> Objective:
        return Objective(
            "d", REPLAY, partial(self.replay_terms, scale=scale), problem.perturbs_replay, weight
        )

    def new_loss(self, logits: Tensor, teacher: Tensor) -> losses.Loss:
        return losses.distillation(logits, teacher)

    def new_terms(self, view: View) -> Terms:
        output, batch = view[NEW]
        assert batch.teacher is not None
        return {"loss/kt": Term(self.new_loss(output.logits, batch.teacher))}

    def replay_terms(self, view: View, scale: float) -> Terms:
        output, batch = view[REPLAY]
        assert batch.teacher is not None
        loss = losses.replay_distillation(output.logits, batch.teacher, self.options.replay_temperature)
        return {"loss/d": Term(loss, scale)}
