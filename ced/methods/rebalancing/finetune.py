"""EEIL (Castro et al., ECCV 2018): each task but the first ends with training on a balanced set."""

from ced.config.needs import OLD_EXEMPLARS
from ced.methods import losses
from ced.methods.contract import NEW, Objective, Stage, Term, Terms, View
from ced.methods.rebalancing.base import Rebalancer

_EPOCHS = 5


class BalancedFinetuning(Rebalancer):
    summary = "EEIL's"
    needs = (OLD_EXEMPLARS,)

    def further_stage(self) -> Stage | None:
        """The set is the memory, and four times as many true negatives."""
        context, exemplars = self.context, self.context.exemplars
        if not (context.old_types and exemplars):
            return None
        negatives = self.some_negatives(context.task.true_negatives, self.memory_size * len(exemplars))
        objective = Objective("ed", NEW, _classification, sharpness_aware=True)
        return context.stage_on(self.with_negatives(exemplars, negatives), [objective], _EPOCHS)


def _classification(view: View) -> Terms:
    output, batch = view[NEW]
    return {"loss/balanced": Term(losses.classification(output.logits, batch.labels))}
