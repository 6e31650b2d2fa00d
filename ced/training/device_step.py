"""The step for a GPU. It reads no tensor's value, so the host never waits for it."""

import torch
from torch import Tensor

from ced.optim.gradients import Gradient
from ced.optim.nash import nash_weights_on_device
from ced.training.step import Step, StepRecord


class DeviceStep(Step):
    """Nash-MTL on one matrix of gradients, which takes a few large kernels in place of a hundred small."""

    def _set_gradients(self, gradients: dict[str, Gradient], record: StepRecord) -> None:
        if not self._combines:
            super()._set_gradients(gradients, record)
            return
        trunk, rest = (self._matrix(gradients, in_trunk) for in_trunk in (True, False))
        gram = trunk @ trunk.T
        alpha, solved = nash_weights_on_device(gram)
        clipped = alpha * (alpha @ gram.double() @ alpha).clamp(min=1).rsqrt()
        record.weights, record.fell_back = dict(zip(gradients, alpha, strict=True)), ~solved
        for in_trunk, direction in ((True, clipped.float() @ trunk), (False, alpha.float() @ rest)):
            parameters = self._among(list(self._theta.values()), in_trunk)
            for parameter, part in zip(
                parameters, direction.split([p.numel() for p in parameters]), strict=True
            ):
                parameter.grad = part.view_as(parameter)

    def _matrix(self, gradients: dict[str, Gradient], in_trunk: bool) -> Tensor:
        parts = [
            part.flatten() for gradient in gradients.values() for part in self._among(gradient, in_trunk)
        ]
        return torch.cat(parts).view(len(gradients), -1)
