"""Background-aware targets: the teacher takes the labels' place on NA rows and on replayed ones."""

from ced.config.needs import LATER_TASKS
from ced.methods import losses
from ced.methods.contract import NEW, REPLAY, Objective, Term, Terms, View
from ced.methods.distillation.base import Distillation, Problem


class Background(Distillation):
    summary = "retain's"
    acts_if = (LATER_TASKS,)
    logits_for = (NEW, REPLAY)
    relabels_na = True

    def objectives(self, problem: Problem) -> list[Objective]:
        def detection(view: View) -> Terms:
            output, batch = view[NEW]
            assert batch.teacher is not None
            omega = problem.event_weight
            loss = losses.background_classification(output.logits, batch.labels, batch.teacher, omega)
            return {"loss/ed": Term(loss)}

        def recall(view: View) -> Terms:
            output, batch = view[REPLAY]
            assert batch.teacher is not None
            logits = output.logits
            if problem.replays_na:
                logits = losses.new_types_as_na(logits, batch.labels, problem.old_classes)
            return {"loss/r": Term(losses.imitation(logits, batch.teacher))}

        return [
            Objective("ed", NEW, detection, True),
            Objective("r", REPLAY, recall, problem.perturbs_replay),
        ]
