"""The variational autoencoders that SharpSeq compares its mixtures with.

The paper gives no details of them, so the sizes and the training are this project's.
"""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ced.methods.replay.generators import BaseGenerator

_HIDDEN, _LATENT = 512, 64
_LEARNING_RATE, _BATCH_SIZE = 1e-3, 128


class Decoder(NamedTuple):
    """The half of an autoencoder that sampling needs. Its matrices are kept in half precision."""

    latent_weight: Tensor  # [hidden, latent]
    # [types, hidden]: the first layer's bias, with each type's one-hot already applied.
    type_biases: Tensor
    output_weight: Tensor  # [inputs, hidden]
    output_bias: Tensor
    # What standardised the vectors.
    mean: Tensor
    deviation: Tensor

    def sample(self, index: int, count: int, rng: torch.Generator) -> Tensor:
        latent = torch.randn(count, self.latent_weight.shape[1], generator=rng)
        hidden = functional.linear(latent, self.latent_weight.float(), self.type_biases[index]).relu()
        return self.mean + self.deviation * functional.linear(
            hidden, self.output_weight.float(), self.output_bias
        )


class Vae(BaseGenerator):
    """An autoencoder per type."""

    stored_as = "decoders"

    def fit_generator(self, name: str, vectors: Tensor) -> None:
        self.fit_decoder({name: vectors})

    def fit_decoder(self, vectors: Mapping[str, Tensor]) -> None:
        decoder = fit_autoencoder(list(vectors.values()), self.settings.epochs)
        names = json.dumps(list(vectors))
        self.state |= {f"{part}/{names}": tensor for part, tensor in decoder._asdict().items()}

    def generate(self, name: str, count: int, rng: torch.Generator) -> Tensor:
        names = self._decoded_with()[name]
        decoder = Decoder(*(self.state[f"{part}/{json.dumps(names)}"] for part in Decoder._fields))
        return decoder.sample(names.index(name), count, rng)

    def knows(self, name: str) -> bool:
        return name in self._decoded_with()

    def _decoded_with(self) -> dict[str, list[str]]:
        """For each type, all the types of its decoder."""
        groups = [json.loads(key.removeprefix("mean/")) for key in self.state if key.startswith("mean/")]
        return {name: names for names in groups for name in names}


class ConditionalVae(Vae):
    """An autoencoder per task."""

    def fit(self, mentions: Mapping[str, Tensor], new_types: Sequence[str]) -> None:
        """A decoder belongs to all the types of its task, and is not fitted again for one of them."""
        if new := {name: vectors for name, vectors in mentions.items() if name in new_types}:
            self.fit_decoder(new)


def negative_elbo(reconstruction: Tensor, target: Tensor, mean: Tensor, log_variance: Tensor) -> Tensor:
    """The mean over rows of ½‖x̂ − x‖² + KL(N(mean, variance) ‖ N(0, I))."""
    divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum()
    return ((reconstruction - target).square().sum() + divergence) / (2 * len(target))


def fit_autoencoder(vectors_by_type: Sequence[Tensor], epochs: int) -> Decoder:
    """Conditional on the type. With one type, the condition is constant, and this is a plain VAE."""
    vectors, types = torch.cat(list(vectors_by_type)), len(vectors_by_type)
    counts = torch.tensor([len(rows) for rows in vectors_by_type])
    conditions = torch.eye(types).repeat_interleave(counts, dim=0).to(vectors.device)
    deviation, mean = torch.std_mean(vectors, dim=0, correction=0)
    standard = (vectors - mean) / deviation.clamp(min=1e-6)

    encoder = _network([vectors.shape[1] + types, _HIDDEN, 2 * _LATENT]).to(vectors.device)
    decoder = _network([_LATENT + types, _HIDDEN, vectors.shape[1]]).to(vectors.device)
    optimizer = torch.optim.Adam(
        torch.nn.ModuleList([encoder, decoder]).parameters(), _LEARNING_RATE, fused=True
    )
    for _ in range(epochs):
        for rows in torch.randperm(len(vectors)).split(_BATCH_SIZE):
            target, condition = standard[rows], conditions[rows]
            centre, log_variance = encoder(torch.cat([target, condition], dim=1)).chunk(2, dim=1)
            # Past this, an early step on a rare type can overflow the variance.
            log_variance = log_variance.clamp(max=10)
            latent = centre + (log_variance / 2).exp() * torch.randn_like(centre)
            reconstruction = decoder(torch.cat([latent, condition], dim=1))
            negative_elbo(reconstruction, target, centre, log_variance).backward()
            optimizer.step()
            optimizer.zero_grad()

    first_weight, first_bias, output_weight, output_bias = (part.detach() for part in decoder.parameters())
    type_biases = first_bias + first_weight[:, _LATENT:].T
    parts = (
        first_weight[:, :_LATENT].half(),
        type_biases,
        output_weight.half(),
        output_bias,
        mean,
        deviation,
    )
    return Decoder(*(part.cpu().contiguous() for part in parts))


def _network(sizes: list[int]) -> torch.nn.Module:
    inputs, hidden, outputs = sizes
    return torch.nn.Sequential(
        torch.nn.Linear(inputs, hidden), torch.nn.ReLU(), torch.nn.Linear(hidden, outputs)
    )
