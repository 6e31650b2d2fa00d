"""Linear layers for a stack, with which a detector runs all the members at once."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ced.models import cpu_linear


class StackLinear(TorchFunctionMode):
    """A block in which each linear layer has a weight for each member, and gives [members, rows, out]."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        return (_linear if function is functional.linear else function)(*args, **kwargs or {})


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    inputs = inputs.to(weight.dtype)
    if inputs.dim() == 3:
        return _OwnRows.apply(inputs, weight, bias)
    # Members that read the same rows are one wide layer.
    wide = cpu_linear.linear(inputs, weight.flatten(0, 1), None if bias is None else bias.flatten())
    return wide.unflatten(1, weight.shape[:2]).transpose(0, 1)


class _OwnRows(torch.autograd.Function):
    """For rows that differ between the members. torch's `bmm` would give a transposed weight's gradient."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        outputs = torch.bmm(inputs, weight.mT)
        return outputs if bias is None else outputs.add_(bias[:, None])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None]:
        (inputs, weight), (for_inputs, _, for_bias) = context.saved_tensors, context.needs_input_grad
        return (
            gradient @ weight if for_inputs else None,
            gradient.mT @ inputs,
            gradient.sum(dim=1) if for_bias else None,
        )
