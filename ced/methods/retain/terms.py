"""Fitting one class's kernel term, by logistic regression on the kept labels.

The class's logit is a prior plus the term. The term is linear in a span's point and in its similarities to a
few anchors. With p for the class's probability, its weights w minimise

    Σ weight·H(target, p)  +  |w|²/2  +  γ·n·log(1 + Σ p).

The last part is only for a class that the head never learnt. There n is its number of mentions, and the sum
is over unlabelled text. It corrects for sentences being picked because they have the class: it pushes down
what is commoner in ordinary text than among the mentions, and spares unlabelled mentions, whose p is near 1.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ced.models.kernel import KernelTerm, from_bytes, sharpened, similarity, to_bytes

_MAX_ANCHORS, _MAX_DIRECTIONS = 32, 128
# Below this, a direction is only rounding error.
_MIN_SINGULAR_VALUE = 1e-3
# The standard deviation of the point's weights, before any label is seen.
_LINEAR_SCALE = 1.5
_PICKED = 0.45  # γ
_JITTER = 0.02


class FitRows(NamedTuple):
    points: Tensor
    # The class's log-odds by its prior.
    offsets: Tensor
    targets: Tensor
    weights: Tensor


class Anchors(NamedTuple):
    """As a term stores them, with the power of their similarities and the scale of their weights."""

    stored: Tensor
    power: int
    scale: float

    @staticmethod
    def wide(points: Tensor) -> "Anchors":
        """They reach a word's other forms and its synonyms."""
        return Anchors(to_bytes(points[:_MAX_ANCHORS]), 1, 2.5)

    @staticmethod
    def narrow(points: Tensor) -> "Anchors":
        """They tell a word's senses apart."""
        return Anchors(to_bytes(points[:_MAX_ANCHORS]), 4, 5.0)

    def at(self, points: Tensor) -> Tensor:
        found = similarity(points, from_bytes(self.stored))
        return found if self.power == 1 else sharpened(found, self.power)

    def whitening(self) -> Tensor:
        """It makes equal penalties on the weights a Gaussian process's prior."""
        gram = self.at(from_bytes(self.stored)) + _JITTER * torch.eye(len(self.stored))
        return self.scale * torch.linalg.inv(torch.linalg.cholesky(gram)).T


def fit_terms(
    label: int,
    anchors: list[Anchors],
    labelled: Tensor,
    parts: list[FitRows],
    unlabelled: FitRows | None = None,
) -> list[KernelTerm]:
    """One for each set of anchors. The first has the linear part.

    That part is a combination of the points `labelled`. Left free, it would be a sum of the rows that are
    hardest to fit, and an export would give away those words although nobody labelled them.

    `unlabelled` is given for a class that the head never learnt. Only such a class gets a bias.
    """
    from scipy.optimize import minimize  # Every run imports this file, and few fit a term.

    parts = [unlabelled, *parts] if unlabelled else parts
    points, offsets, targets, weights = map(torch.cat, zip(*parts, strict=True))
    whitenings = [own.whitening() for own in anchors]
    basis = _main_directions(labelled)
    columns = [
        torch.full([len(points), 1], float(bool(unlabelled))),
        _LINEAR_SCALE * points @ basis,
        *(own.at(points) @ whitening for own, whitening in zip(anchors, whitenings, strict=True)),
    ]
    features = torch.cat(columns, dim=1)
    ordinary, picked = slice(len(unlabelled.points) if unlabelled else 0), _PICKED * float(targets.sum())

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        w = torch.from_numpy(values).float()
        logits = offsets + features @ w
        p = logits.sigmoid()
        found = 1 + p[ordinary].sum()
        loss = weights @ (functional.softplus(logits) - targets * logits) + picked * found.log() + w @ w / 2
        slopes = weights * (p - targets)
        slopes[ordinary] += picked / found * p[ordinary] * (1 - p[ordinary])
        return float(loss), (slopes @ features + w).double().numpy()

    start, limits = np.zeros(features.shape[1]), {"ftol": 1e-6, "maxiter": 100}
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=limits).x
    bias, on_point, *on_anchors = torch.from_numpy(best).float().split([own.shape[1] for own in columns])
    direction = _LINEAR_SCALE * basis @ on_point
    first, *others = (
        KernelTerm(label, own.stored, whitening @ w, 0 * direction, power=own.power)
        for own, whitening, w in zip(anchors, whitenings, on_anchors, strict=True)
    )
    return [first._replace(direction=direction, bias=float(bias)), *others]


def _main_directions(points: Tensor) -> Tensor:
    """Return orthonormal columns that span the points, or most of them if they are many."""
    _, sizes, directions = torch.linalg.svd(points, full_matrices=False)
    return directions[sizes > _MIN_SINGULAR_VALUE][:_MAX_DIRECTIONS].T
