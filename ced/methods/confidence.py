"""Fitting a learner's scores to the chance that they are right."""

import numpy as np
import torch
from torch import Tensor

from ced.data.tasks import Examples
from ced.methods.learner import Learner
from ced.model.confidence import EPSILON, Confidence
from ced.model.detector import Output
from ced.model.source import Source, infer
from ced.optim.logistic import fit_logistic

_STATE = "confidence"
_LEAST_PROBABILITY = 0.05
_LEAST_ROWS = 30
_PULL_TO_IDENTITY = 3.0
_LEAST_SLOPE = 0.05
# Rehearsal on a model's own labels gives log-odds that are too steep and a little low for a real type.
_REHEARSED_SLOPE, _REHEARSED_LIFT = 0.7, 0.35


def calibrate(learner: Learner, source: Source, dev: Examples) -> None:
    """Platt scaling, as one line for all the trained types. With too little dev data, nothing changes.

    It moves the scores, and so changes a decision only where the user gives a threshold.
    """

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
        logits = chances[counts].logit(EPSILON)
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


def confidence_of(learner: Learner) -> Confidence:
    state = learner.state.get(_STATE, {})
    lines = state.get("line", torch.tensor([1.0, 0.0])).repeat(1 + len(learner.types), 1).cpu().numpy()
    for label in range(len(lines)):
        if (shift := state.get(f"shift/{label}")) is not None:
            lines[label] = _REHEARSED_SLOPE, _REHEARSED_SLOPE * (_REHEARSED_LIFT - float(shift))
    return Confidence(lines)
