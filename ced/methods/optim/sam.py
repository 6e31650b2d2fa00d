"""Sharpness-aware minimisation (Foret et al., ICLR 2021)."""

from collections.abc import Mapping

import torch
from torch import Tensor

from ced.methods.optim.gradients import Gradient, inner_product


@torch.no_grad()
def perturbed(parameters: Mapping[str, Tensor], gradient: Gradient, rho: float) -> dict[str, Tensor]:
    """θ + ρ·g/‖g‖ as new leaves. θ itself is never moved, so there is nothing to restore or to lose."""
    scale = rho / (inner_product(gradient, gradient).sqrt() + 1e-12)
    return {
        name: torch.addcmul(parameter, part, scale).requires_grad_()
        for (name, parameter), part in zip(parameters.items(), gradient, strict=True)
    }
