"""From a type's softmax probability p to the chance that it is right: σ(slope·logit(p) + intercept)."""

from typing import NamedTuple

import numpy as np

EPSILON = 1e-7


class Confidence(NamedTuple):
    # [classes, 2]: each one's slope and intercept.
    lines: np.ndarray

    def __call__(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        p, lines = probabilities.astype(np.float64).clip(EPSILON, 1 - EPSILON), self.lines[labels]
        return 0.5 + 0.5 * np.tanh((lines[..., 0] * np.log(p / (1 - p)) + lines[..., 1]) / 2)
