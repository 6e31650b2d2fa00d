"""SharpSeq's generator: a diagonal Gaussian mixture over one type's span vectors."""

import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from torch import Tensor

_MENTIONS_THAT_DOUBLE_COMPONENTS = 600
MIN_MENTIONS = 3


class Mixture(NamedTuple):
    weights: Tensor  # [components]
    means: Tensor  # [components, inputs]
    variances: Tensor  # [components, inputs]

    def sample(self, count: int, rng: torch.Generator) -> Tensor:
        components = torch.multinomial(self.weights, count, replacement=True, generator=rng)
        noise = torch.randn(count, self.means.shape[1], generator=rng)
        return self.means[components] + noise * self.variances.sqrt()[components]


def fit_mixture(vectors: Tensor, components: int, summarises: bool = False) -> Mixture:
    """With `summarises`, no component stands for under three mentions, as it would be their copy."""
    if len(vectors) >= _MENTIONS_THAT_DOUBLE_COMPONENTS:
        components *= 2
    # Variances are found as E[x²] − E[x]², which can go negative far from the origin.
    rows = vectors.cpu().double().numpy()
    centre = rows.mean(axis=0)
    model = GaussianMixture(min(components, len(rows)), covariance_type="diag", random_state=0)
    with warnings.catch_warnings():
        # Repeated mentions leave components empty, and these get no weight.
        warnings.simplefilter("ignore", ConvergenceWarning)
        sizes = np.bincount(model.fit_predict(rows - centre), minlength=model.n_components)
        while summarises and len(sizes) > 1 and sizes.min() < MIN_MENTIONS:
            model = _without_component(model, int(sizes.argmin()))
            sizes = np.bincount(model.fit_predict(rows - centre), minlength=model.n_components)
    parts = (model.weights_, model.means_ + centre, model.covariances_)
    return Mixture(*(torch.tensor(part, dtype=torch.float32) for part in parts))


def pooled_variance(mixtures: Iterable[Mixture]) -> Tensor | None:
    """The mean over types of the variance within a component, for a type too rare to have its own."""
    variances = [mixture.weights @ mixture.variances for mixture in mixtures]
    return torch.stack(variances).mean(dim=0) if variances else None


def _without_component(model: GaussianMixture, dropped: int) -> GaussianMixture:
    """A model that starts from the other components."""
    parts = (model.weights_, model.means_, model.precisions_)
    weights, means, precisions = (np.delete(part, dropped, axis=0) for part in parts)
    starts = {"weights_init": weights / weights.sum(), "means_init": means, "precisions_init": precisions}
    return GaussianMixture(len(weights), covariance_type="diag", random_state=0, **starts)
