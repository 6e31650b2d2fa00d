"""SharpSeq's generator: a diagonal Gaussian mixture over each type's span vectors."""

import hashlib
import warnings
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ced.methods.replay.generators import MIN_MENTIONS, BaseGenerator

if TYPE_CHECKING:
    from sklearn.mixture import GaussianMixture

_MENTIONS_THAT_DOUBLE_COMPONENTS = 600
# MAVEN's types with a dozen numbers of components. At bert-large's width, these take about 250 MB.
_KEPT_FITS = 2048


class Mixture(NamedTuple):
    weights: Tensor  # [components]
    means: Tensor  # [components, inputs]
    variances: Tensor  # [components, inputs]

    def sample(self, count: int, rng: torch.Generator, shares_noise: bool = False) -> Tensor:
        components = torch.multinomial(self.weights, count, replacement=True, generator=rng)
        copies = 2 if shares_noise else 1
        noise = torch.randn(count, 1, self.means.shape[1] // copies, generator=rng)
        means, deviations = (
            part.index_select(0, components).view(count, copies, -1)
            for part in (self.means, self.variances.sqrt())
        )
        return means.addcmul_(noise, deviations).flatten(start_dim=1)


class GaussianMixtures(BaseGenerator):
    stored_as = "mixtures"

    def fit_generator(self, name: str, vectors: Tensor) -> None:
        self.keep(name, fit_mixture(vectors, self.settings.components))

    def generate(self, name: str, count: int, rng: torch.Generator) -> Tensor:
        return self.mixture(name).sample(count, rng, shares_noise=self.settings.noise == "shared")

    def knows(self, name: str) -> bool:
        return f"means/{name}" in self.state

    def mixture(self, name: str) -> Mixture:
        return Mixture(*(self.state[f"{part}/{name}"] for part in Mixture._fields))

    def summarise(self, mentions: Mapping[str, Tensor], counts: Mapping[str, int]) -> None:
        """With no exemplar to stand in for it, a rare type gets its mean and the other types' variance."""
        for name, rows in mentions.items():
            if len(rows) >= MIN_MENTIONS:
                self.keep(name, fit_mixture(rows, self.settings.components, summarises=True))
        variance = pooled_variance(self.mixture(name) for name in counts if counts[name] >= MIN_MENTIONS)
        for name, rows in mentions.items():
            if len(rows) < MIN_MENTIONS:
                mean = rows.cpu().mean(dim=0, keepdim=True)
                variances = torch.zeros_like(mean) if variance is None else variance[None].clone()
                self.keep(name, Mixture(torch.ones(1), mean, variances))

    def keep(self, name: str, mixture: Mixture) -> None:
        self.state |= {f"{part}/{name}": tensor for part, tensor in mixture._asdict().items()}

    def drop(self, name: str) -> None:
        for part in Mixture._fields:
            self.state.pop(f"{part}/{name}", None)


def fit_mixture(vectors: Tensor, components: int, summarises: bool = False) -> Mixture:
    """With `summarises`, drop components of under three mentions, which would store those almost exactly.

    A sweep's trials mostly fit the same rows again, in any order of the tasks, so a process keeps its fits.
    """
    vectors = vectors.cpu().contiguous()
    kept = _kept_fit(hashlib.sha256(vectors.numpy().data).digest(), vectors.shape, components, summarises)
    if not kept:
        kept.extend(_fit(vectors, components, summarises))
    return Mixture(*(part.clone() for part in kept))


@lru_cache(maxsize=_KEPT_FITS)
def _kept_fit(*key: Hashable) -> list[Tensor]:
    """A place for one fit. With the rows themselves as its key, the cache would keep those too."""
    return []


def _fit(vectors: Tensor, components: int, summarises: bool) -> Mixture:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    if len(vectors) >= _MENTIONS_THAT_DOUBLE_COMPONENTS:
        components *= 2
    # Variances are found as E[x²] − E[x]², which can go negative far from the origin.
    rows = vectors.double().numpy()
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


def _without_component(model: "GaussianMixture", dropped: int) -> "GaussianMixture":
    """A model that starts from the other components."""
    parts = (model.weights_, model.means_, model.precisions_)
    weights, means, precisions = (np.delete(part, dropped, axis=0) for part in parts)
    starts = {"weights_init": weights / weights.sum(), "means_init": means, "precisions_init": precisions}
    return type(model)(len(weights), covariance_type="diag", random_state=0, **starts)
