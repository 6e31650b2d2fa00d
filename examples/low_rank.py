"""A generator: a Gaussian for each type, whose covariance keeps only its main directions.

ced train method=examples/low_rank.py options.rank=16
"""

import torch
from torch import Tensor

import ced


class LowRank(ced.Method, ced.Generator):
    base = "generated-replay"
    options = {"rank": 8}

    def fit_generator(self, name: str, vectors: Tensor) -> None:
        mean = vectors.mean(dim=0)
        _, lengths, directions = torch.linalg.svd(vectors - mean, full_matrices=False)
        factors = lengths[:, None] * directions / len(vectors) ** 0.5
        self.state[f"mean/{name}"], self.state[f"factors/{name}"] = mean, factors[: self.options["rank"]]

    def generate(self, name: str, count: int, rng: torch.Generator) -> Tensor:
        factors = self.state[f"factors/{name}"]
        noise = torch.randn(count, len(factors), generator=rng).to(factors)
        return self.state[f"mean/{name}"] + noise @ factors
