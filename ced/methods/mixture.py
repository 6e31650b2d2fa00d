"""SharpSeq's generator: a diagonal Gaussian mixture over one type's span vectors."""

import warnings
from typing import NamedTuple

import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from torch import Tensor

_MENTIONS_THAT_DOUBLE_COMPONENTS = 600


class Mixture(NamedTuple):
    weights: Tensor  # [components]
    means: Tensor  # [components, inputs]
    variances: Tensor  # [components, inputs]

    def sample(self, count: int, stream: torch.Generator) -> Tensor:
        components = torch.multinomial(self.weights, count, replacement=True, generator=stream)
        noise = torch.randn(count, self.means.shape[1], generator=stream)
        return self.means[components] + noise * self.variances.sqrt()[components]


def fit_mixture(vectors: Tensor, components: int) -> Mixture:
    if len(vectors) >= _MENTIONS_THAT_DOUBLE_COMPONENTS:
        components *= 2
    # Variances are found as E[x²] − E[x]², which can go negative far from the origin.
    rows = vectors.cpu().double().numpy()
    centre = rows.mean(axis=0)
    model = GaussianMixture(min(components, len(rows)), covariance_type="diag", random_state=0)
    with warnings.catch_warnings():
        # Repeated mentions leave components empty, and these get no weight.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(rows - centre)
    parts = (model.weights_, model.means_ + centre, model.covariances_)
    return Mixture(*(torch.tensor(part, dtype=torch.float32) for part in parts))
