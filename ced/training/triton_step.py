"""`DeviceStep` with Triton's kernels for Nash-MTL and AdamW. Importing this needs Triton."""

import torch
from torch import Tensor

from ced.methods.optim import kernels
from ced.training.device_step import DeviceStep


class TritonStep(DeviceStep):
    """AdamW's state must exist already, and its rate must be a tensor."""

    def _nash_weights(self, gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return kernels.nash_weights(kernels.gram_matrix(gradients))

    def _weighted_sum(self, weights: Tensor, gradients: Tensor) -> Tensor:
        return kernels.weighted_sum(weights, gradients)

    @torch.no_grad()
    def _update(self) -> None:
        (group,) = self._optimizer.param_groups
        settings = (group["lr"], group["betas"], group["eps"], group["weight_decay"])
        states = [self._optimizer.state[parameter] for parameter in group["params"]]
        torch._foreach_add_([state["step"] for state in states], 1)
        for parameter, state in zip(group["params"], states, strict=True):
            moments = (state["exp_avg"], state["exp_avg_sq"], state["step"])
            kernels.adamw_(parameter, parameter.grad.contiguous(), *moments, *settings)
