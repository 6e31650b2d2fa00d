"""A linear layer on many rows on a CPU, with less work than torch's own does."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_MIN_NUMBERS_FOR_ONEDNN = 2**17
# With fewer rows or columns, adding up the weight's halves takes as long as it saves.
_MIN_ROWS_TO_FOLD, _MIN_COLUMNS_TO_FOLD = 256, 512
# oneDNN compiles a kernel for each shape, so the uneven rows are filled up to a multiple of this.
_ROWS_PER_BLOCK = 32
# Under this name, no enclosing `CpuLinear` takes the call a second time.
_TORCHS_LINEAR = torch.ops.aten.linear.default


class CpuLinear(TorchFunctionMode):
    """Within this, torch's `linear` is the one below."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        return (linear if function is functional.linear else function)(*args, **kwargs or {})


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    uneven = _uneven_rows(inputs)
    return _product(inputs, weight, bias) if uneven is None else _Folded.apply(inputs, weight, bias, uneven)


def may_fold(inputs: Tensor) -> bool:
    """Whether a layer on these inputs gains if most of them have equal halves."""
    if not (inputs.is_cpu and inputs.dim() == 2 and inputs.is_contiguous()) or inputs.requires_grad:
        return False
    rows, columns = inputs.shape
    return rows >= _MIN_ROWS_TO_FOLD and columns >= _MIN_COLUMNS_TO_FOLD and columns % 8 == 0


def _uneven_rows(inputs: Tensor) -> Tensor | None:
    """The rows whose halves differ, and a few more. None where folding the layer would not pay."""
    if not may_fold(inputs):
        return None
    first, last = np.hsplit(inputs.view(torch.int64).numpy(), 2)  # Several numbers are compared at once.
    is_even = (first == last).all(axis=1)
    count = _ROWS_PER_BLOCK * math.ceil(np.count_nonzero(~is_even) / _ROWS_PER_BLOCK)
    return None if 2 * count > len(inputs) else torch.from_numpy(is_even.argsort(kind="stable")[:count])


class _Folded(torch.autograd.Function):
    """Most spans are one piece, so their vectors have equal halves: W·[a, b] = (W₁ + W₂)·a + W₂·(b − a)."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, uneven: Tensor) -> Tensor:
        (first, last), (for_first, for_last) = inputs.chunk(2, dim=1), weight.chunk(2, dim=1)
        gaps = last[uneven] - first[uneven]
        context.save_for_backward(first, gaps, uneven)
        outputs = _product(first, for_first + for_last, bias)
        return outputs.index_add_(0, uneven, _product(gaps, for_last))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor | None, None]:
        first, gaps, uneven = context.saved_tensors
        first, gaps = first.to(gradient.dtype), gaps.to(gradient.dtype)  # Autocast has ended by now.
        for_first = gradient.T @ first
        for_weight = torch.cat([for_first, torch.addmm(for_first, gradient[uneven].T, gaps)], dim=1)
        return None, for_weight, gradient.sum(dim=0) if context.needs_input_grad[2] else None, None


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """torch gives float32 to MKL, which is half as fast as oneDNN on AMD's CPUs."""
    is_float32 = inputs.is_cpu and inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    is_large = inputs.numel() >= _MIN_NUMBERS_FOR_ONEDNN and weight.numel()
    if is_float32 and is_large and not torch.is_grad_enabled() and torch.backends.mkldnn.is_available():
        return _TORCHS_LINEAR(inputs.to_mkldnn(), weight, bias).to_dense()
    return _TORCHS_LINEAR(inputs, weight, bias)
