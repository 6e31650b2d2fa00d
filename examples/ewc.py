"""Elastic weight consolidation (Kirkpatrick et al., PNAS 2017), as an objective of its own.

ced train method=examples/ewc.py options.weight=0.01
"""

import torch
from torch import Tensor

import ced


class Ewc(ced.Method):
    options = {"weight": 0.001, "mentions": 20}

    @ced.objective()
    def ewc(self, rows: ced.Rows) -> Tensor:
        """Σ F·(θ − θ⁻)², where the Fisher information F says how much the old types need each weight."""
        penalty = rows.logits.new_zeros(())
        for name, weight in rows.parameters.items():
            if (anchor := self.state.get(f"anchor/{name}")) is not None:
                drift = weight[: len(anchor)] - anchor  # The classifier has gained rows since.
                penalty = penalty + (self.state[f"fisher/{name}"] * drift.square()).sum()
        return self.options["weight"] * penalty

    def end_task(self, task: ced.Task) -> None:
        fisher = {name: torch.zeros_like(weight) for name, weight in task.parameters.items()}
        for event_type in task.new_types:
            rows = task.forward(task.mentions(event_type))
            losses = torch.nn.functional.cross_entropy(rows.logits, rows.labels, reduction="none")
            losses, weights = losses[: self.options["mentions"]], list(rows.parameters.values())
            for loss in losses:
                gradients = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
                for name, gradient in zip(rows.parameters, gradients, strict=True):
                    fisher[name] += gradient.square() / len(losses)
        for name, weight in task.parameters.items():
            if (earlier := self.state.get(f"fisher/{name}")) is not None:
                fisher[name][: len(earlier)] += earlier
            self.state[f"fisher/{name}"], self.state[f"anchor/{name}"] = fisher[name], weight
