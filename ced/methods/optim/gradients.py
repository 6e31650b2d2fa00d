"""Arithmetic on gradients that are kept as one tensor per parameter, which spares flattening them."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import torch
from torch import Tensor

Gradient = Sequence[Tensor]


def inner_product(first: Gradient, second: Gradient) -> Tensor:
    return torch.stack([a.flatten() @ b.flatten() for a, b in zip(first, second, strict=True)]).sum()


def gram_matrix(gradients: Sequence[Gradient]) -> Tensor:
    """M[i, j] = gᵢ·gⱼ."""
    gram = gradients[0][0].new_empty(len(gradients), len(gradients))
    for i, j in combinations_with_replacement(range(len(gradients)), 2):
        gram[i, j] = gram[j, i] = inner_product(gradients[i], gradients[j])
    return gram


def combine_(parts: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    """Σ wᵢ·partᵢ, written over the first part."""
    total = parts[0] if weights[0] == 1 else parts[0].mul_(weights[0])
    for part, weight in zip(parts[1:], weights[1:], strict=True):
        total.add_(part, alpha=weight)
    return total
