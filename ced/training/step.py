"""One update: take the objectives' gradients, weigh them as the combiner says, and step the optimizer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement

import torch
from torch import Tensor

from ced.config.schema import Settings
from ced.methods.contract import Batches, Stage
from ced.methods.optim.combiners import BaseCombiner, Combination
from ced.methods.optim.sam import Gradient, inner_product
from ced.models.detector import SpanDetector
from ced.training.accelerator import Accelerator
from ced.training.gradients import GradientFunction, Hyperparameters
from ced.training.ranks import Ranks


@dataclass
class StepRecord:
    # Each loss term's value. These stay tensors, so that the host does not wait for a GPU.
    terms: dict[str, Tensor] = field(default_factory=dict)
    weights: dict[str, float | Tensor] = field(default_factory=dict)
    fell_back: bool | Tensor = False


class Step:
    gradient_function = GradientFunction

    def __init__(
        self,
        detector: SpanDetector,
        stage: Stage,
        optimizer: torch.optim.Optimizer,
        settings: Settings,
        accelerator: Accelerator,
        gradients: GradientFunction | None = None,
        rho: Tensor | None = None,
    ):
        """A stack of trials brings its own `gradients`, and a `rho` for each member."""
        self._stage, self._optimizer, self._ranks = stage, optimizer, Ranks(accelerator)
        self._rho = settings.sam.rho if rho is None else rho
        self._gradients = gradients or self.gradient_function(detector, stage, settings.sam.mode, accelerator)
        self._theta = self._gradients.parameters
        # A combiner looks only at the layers that all the objectives share.
        groups = detector.parameter_groups()
        self._in_trunk = [name in groups.trunk or name in groups.encoder for name in self._theta]
        self._combiner = stage.combiner if len(stage.objectives) > 1 else None

    def __call__(self, batches: Batches) -> StepRecord:
        fixed = None
        if not self._combiner:
            shares = self._stage.sampler.batch_shares(batches)
            fixed = {o.name: shares[o.batch] * o.weight for o in self._stage.objectives}
        gradients, terms = self._gradients(self._theta, batches, Hyperparameters(self._rho, fixed))
        record = StepRecord(terms, dict(fixed or {}))
        self._set_gradients(gradients, record)
        self._update()
        self._optimizer.zero_grad()
        return record

    def _update(self) -> None:
        self._optimizer.step()

    def _set_gradients(self, gradients: dict[str, Gradient], record: StepRecord) -> None:
        trunk_weights = weights = [1.0] * len(gradients)
        if self._combiner:
            gram = _gram_matrix([self._among(gradient, in_trunk=True) for gradient in gradients.values()])
            combination = self._combine(self._combiner, gram.cpu().double(), list(gradients))
            # PCGrad draws an order, which would differ between ranks.
            alpha, trunk_weights, weights, solved = self._ranks.broadcast(combination)
            record.weights, record.fell_back = dict(zip(gradients, alpha, strict=True)), not solved
        by_parameter = zip(*gradients.values(), strict=True)
        for parameter, parts, in_trunk in zip(
            self._theta.values(), by_parameter, self._in_trunk, strict=True
        ):
            parameter.grad = _weighted_sum_(parts, trunk_weights if in_trunk else weights)

    def _combine(self, combiner: BaseCombiner, gram: Tensor, names: list[str]) -> Combination:
        """Weigh the objectives. One with no gradient in the shared layers gets the weight 1."""
        optional = {objective.name for objective in self._stage.objectives if objective.may_skip_trunk}
        shared = [index for index, name in enumerate(names) if name not in optional or gram[index, index]]
        if len(shared) == len(names):
            return combiner.combine(gram, names)
        weights, solved = torch.ones(3, len(names), dtype=gram.dtype), True
        if len(shared) > 1:
            *found, solved = combiner.combine(gram[shared][:, shared], [names[index] for index in shared])
            weights[:, shared] = torch.tensor(found, dtype=gram.dtype)
        alpha, trunk, classifier = weights.tolist()
        return Combination(alpha, trunk, classifier, solved)

    def _among(self, by_parameter: Sequence[Tensor], in_trunk: bool) -> list[Tensor]:
        return [part for part, own in zip(by_parameter, self._in_trunk, strict=True) if own == in_trunk]


def _gram_matrix(gradients: Sequence[Gradient]) -> Tensor:
    """M[i, j] = gᵢ·gⱼ."""
    gram = gradients[0][0].new_empty(len(gradients), len(gradients))
    for i, j in combinations_with_replacement(range(len(gradients)), 2):
        gram[i, j] = gram[j, i] = inner_product(gradients[i], gradients[j])
    return gram


def _weighted_sum_(parts: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    """Σ wᵢ·partᵢ, written over the first part."""
    total = parts[0] if weights[0] == 1 else parts[0].mul_(weights[0])
    for part, weight in zip(parts[1:], weights[1:], strict=True):
        total.add_(part, alpha=weight)
    return total
