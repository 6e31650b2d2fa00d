"""Fitting a learner's scores to the chance that they are right."""

import numpy as np
import torch
from torch import Tensor

from ced.data.tasks import Examples
from ced.methods.learner import Learner
from ced.models.decoding import EPSILON, Confidence
from ced.models.detector import Output
from ced.models.source import Source, infer

_STATE = "confidence"
_LEAST_PROBABILITY = 0.05
_LEAST_ROWS = 30
_PULL_TO_IDENTITY = 3.0
_LEAST_SLOPE = 0.05
# The log-odds of a class that came in an update are too steep, and a little low.
_UPDATED_SLOPE, _UPDATED_LIFT = 0.7, 0.35


def calibrate(learner: Learner, source: Source, dev: Examples) -> None:
    """Platt scaling, as one line for all the trained types. With too little dev data, nothing changes.

    It moves the scores, and so changes a decision only where the user gives a threshold.
    """

    def likeliest(output: Output) -> Tensor:
        return torch.stack(learner.detector.final_logits(output).softmax(dim=1)[:, 1:].max(dim=1), dim=1)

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
        change = torch.from_numpy(
            _fit_line(logits.double().numpy(), (labels == gold)[counts].numpy())
        ).float()
        line = torch.stack([(1 + change[0]).clamp(min=_LEAST_SLOPE), change[1]])
        learner.state[_STATE] = state | {"line": line}


def _fit_line(logits: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """Fit a logistic regression. Returns the slope less 1 and the intercept, which are both pulled to 0."""
    from scipy.optimize import root  # It takes a fifth of a second, and predicting fits nothing.
    from scipy.special import expit

    features = np.stack([logits, np.ones_like(logits)], axis=1)

    def gradient(change: np.ndarray) -> np.ndarray:
        return (expit(logits + features @ change) - is_right) @ features + _PULL_TO_IDENTITY * change

    return root(gradient, np.zeros(2), tol=1e-12).x


def copy_calibration(calibrated: Learner, learner: Learner) -> None:
    """For a learner that has trained on the dev split."""
    if (line := calibrated.state.get(_STATE, {}).get("line")) is not None:
        learner.state.setdefault(_STATE, {})["line"] = line


def set_shift(learner: Learner, label: int, shift: float) -> None:
    """For a class that came in an update, whose logit is its fitted log-odds plus this shift."""
    learner.state.setdefault(_STATE, {})[f"shift/{label}"] = torch.tensor(shift)


def confidence_of(learner: Learner) -> Confidence:
    state = learner.state.get(_STATE, {})
    lines = state.get("line", torch.tensor([1.0, 0.0])).repeat(1 + len(learner.types), 1).cpu().numpy()
    for label in range(len(lines)):
        if (shift := state.get(f"shift/{label}")) is not None:
            lines[label] = _UPDATED_SLOPE, _UPDATED_SLOPE * (_UPDATED_LIFT - float(shift))
    return Confidence(lines)
