"""A model's background as its kernel and its present logits see it."""

from functools import cached_property

import torch
from torch import Tensor

from ced.methods.background import Background
from ced.methods.learner import Learner
from ced.model.kernel import Kernel
from ced.model.source import ROWS_PER_PASS, infer
from ced.settings.schema import Encoder


class Surroundings:
    """All that it returns is on the CPU. Making it gives the detector a kernel, if that has none."""

    def __init__(self, learner: Learner, encoder: Encoder):
        self.learner, self.background = learner, Background(learner)
        self._device = learner.detector.classifier.device
        if learner.detector.kernel is None:
            parts = len(encoder.layers), 2 * (encoder.neighbours is True)
            learner.detector.kernel = Kernel.fitted_to(self.background.vectors(), *parts).to(self._device)

    @property
    def kernel(self) -> Kernel:
        assert self.learner.detector.kernel is not None
        return self.learner.detector.kernel

    @cached_property
    def points(self) -> Tensor:
        passes = torch.arange(len(self.background)).split(ROWS_PER_PASS)
        return torch.cat([self.place(self.background.vectors(rows)) for rows in passes])

    def place(self, vectors: Tensor) -> Tensor:
        return self.kernel.place(vectors.to(self._device)).cpu()

    def logits(self, vectors: Tensor) -> Tensor:
        passes = (part.to(self._device) for part in vectors.split(ROWS_PER_PASS))
        return infer(self.learner.detector, passes, len(vectors), lambda output: output.logits).cpu()


def nearest(points: Tensor, direction: Tensor, count: int) -> Tensor:
    """The numbers of the points that lie furthest in this direction, in that order."""
    return (points @ direction).topk(min(count, len(points))).indices
