"""A linear layer for a stack. `torch.vmap`'s own rule would copy the inputs and transpose the gradient."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class StackLinear(nn.Module):
    """To be called under `torch.vmap`, with a weight and a bias for each member."""

    def __init__(self, layer: nn.Linear):
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return _Linear.apply(inputs.to(self.weight.dtype), self.weight, self.bias)


class _Linear(torch.autograd.Function):
    """[members, rows, in], [members, out, in] and [members, out] to [members, rows, out]."""

    @staticmethod
    def vmap(
        _: Any, dims: tuple[int | None, ...], inputs: Tensor, weight: Tensor, bias: Tensor
    ) -> tuple[Tensor, int]:
        if dims[0] is not None:
            return _Linear.apply(inputs.movedim(dims[0], 0), weight, bias), 0
        # Members that read the same rows are one wide layer.
        return functional.linear(inputs, weight.flatten(0, 1), bias.flatten()).unflatten(1, bias.shape), 1

    @staticmethod
    def forward(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return torch.bmm(inputs, weight.mT).add_(bias[:, None])

    @staticmethod
    def setup_context(context: Any, arguments: tuple[Tensor, ...], output: Tensor) -> None:
        context.save_for_backward(*arguments[:2])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        inputs, weight = context.saved_tensors
        return (
            gradient @ weight if context.needs_input_grad[0] else None,
            gradient.mT @ inputs,
            gradient.sum(dim=1),
        )
