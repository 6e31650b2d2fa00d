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
DEVICE_TOLERANCE = 1e-4
DEVICE_ITERATIONS = 10
MIN_FACTOR = 0.25


class Weights(NamedTuple):
    alpha: np.ndarray
    # False if a gradient was left out or the equation has no solution.
    solved: bool


def nash_weights(gram: np.ndarray) -> Weights:
    """α > 0 with αᵢ·(Mα)ᵢ = 1 for the Gram matrix M of k gradients, so that ‖Σ αᵢgᵢ‖² = k.

    A zero gradient gets the weight 0. Where a non-negative mix of the gradients cancels there is no
    solution, and αᵢ = 1/‖gᵢ‖.
    """
    gram = gram.astype(np.float64)
    alpha = np.zeros(len(gram))
    if not np.isfinite(gram).all():
        return Weights(alpha, solved=False)
    present = gram.diagonal() > 0
    norms = np.sqrt(gram.diagonal()[present])
    beta = _solve_for_unit_gradients(gram[np.ix_(present, present)] / np.outer(norms, norms))
    alpha[present] = (1 if beta is None else beta) / norms
    return Weights(alpha, solved=beta is not None and bool(present.all()))


def _solve_for_unit_gradients(cosines: np.ndarray) -> np.ndarray | None:
    """Minimise the self-concordant ½·βᵀCβ − Σ log βᵢ, for which the damped step keeps β positive."""
    beta = np.ones(len(cosines))
    for _ in range(_MAX_ITERATIONS):
        slope = cosines @ beta - 1 / beta
        if (np.abs(beta * slope) < _TOLERANCE).all():
            return beta
        try:
            step = np.linalg.solve(cosines + np.diag(beta**-2), slope)
        except np.linalg.LinAlgError:
            return None
        if (decrement := slope @ step) < 0:  # Rounding has left C indefinite: the gradients cancel.
            return None
        beta = beta - step / (1 + np.sqrt(decrement))
        if (beta <= 0).any():
            return None
    return None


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
