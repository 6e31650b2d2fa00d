"""EMP's distillation (Liu et al., COLING 2022): logits and hidden vectors, on replayed exemplars alone."""

from dataclasses import replace

from ced.config.needs import PROMPTS
from ced.methods.contract import REPLAY, Objective
from ced.methods.distillation.base import Problem
from ced.methods.distillation.features import Features


class Exemplars(Features):
    summary = "EMP's"
    needs = (replace(PROMPTS, fix="Without prompts, its counterpart is loss.distillation=features."),)
    logits_for = hidden_for = (REPLAY,)

    def objectives(self, problem: Problem) -> list[Objective]:
        """L_ex = (10·(K−K⁻)·L_mem + K⁻·L_dist) / (10·(K−K⁻) + K⁻)."""
        old = problem.old_classes / (problem.old_classes + 10 * (problem.classes - problem.old_classes))
        return [
            self.detection(problem),
            self.recall(problem, scale=1 - old),
            self.replay_distillation(problem, scale=old),
        ]
