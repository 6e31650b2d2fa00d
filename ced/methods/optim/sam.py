"""Sharpness-aware minimisation (Foret et al., ICLR 2021): take the gradient at the worst point within ρ."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

# One tensor for each parameter, which spares flattening them.
Gradient = Sequence[Tensor]


def inner_product(first: Gradient, second: Gradient) -> Tensor:
    return torch.stack([a.flatten() @ b.flatten() for a, b in zip(first, second, strict=True)]).sum()


@torch.no_grad()
def perturbed(parameters: Mapping[str, Tensor], gradient: Gradient, rho: float | Tensor) -> dict[str, Tensor]:
    """θ + ρ·g/‖g‖ as new leaves. θ itself is never moved, so there is nothing to restore."""
    scale = rho / (inner_product(gradient, gradient).sqrt() + 1e-12)
    return {
        name: torch.addcmul(parameter, part, scale).requires_grad_()
        for (name, parameter), part in zip(parameters.items(), gradient, strict=True)
    }
