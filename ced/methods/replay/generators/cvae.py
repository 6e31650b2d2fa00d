"""A conditional variational autoencoder per task, which SharpSeq compares its mixtures with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ced.methods.replay.generators.vae import Vae

if TYPE_CHECKING:
    from torch import Tensor


class ConditionalVae(Vae):
    summary = "an autoencoder per task"

    def fit(self, mentions: Mapping[str, Tensor], new_types: Sequence[str]) -> None:
        """A decoder belongs to all the types of its task, and is not fitted again for one of them."""
        if new := {name: vectors for name, vectors in mentions.items() if name in new_types}:
            self.fit_decoder(new)
