"""Random streams that derive from (seed, task, purpose).

So resuming after a task needs no generator's state, and a new use of randomness disturbs no other.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import torch

from ced.files import digest


class DefaultStream:
    """A stream for dropout and layer initialisation, which draw from torch's default generators."""

    def __init__(self, seed: int, device: torch.device):
        self._cards = [device] if device.type == "cuda" else []
        devices = [torch.device("cpu"), *self._cards]
        self.states = {own.type: torch.Generator(own).manual_seed(seed).get_state() for own in devices}

    @contextmanager
    def active(self) -> Iterator[None]:
        """Go on from where the last such block ended. The caller's own stream is left as it was."""
        with torch.random.fork_rng(devices=self._cards):
            torch.set_rng_state(self.states["cpu"])
            for card in self._cards:
                torch.cuda.set_rng_state(self.states["cuda"], card)
            yield
            self.states["cpu"] = torch.get_rng_state()
            for card in self._cards:
                self.states["cuda"] = torch.cuda.get_rng_state(card)


@dataclass(frozen=True)
class Randomness:
    seed: int
    task: int

    def rng(self, purpose: str, device: torch.device | str = "cpu") -> torch.Generator:
        """On the CPU, draws are the same whatever device trains."""
        return torch.Generator(device).manual_seed(self._seed(purpose))

    def default_stream(self, purpose: str, device: torch.device) -> DefaultStream:
        return DefaultStream(self._seed(purpose), device)

    def as_default(self, purpose: str, device: torch.device) -> AbstractContextManager[None]:
        return self.default_stream(purpose, device).active()

    def _seed(self, purpose: str) -> int:
        return int(digest([self.seed, self.task, purpose]), 16)
