"""The first weights of a new type."""

import math

import torch
from torch import Tensor

from ced.data.corpus import NA
from ced.models.detector import Output

EXAMPLES_PER_TYPE = 20


def uniform_rows(count: int, width: int, rng: torch.Generator) -> Tensor:
    return (2 * torch.rand(count, width, generator=rng) - 1) / math.sqrt(width)


def transferred_row(old_rows: Tensor, examples: Output | None, mentions: int, rng: torch.Generator) -> Tensor:
    """KT's old-to-new initialisation: gate·mean(v) + (1 − gate)·noise, at the old rows' mean norm.

    `examples` is the old model's output for herded mentions of the new type. The gate,
    0.25·exp(−0.05·mentions), lets only a rare type borrow much.
    """
    width = old_rows.shape[1]
    radius = old_rows.norm(dim=1).mean()
    noise = torch.randn(width, generator=rng).to(old_rows) * radius / math.sqrt(width)
    if examples is None:
        return noise
    gate = 0.25 * math.exp(-0.05 * mentions)
    return gate * borrowed_directions(old_rows, examples).mean(dim=0) + (1 - gate) * noise


def borrowed_directions(old_rows: Tensor, examples: Output) -> Tensor:
    """v = ½p̃₀·r·h/‖h‖ + (1 − ½p̃₀)·Σⱼ p̃ⱼ/(1 − p̃₀)·wⱼ for each example, with r the old rows' mean norm."""
    likely = _likely_classes(examples.logits.softmax(dim=1))
    na, types = likely[:, :1], likely[:, 1:]
    own = old_rows.norm(dim=1).mean() * torch.nn.functional.normalize(examples.hidden, dim=1)
    # The sum is 1 − p̃₀, without the cancellation that float32 suffers when p̃₀ is near 1.
    borrowed = types / types.sum(dim=1, keepdim=True).clamp(min=1e-8) @ old_rows
    return na / 2 * own + (1 - na / 2) * borrowed


def _likely_classes(probabilities: Tensor) -> Tensor:
    """p̃: the fewest most probable classes, two at least, that hold 0.9 of the mass; and NA."""
    ranked, classes = probabilities.sort(dim=1, descending=True)
    needed = ranked.cumsum(dim=1) - ranked < 0.9
    needed[:, :2] = True
    kept = torch.zeros_like(needed).scatter(1, classes, needed)
    kept[:, NA] = True
    return torch.nn.functional.normalize(probabilities * kept, p=1, dim=1)
