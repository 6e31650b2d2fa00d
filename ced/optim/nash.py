"""Nash-MTL (Navon et al., ICML 2022), solved by Newton's method."""

from typing import NamedTuple

import numpy as np

_TOLERANCE = 1e-9
_MOST_ITERATIONS = 100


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
    for _ in range(_MOST_ITERATIONS):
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
