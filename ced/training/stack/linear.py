"""Linear layers for a stack. `torch.vmap`'s own rule would copy the inputs and transpose the gradient."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ced.models import cpu_linear


class StackLinear(TorchFunctionMode):
    """A block under `torch.vmap`, in which each linear layer has a weight for each member."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        return (_linear if function is functional.linear else function)(*args, **kwargs or {})


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _Linear.apply(inputs.to(weight.dtype), weight, bias)


class _Linear(torch.autograd.Function):
    """[members, rows, in], [members, out, in] and [members, out] to [members, rows, out]."""

    @staticmethod
    def vmap(
        _: Any, dims: tuple[int | None, ...], inputs: Tensor, weight: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, int]:
        if dims[0] is not None:
            return _Linear.apply(inputs.movedim(dims[0], 0), weight, bias), 0
        # Members that read the same rows are one wide layer.
        wide = cpu_linear.linear(inputs, weight.flatten(0, 1), None if bias is None else bias.flatten())
        return wide.unflatten(1, weight.shape[:2]), 1

    @staticmethod
    def forward(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        outputs = torch.bmm(inputs, weight.mT)
        return outputs if bias is None else outputs.add_(bias[:, None])

    @staticmethod
    def setup_context(context: Any, arguments: tuple[Tensor, ...], output: Tensor) -> None:
        context.save_for_backward(*arguments[:2])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None]:
        (inputs, weight), (for_inputs, _, for_bias) = context.saved_tensors, context.needs_input_grad
        return (
            gradient @ weight if for_inputs else None,
            gradient.mT @ inputs,
            gradient.sum(dim=1) if for_bias else None,
        )
