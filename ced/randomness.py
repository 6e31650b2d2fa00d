"""Random streams that derive from (seed, task, purpose).

So resuming needs no generator's state, and a new use of randomness disturbs no other.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from ced.files import digest


@dataclass(frozen=True)
class Randomness:
    seed: int
    task: int

    def rng(self, purpose: str, device: torch.device | str = "cpu") -> torch.Generator:
        """On the CPU, draws are the same whatever device trains."""
        return torch.Generator(device).manual_seed(self._seed(purpose))

    @contextmanager
    def as_default(self, purpose: str, device: torch.device) -> Iterator[None]:
        """For dropout and layer initialisation, which take no generator. The caller's state is kept."""
        is_cuda = device.type == "cuda"
        with torch.random.fork_rng(devices=[device] if is_cuda else []):
            torch.default_generator.manual_seed(self._seed(purpose))
            if is_cuda:
                torch.cuda.manual_seed(self._seed(purpose))
            yield

    def _seed(self, purpose: str) -> int:
        return int(digest([self.seed, self.task, purpose]), 16)
