"""A ridge head on random features, after RanPAC (McDonnell et al., NeurIPS 2023). It takes no gradient step.

ced train method=examples/ridge.py options.penalty=0.01
"""

import torch
from torch.nn import functional

import ced


class Ridge(ced.Method):
    # The head's one hidden layer is the random projection R, and its classifier is solved for.
    settings = {"train.epochs": 0, "head.depth": 1, "head.width": 2048, "head.standardise": True}
    options = {"penalty": 1e-3}

    def begin_task(self, task: ced.Task) -> None:
        if not task.old_types:
            weight, bias = task.parameters["trunk.0.weight"], task.parameters["trunk.0.bias"]
            task.set_weights({"trunk.0.weight": torch.randn_like(weight), "trunk.0.bias": 0 * bias})

    def end_task(self, task: ced.Task) -> None:
        """With H = relu(X·R), G = ΣHᵀH and Q = ΣHᵀY, the weights are (G + λI)⁻¹Q.

        Only events' sums are kept: an earlier task's NA rows may be mentions of the new types.
        """
        classifier = task.parameters["classifier"].double()
        types, width = classifier.shape
        kept = self.state.get("gram", classifier.new_zeros(width, width))
        sums = self.state.get("sums", classifier.new_zeros(width, 0))
        gram, sums = kept, functional.pad(sums, (1, types - sums.shape[1]))
        for rows in task.batches(1024):
            hidden = rows.representation.relu().double()
            events = hidden[rows.labels > 0]
            gram, kept = gram + hidden.T @ hidden, kept + events.T @ events
            sums = sums + hidden.T @ functional.one_hot(rows.labels, 1 + types).double()
        self.state["gram"], self.state["sums"] = kept, sums[:, 1:]

        penalty = self.options["penalty"] * gram.diagonal().mean()
        weights = torch.linalg.solve(gram + penalty * torch.eye(width).to(gram), sums)
        # NA's logit is always 0, so each type's weights are taken relative to NA's.
        task.set_weights({"classifier": (weights[:, 1:] - weights[:, :1]).T})
