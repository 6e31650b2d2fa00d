"""Nash-MTL (Navon et al., ICML 2022), solved by Newton's method.

A CPU uses NumPy, which is ten times faster than torch at this size. A CUDA graph needs a solver without
branches: the torch one here, or the same as one Triton kernel in `training/gpu/kernels.py`, which is
thirty times faster on a GPU.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_TOLERANCE = 1e-9
_MAX_ITERATIONS = 100
# Where gradients cancel, β grows without end. Beyond this, only float32's rounding keeps them apart.
_MAX_BETA = 300
DEVICE_TOLERANCE = 1e-4
DEVICE_ITERATIONS = 10
MIN_FACTOR = 0.25


class Weights(NamedTuple):
    alpha: np.ndarray
    # α, scaled so that the update's norm is at most 1.
    clipped: np.ndarray
    # False if a gradient was left out or the equation has no solution.
    solved: np.ndarray


def nash_weights(gram: np.ndarray) -> Weights:
    """α > 0 with αᵢ·(Mα)ᵢ = 1 for the Gram matrix M of k gradients, so that ‖Σ αᵢgᵢ‖² = k.

    A zero gradient gets the weight 0. Where a non-negative mix of the gradients cancels there is no
    solution, and αᵢ = 1/‖gᵢ‖. Any further dimensions come first, and are those of a stack's members.
    """
    gram = np.where(np.isfinite(gram).all(axis=(-2, -1), keepdims=True), gram, 0).astype(np.float64)
    squares = gram.diagonal(axis1=-2, axis2=-1)[..., None]
    scales = np.where(squares > 0, squares, np.inf) ** -0.5
    # A gradient that is left out becomes a unit one at right angles to the others, where it changes nothing.
    identity = np.eye(gram.shape[-1])
    beta, converged = _solve_for_unit_gradients(np.where(identity, 1, gram * scales * scales.mT), identity)
    alpha = np.where(converged, beta, 1) * scales
    clipped = alpha / np.sqrt(np.maximum(1, alpha.mT @ gram @ alpha))
    return Weights(alpha[..., 0], clipped[..., 0], (converged & (squares > 0)).all(axis=(-2, -1)))


def _solve_for_unit_gradients(cosines: np.ndarray, identity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Newton's steps on ½·βᵀCβ − Σ log βᵢ, as on a device, until each solve has ended. β is a column."""
    beta = np.ones((*cosines.shape[:-1], 1))
    twos = 2 * beta
    for _ in range(_MAX_ITERATIONS):
        scaled = cosines * beta * beta.mT
        converged = np.abs(scaled.sum(axis=-1, keepdims=True) - 1).max(axis=-2, keepdims=True) < _TOLERANCE
        has_ended = converged | (beta.max(axis=-2, keepdims=True) > _MAX_BETA)
        if has_ended.all():
            break
        factors = np.linalg.solve(np.where(has_ended, 0, scaled) + identity, twos)
        beta = np.where(has_ended, beta, beta * np.maximum(factors, MIN_FACTOR))
    return beta, converged


def nash_weights_on_device(gram: Tensor) -> tuple[Tensor, Tensor]:
    """`nash_weights` as a fixed list of kernels: with no branch, and a fixed number of Newton steps.

    Gradients that all but cancel need more steps, and are treated as if they did cancel.
    """
    gram, identity = gram.double(), torch.eye(len(gram), dtype=torch.float64, device=gram.device)
    present = (gram.diagonal() > 0) & gram.isfinite().all()
    scales = torch.where(present, gram.diagonal().rsqrt(), 0)
    # A gradient that is left out becomes a unit one at right angles to the others, where it changes nothing.
    cosines = torch.where(identity.bool(), 1, gram.nan_to_num(0, 0, 0) * scales.outer(scales))
    beta, twos = torch.ones_like(scales), torch.full_like(scales, 2)
    for _ in range(DEVICE_ITERATIONS):
        # A full step multiplies β by 2·(βCβ + I)⁻¹·1. With a floor, it needs far fewer than damped steps.
        factors = _solve(torch.addcmul(identity, cosines, beta.outer(beta)), twos, identity)
        beta = beta * factors.clamp(min=MIN_FACTOR)
    converged = ((beta * (cosines @ beta) - 1).abs() < DEVICE_TOLERANCE).all()
    return torch.where(converged, beta, 1) * scales, converged & present.all()


def clipped_nash_weights(gram: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """In float32: α; α scaled so that the update's norm is at most 1; and 1 if it fell back, or else 0."""
    alpha, solved = nash_weights_on_device(gram)
    clipped = alpha * (alpha @ gram.double() @ alpha).clamp(min=1).rsqrt()
    return alpha.float(), clipped.float(), (~solved).float()


def _solve(matrix: Tensor, vector: Tensor, identity: Tensor) -> Tensor:
    """Gauss-Jordan, as `torch.linalg.solve` waits for the host. A positive definite matrix needs no swaps."""
    system = torch.cat([matrix, vector[:, None]], dim=1)
    for pivot, unit in enumerate(identity):
        system = torch.addr(system, system[:, pivot] - unit, system[pivot] / system[pivot, pivot], alpha=-1)
    return system[:, -1]
