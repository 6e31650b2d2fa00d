"""SharpSeq's generator: a diagonal Gaussian mixture over each type's span vectors."""

import hashlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ced.methods.replay import em
from ced.methods.replay.generators import MIN_MENTIONS, BaseGenerator
from ced.methods.replay.padding import padded

_MENTIONS_THAT_DOUBLE_COMPONENTS = 600
# MAVEN's types with a dozen numbers of components. At bert-large's width, these take about 250 MB.
_KEPT_FITS = 2048


class Mixture(NamedTuple):
    weights: Tensor  # [components]
    means: Tensor  # [components, inputs]
    variances: Tensor  # [components, inputs]

    def sample(self, count: int, rng: torch.Generator, shares_noise: bool = False) -> Tensor:
        """The samples are on the generator's device."""
        weights, means, variances = (part.to(rng.device) for part in self)
        components = torch.multinomial(weights, count, replacement=True, generator=rng)
        copies = 2 if shares_noise else 1
        noise = torch.randn(count, 1, means.shape[1] // copies, generator=rng, device=rng.device)
        means, deviations = (
            part.index_select(0, components).view(count, copies, -1) for part in (means, variances.sqrt())
        )
        return means.addcmul_(noise, deviations).flatten(start_dim=1)


class GaussianMixtures(BaseGenerator):
    stored_as = "mixtures"
    generates_on_device = True

    def fit(self, mentions: Mapping[str, Tensor], new_types: Sequence[str]) -> None:
        self._keep_fits(mentions, summarises=False)

    def fit_generator(self, name: str, vectors: Tensor) -> None:
        self.fit({name: vectors}, [name])

    def generate(self, name: str, count: int, rng: torch.Generator) -> Tensor:
        return self.mixture(name).sample(count, rng, shares_noise=self.settings.noise == "shared")

    def knows(self, name: str) -> bool:
        return f"means/{name}" in self.state

    def mixture(self, name: str) -> Mixture:
        return Mixture(*(self.state[f"{part}/{name}"] for part in Mixture._fields))

    def summarise(self, mentions: Mapping[str, Tensor], counts: Mapping[str, int]) -> None:
        """With no exemplar to stand in for it, a rare type gets its mean and the other types' variance."""
        self._keep_fits({name: rows for name, rows in mentions.items() if len(rows) >= MIN_MENTIONS}, True)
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

    def _keep_fits(self, mentions: Mapping[str, Tensor], summarises: bool) -> None:
        mixtures = fit_mixtures(list(mentions.values()), self.settings.components, summarises)
        for name, mixture in zip(mentions, mixtures, strict=True):
            self.keep(name, mixture)


def fit_mixtures(tables: Sequence[Tensor], components: int, summarises: bool = False) -> list[Mixture]:
    """With `summarises`, drop components of under three mentions, which would store those almost exactly.

    A sweep's trials mostly fit the same rows again, in any order of the tasks, so a process keeps its fits.
    """
    hashes = (hashlib.sha256(rows.cpu().contiguous().numpy().data).digest() for rows in tables)
    fits = [
        _kept_fit(own, rows.shape, components, summarises) for own, rows in zip(hashes, tables, strict=True)
    ]
    missing = [place for place, fit in enumerate(fits) if not fit]
    unfitted = [tables[place] for place in missing]
    counts = [_components_for(len(rows), components) for rows in unfitted]
    for batch in padded(unfitted, kinds=counts):
        mixtures, is_kept = em.fit(batch, counts[batch.places[0]], least_rows=MIN_MENTIONS * summarises)
        for place, kept, *parts in zip(
            batch.places, is_kept.cpu(), *(p.float().cpu() for p in mixtures), strict=True
        ):
            fits[missing[place]][:] = [part[kept] for part in parts]
    return [Mixture(*(part.clone() for part in fit)) for fit in fits]


@lru_cache(maxsize=_KEPT_FITS)
def _kept_fit(*key: Hashable) -> list[Tensor]:
    """A place for one fit. With the rows themselves as its key, the cache would keep those too."""
    return []


def _components_for(mentions: int, components: int) -> int:
    return min(mentions, components * (2 if mentions >= _MENTIONS_THAT_DOUBLE_COMPONENTS else 1))


def pooled_variance(mixtures: Iterable[Mixture]) -> Tensor | None:
    """The mean over types of the variance within a component, for a type too rare to have its own."""
    variances = [mixture.weights @ mixture.variances for mixture in mixtures]
    return torch.stack(variances).mean(dim=0) if variances else None
