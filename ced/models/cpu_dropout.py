"""An encoder's dropout on a CPU, in its layers and in its attention.

Torch's fused attention takes no dropout on a CPU. Its fallback computes in float32 and draws each number of
the mask by itself, so it takes as long as all the encoder's linear layers in bfloat16.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# One random number of 64 bits decides four values, so a rate is rounded to a multiple of 1/65536.
_LEVELS = 2**16


class CpuDropout(TorchFunctionMode):
    """Within this, torch's `dropout` and `scaled_dot_product_attention` take the faster forms below."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        return _FASTER.get(function, function)(*args, **kwargs or {})


def dropout(inputs: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    if not (training and 0 < p < 1) or inplace:
        return functional.dropout(inputs, p, training, inplace)
    # The seed comes from torch, so that a pass that is recomputed gets the same mask again.
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-inputs.numel() // 4))
    is_kept = bits.view(np.uint16)[: inputs.numel()] >= int(p * _LEVELS)
    mask = torch.from_numpy(is_kept.view(np.uint8)).view(inputs.shape)
    return inputs * mask.to(inputs.dtype).mul_(1 / (1 - p))


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if not dropout_p or is_causal or enable_gqa:
        return functional.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.contiguous().mT
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:  # Not -inf, as a row of padding may see nothing at all.
            attn_mask = torch.where(attn_mask, 0, torch.finfo(scores.dtype).min).to(scores.dtype)
        scores += attn_mask
    return dropout(scores.softmax(dim=-1), dropout_p) @ value


_FASTER: dict[Callable[..., Any], Callable[..., Tensor]] = {
    functional.dropout: dropout,
    functional.scaled_dot_product_attention: attention,
}
