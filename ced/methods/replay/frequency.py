"""Replay at the true frequencies: an epoch has as many rows of each old type as it had mentions."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor

from ced.config.schema import GeneratorSettings, Settings
from ced.data.corpus import NA
from ced.methods.contract import Batch
from ced.methods.learner import Learner
from ced.methods.replay.generators import BaseGenerator
from ced.methods.replay.gmm import GaussianMixtures, Mixture
from ced.methods.teacher import Autocast, Teacher
from ced.randomness import Randomness


class OrdinaryRows(NamedTuple):
    """Remembered spans that have no old type. They are replayed with the label NA."""

    vectors: Tensor
    per_epoch: float
    # How many of the old text's spans each drawn row counts as.
    weight: float = 1


class FrequencyReplay:
    """One table of Gaussians, so that a draw needs no loop over types. An exemplar is one of variance 0."""

    def __init__(
        self,
        learner: Learner,
        generator: BaseGenerator,
        settings: Settings,
        randomness: Randomness,
        held_out: int = 0,
        ordinary: OrdinaryRows | None = None,
    ):
        mixtures = generator if isinstance(generator, GaussianMixtures) else GaussianMixtures()
        self._noises = 2 if mixtures.settings.noise == "independent" else 1
        gaussians = list(_gaussians(learner, mixtures, settings.generator, held_out))
        if ordinary and len(ordinary.vectors):
            gaussians.append((NA, _as_points(ordinary.vectors, ordinary.per_epoch)))
        labels, parts = zip(*gaussians, strict=True)
        rows_per_epoch, means, variances = map(torch.cat, zip(*parts, strict=True))
        self._detector, self._rng = learner.detector, randomness.rng("replay")
        device = learner.detector.classifier.device
        # Drawn on the host, the noise would take longer than a GPU's whole step.
        self._noise = self._rng if device.type == "cpu" else randomness.rng("noise", device)
        # [Gaussians, 2, width]: a span's first and last piece.
        self._means, self._deviations = (
            table.to(device).unflatten(1, (2, -1)) for table in (means, variances.sqrt())
        )
        sizes = torch.tensor([len(part.weights) for part in parts])
        self._labels = torch.tensor(labels).repeat_interleave(sizes).to(device)
        self._boundaries = rows_per_epoch.double().cumsum(dim=0)
        self.rows_per_epoch = round(float(self._boundaries[-1]))
        self.weight_of_na = ordinary.weight if ordinary and len(ordinary.vectors) else 1
        unseen = (self.weight_of_na - 1) * ordinary.per_epoch if ordinary else 0
        self.mean_weight = 1 + unseen / float(self._boundaries[-1])
        self._teacher: Teacher | None = None
        self._undrawn, self.rows_per_step = torch.empty(0, dtype=torch.long), 0

    def ask_teacher(self, with_hidden: bool, autocast: Autocast = nullcontext) -> None:
        """Call this before the detector grows. Rows are new at every draw, so it takes a copy."""
        self._teacher = Teacher.copy_of(self._detector, with_hidden, autocast)

    def begin_epoch(self, steps: int) -> None:
        """Equally spaced picks give each Gaussian its due to within one row, which random picks would not."""
        self.rows_per_step = -(-self.rows_per_epoch // steps)
        count = steps * self.rows_per_step
        picks = torch.randperm(count, generator=self._rng).double() + torch.rand(1, generator=self._rng)
        chosen = torch.searchsorted(self._boundaries[:-1], picks * self._boundaries[-1] / count, right=True)
        self._undrawn = chosen.to(self._means.device)

    @torch.no_grad()
    def draw(self, steps: int = 1) -> Batch:
        chosen, self._undrawn = self._undrawn.tensor_split([steps * self.rows_per_step])
        means, deviations = self._means.index_select(0, chosen), self._deviations.index_select(0, chosen)
        # Most spans are one piece, and so have equal halves. With one noise for both, samples do too.
        noise = torch.randn(
            len(chosen), self._noises, means.shape[2], generator=self._noise, device=means.device
        )
        inputs = means.addcmul_(noise, deviations).flatten(start_dim=1)
        batch = Batch(inputs, self._labels[chosen])
        if self.weight_of_na != 1:
            batch = batch._replace(sample_weight=torch.where(batch.labels == NA, self.weight_of_na, 1.0))
        return self._teacher.added_to(batch) if self._teacher else batch


def _gaussians(
    learner: Learner, mixtures: GaussianMixtures, generator: GeneratorSettings, held_out: int
) -> Iterator[tuple[int, Mixture]]:
    """Each old type's exemplars and mixture, with its class. The weights are rows per epoch."""
    generated_share = 0.5 if generator.mix == "even" else generator.ratio / (1 + generator.ratio)
    for label, name in enumerate(learner.types, start=1):
        exemplars, mixture = (
            learner.exemplars.get(name),
            mixtures.mixture(name) if mixtures.knows(name) else None,
        )
        share = 0 if mixture is None else 1 if exemplars is None else generated_share
        if exemplars is not None:
            yield (
                label,
                _as_points(exemplars[: len(exemplars) - held_out], learner.mentions[name] * (1 - share)),
            )
        if mixture is not None:
            yield label, mixture._replace(weights=learner.mentions[name] * share * mixture.weights)


def _as_points(rows: Tensor, per_epoch: float) -> Mixture:
    return Mixture(torch.full([len(rows)], per_epoch / len(rows)), rows, torch.zeros_like(rows))
