"""Diagonal Gaussian mixtures for a batch of types at once: EM from a k-means start, on the rows' device.

This finds the mixtures of scikit-learn's `GaussianMixture(covariance_type="diag", random_state=0)`, which
fits one type at a time on the host. Tensors have the types first, then any components, and then rows.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ced.methods.replay.padding import Padded

_MAX_KMEANS_ITERATIONS, _KMEANS_TOLERANCE = 300, 1e-4
_MAX_EM_ITERATIONS, _EM_TOLERANCE = 100, 1e-3
_ADDED_VARIANCE = 1e-6
# Repeated mentions leave components empty. With this, these get no weight, and are not divided by 0.
_ADDED_ROWS = 2e-15
# Distances that differ by a smaller share of the rows' scatter are a tie, which rounding must not decide.
_TIE = 1e-12


class Mixtures(NamedTuple):
    weights: Tensor  # [types, components]
    means: Tensor  # [types, components, inputs]
    variances: Tensor  # [types, components, inputs]


def fit(batch: Padded, components: int, least_rows: int = 0) -> tuple[Mixtures, Tensor]:
    """Returns the mixtures, and which of their components are kept.

    While one is the likeliest for fewer than `least_rows` rows, the smallest is dropped and EM goes on.
    """
    rows = _Rows(batch)
    mixtures = rows.estimate(rows.one_hot(_kmeans(rows, components), components))
    is_kept = torch.ones_like(mixtures.weights, dtype=torch.bool)
    is_open = is_kept[:, 0].clone()
    while is_open.any():
        mixtures = _em(rows, mixtures, is_kept, is_open)
        if not least_rows:
            break
        sizes = rows.one_hot(rows.log_joint(mixtures, is_kept).argmax(dim=1), components).sum(dim=2)
        smallest, which = sizes.masked_fill(~is_kept, math.inf).min(dim=1, keepdim=True)
        is_open = (smallest[:, 0] < least_rows) & (is_kept.sum(dim=1) > 1)
        is_kept &= ~(is_open[:, None] & (torch.arange(components, device=which.device) == which))
    return mixtures._replace(means=mixtures.means + batch.means), is_kept


class _Rows:
    def __init__(self, batch: Padded):
        # Variances are found as E[x²] − E[x]², which could go negative far from the origin.
        self.values, self.squares = batch.centred, batch.centred.square()
        self.is_real, self.counts = batch.is_real[:, None], batch.is_real.sum(dim=1)
        self.square_lengths = self.squares.sum(dim=2)[:, None]
        self.scatter = self.square_lengths.sum(dim=2, keepdim=True)

    def at(self, indices: Tensor) -> Tensor:
        return self.values[torch.arange(len(indices), device=indices.device)[:, None], indices]

    def square_distances(self, points: Tensor) -> Tensor:
        lengths = points.square().sum(dim=2, keepdim=True) + self.square_lengths
        return lengths.baddbmm_(points, self.values.mT, alpha=-2).clamp_(min=0).mul_(self.is_real)

    def first_least(self, distances: Tensor) -> Tensor:
        """The `argmin` along the second dimension."""
        return (distances <= distances.amin(dim=1, keepdim=True) + _TIE * self.scatter).byte().argmax(dim=1)

    def one_hot(self, labels: Tensor, components: int) -> Tensor:
        numbers = torch.arange(components, device=labels.device)[:, None]
        return ((labels[:, None] == numbers) & self.is_real).double()

    def estimate(self, responsibilities: Tensor) -> Mixtures:
        """The M-step."""
        sizes = responsibilities.sum(dim=2, keepdim=True) + _ADDED_ROWS
        means, mean_squares = (responsibilities / sizes @ part for part in (self.values, self.squares))
        variances = mean_squares.addcmul_(means, means, value=-1).clamp_(min=0).add_(_ADDED_VARIANCE)
        return Mixtures(sizes[..., 0] / self.counts[:, None], means, variances)

    def log_joint(self, mixtures: Mixtures, is_kept: Tensor) -> Tensor:
        """log p(component, row), up to a constant."""
        weights, means, variances = mixtures
        precisions = variances.reciprocal()
        scaled = means * precisions
        own = (weights * is_kept).log() - variances.log().addcmul_(means, scaled).sum(dim=2) / 2
        return (
            (scaled @ self.values.mT).baddbmm_(precisions, self.squares.mT, alpha=-0.5).add_(own[..., None])
        )


def _first_centres(rows: _Rows, components: int) -> Tensor:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007). Every type takes the same random numbers."""
    random, last = np.random.RandomState(0), rows.counts[:, None] - 1
    chosen = [(random.random_sample() * rows.counts[:, None].double()).long()]
    nearest = rows.square_distances(rows.at(chosen[0]))
    for draws in last.double().new_tensor(
        random.random_sample((components - 1, 2 + int(math.log(components))))
    ):
        bounds = nearest[:, 0].cumsum(dim=1)
        candidates = torch.searchsorted(bounds, draws * bounds[:, -1:]).minimum(last)
        distances = rows.square_distances(rows.at(candidates)).minimum(nearest)
        best = rows.first_least(distances.sum(dim=2, keepdim=True))
        chosen.append(candidates.gather(1, best))
        nearest = distances.take_along_dim(best[..., None], dim=1)
    return rows.at(torch.cat(chosen, dim=1))


def _kmeans(rows: _Rows, components: int) -> Tensor:
    """Each row's cluster, by Lloyd's iterations."""
    centres = _first_centres(rows, components)
    labels = rows.first_least(rows.square_distances(centres))
    tolerance = _KMEANS_TOLERANCE * rows.scatter.flatten() / rows.counts / centres.shape[2]
    is_open = torch.ones_like(tolerance, dtype=torch.bool)
    for _ in range(_MAX_KMEANS_ITERATIONS):
        members = rows.one_hot(labels, components)
        sizes = members.sum(dim=2, keepdim=True)
        moved = torch.where(sizes > 0, members / sizes @ rows.values, centres)
        found = torch.where(is_open[:, None], rows.first_least(rows.square_distances(moved)), labels)
        is_open = (found != labels).any(dim=1) & ((moved - centres).square().sum(dim=(1, 2)) > tolerance)
        centres, labels = moved, found
        if not is_open.any():
            break
    return labels


def _em(rows: _Rows, mixtures: Mixtures, is_kept: Tensor, is_open: Tensor) -> Mixtures:
    """Improve the open types' mixtures, each until its rows' mean log-likelihood has settled."""
    before = torch.full_like(mixtures.weights[:, 0], -math.inf)
    for _ in range(_MAX_EM_ITERATIONS):
        joint = rows.log_joint(mixtures, is_kept)
        by_row = joint.logsumexp(dim=1, keepdim=True)
        improved = rows.estimate((joint - by_row).exp() * rows.is_real)
        for new, old in zip(improved, mixtures, strict=True):
            torch.where(is_open.view(-1, *[1] * (new.dim() - 1)), new, old, out=new)
        likelihood = (by_row * rows.is_real).sum(dim=(1, 2)) / rows.counts
        mixtures, is_open = improved, is_open & ((likelihood - before).abs() >= _EM_TOLERANCE)
        before = likelihood
        if not is_open.any():
            break
    return mixtures
