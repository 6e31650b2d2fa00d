"""All that passes from one task to the next."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from ced.data.conventions import Conventions
from ced.methods.autoencoder import Decoder
from ced.methods.mixture import Mixture
from ced.model.detector import Detector


@dataclass
class Learner:
    detector: Detector
    # The types that each task so far brought. In this order they are the classes 1, 2, ...
    tasks: list[tuple[str, ...]] = field(default_factory=list)
    # By type name. A type without a training mention has no entry.
    exemplars: dict[str, Tensor] = field(default_factory=dict)
    mixtures: dict[str, Mixture] = field(default_factory=dict)
    # How many training mentions each type had, where replay follows that.
    mentions: dict[str, int] = field(default_factory=dict)
    # By the types that each decodes: one for a VAE, and a task's for a cVAE.
    decoders: dict[tuple[str, ...], Decoder] = field(default_factory=dict)
    # The `state` of a user's method.
    own_state: dict[str, Tensor] = field(default_factory=dict)
    # AdamW's state by parameter name, if the method carries it on.
    moments: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    conventions: Conventions = field(default_factory=Conventions)

    @property
    def types(self) -> list[str]:
        return [name for task in self.tasks for name in task]

    def generate(self, name: str, count: int, rng: torch.Generator) -> Tensor | None:
        """Span vectors of a type, or None if it has no generator."""
        if name in self.mixtures:
            return self.mixtures[name].sample(count, rng)
        for names, decoder in self.decoders.items():
            if name in names:
                return decoder.sample(names.index(name), count, rng)
        return None
