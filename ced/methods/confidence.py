"""From a type's softmax probability p to the chance that it is right: σ(slope·logit(p) + intercept)."""

import numpy as np
import torch
from torch import Tensor

from ced.data.tasks import Examples
from ced.methods.learner import Learner
from ced.model.detector import Output
from ced.model.source import Source, infer
from ced.optim.logistic import fit_logistic

_STATE = "confidence"
_LEAST_PROBABILITY = 0.05
_LEAST_ROWS = 30
_PULL_TO_IDENTITY = 3.0
_LEAST_SLOPE = 0.05
_EPSILON = 1e-7
# Rehearsal on a model's own labels gives log-odds that are too steep and a little low for a real type.
_REHEARSED_SLOPE, _REHEARSED_LIFT = 0.7, 0.35


def calibrate(learner: Learner, source: Source, dev: Examples) -> None:
    """Platt scaling, as one line for all the trained types. With too little dev data, nothing changes."""

    def likeliest(output: Output) -> Tensor:
        return torch.stack(output.logits.softmax(dim=1)[:, 1:].max(dim=1), dim=1)

    if len(dev) < _LEAST_ROWS:
        return
    chances, columns = infer(learner.detector, source.passes(dev.rows), len(dev), likeliest).cpu().T
    labels, gold = 1 + columns.long(), torch.from_numpy(dev.labels)
    # A type that dev never labels may just be left unlabelled there.
    state = learner.state.get(_STATE, {})
    judged = [label for label in np.unique(dev.labels).tolist() if f"shift/{label}" not in state]
    counts = (chances >= _LEAST_PROBABILITY) & torch.isin(labels, torch.tensor(judged))
    if counts.sum() >= _LEAST_ROWS:
        logits = chances[counts].logit(_EPSILON)
        features = torch.stack([logits, torch.ones_like(logits)], dim=1)
        change = fit_logistic(features, (labels == gold)[counts], logits, torch.full([2], _PULL_TO_IDENTITY))
        line = torch.stack([(1 + change[0]).clamp(min=_LEAST_SLOPE), change[1]])
        learner.state[_STATE] = state | {"line": line}


def set_shift(learner: Learner, label: int, shift: float | None) -> None:
    """For a class whose logit is its rehearsed log-odds plus this shift. None marks it as trained again."""
    state = learner.state.setdefault(_STATE, {})
    state.pop(f"shift/{label}", None)
    if shift is not None:
        state[f"shift/{label}"] = torch.tensor(shift)


class Confidence:
    def __init__(self, learner: Learner):
        state = learner.state.get(_STATE, {})
        self._lines = state.get("line", torch.tensor([1.0, 0.0])).repeat(1 + len(learner.types), 1)
        for label in range(len(self._lines)):
            if (shift := state.get(f"shift/{label}")) is not None:
                self._lines[label] = _REHEARSED_SLOPE * torch.tensor([1, _REHEARSED_LIFT - float(shift)])
        self._lines = self._lines.to(learner.detector.classifier.device)

    def __call__(self, probabilities: Tensor, labels: Tensor) -> Tensor:
        slopes, intercepts = self._lines[labels].unbind(dim=-1)
        return (slopes * probabilities.logit(_EPSILON) + intercepts).sigmoid()
