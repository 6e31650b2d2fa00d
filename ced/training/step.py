"""One update: the objectives' gradients, taken where SAM says and weighed as the combiner says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from accelerate import Accelerator
from torch import Tensor

from ced.config.schema import Settings
from ced.methods.contract import Batches, Objective, Stage, View
from ced.methods.optim.combiners.base import BaseCombiner, Combination
from ced.methods.optim.gradients import Gradient, combine_, gram_matrix
from ced.methods.optim.sam import perturbed
from ced.models.detector import Output, SpanDetector
from ced.training.ranks import Ranks

Point = Mapping[str, Tensor]


@dataclass
class StepRecord:
    # Each term's value at the point where its gradient was taken. Tensors, so as not to wait for a GPU.
    terms: dict[str, Tensor] = field(default_factory=dict)
    weights: dict[str, float | Tensor] = field(default_factory=dict)
    fell_back: bool | Tensor = False


class Step:
    def __init__(
        self,
        detector: SpanDetector,
        stage: Stage,
        optimizer: torch.optim.Optimizer,
        settings: Settings,
        accelerator: Accelerator,
    ):
        self._detector, self._stage, self._optimizer = detector, stage, optimizer
        self._sam, self._combiner, self._accelerator = settings.sam, stage.combiner, accelerator
        self._ranks = Ranks(accelerator)
        self._theta: Point = dict(detector.named_parameters()) | dict(stage.parameters)
        # A combiner looks only at the layers that all the objectives share.
        groups = detector.parameter_groups()
        self._in_trunk = [name in groups.trunk or name in groups.encoder for name in self._theta]
        self._owners: dict[str, str] = {}
        self._combines = stage.combiner is not None and len(stage.objectives) > 1

    def __call__(self, batches: Batches) -> StepRecord:
        record = StepRecord()
        if not self._combines:
            shares = self._stage.sampler.batch_shares(batches)
            record.weights = {o.name: shares[o.batch] * o.weight for o in self._stage.objectives}
        self._set_gradients(self._objective_gradients(self._ranks.share(batches), record), record)
        self._update()
        self._optimizer.zero_grad()
        return record

    def _origin(self) -> Point:
        """The present weights, as the leaves to take gradients at."""
        return self._theta

    def _perturbed(self, ascent: Gradient) -> Point:
        return perturbed(self._theta, ascent, self._sam.rho)

    def _update(self) -> None:
        self._optimizer.step()

    def _set_gradients(self, gradients: dict[str, Gradient], record: StepRecord) -> None:
        trunk_weights = weights = [1.0] * len(gradients)
        if self._combiner and self._combines:
            gram = gram_matrix([self._among(gradient, in_trunk=True) for gradient in gradients.values()])
            combination = self._combine(self._combiner, gram.cpu().double(), list(gradients))
            # PCGrad draws an order, which would differ between ranks.
            alpha, trunk_weights, weights, solved = self._ranks.broadcast(combination)
            record.weights, record.fell_back = dict(zip(gradients, alpha, strict=True)), not solved
        by_parameter = zip(*gradients.values(), strict=True)
        for parameter, parts, in_trunk in zip(
            self._theta.values(), by_parameter, self._in_trunk, strict=True
        ):
            parameter.grad = combine_(parts, trunk_weights if in_trunk else weights)

    def _combine(self, combiner: BaseCombiner, gram: Tensor, names: list[str]) -> Combination:
        """An objective that leaves the shared layers alone has no rival there, and keeps the weight 1."""
        optional = {objective.name for objective in self._stage.objectives if objective.may_skip_trunk}
        rivals = [index for index, name in enumerate(names) if name not in optional or gram[index, index]]
        if len(rivals) == len(names):
            return combiner.combine(gram, names)
        weights, solved = torch.ones(3, len(names), dtype=gram.dtype), True
        if len(rivals) > 1:
            *found, solved = combiner.combine(gram[rivals][:, rivals], [names[index] for index in rivals])
            weights[:, rivals] = torch.tensor(found, dtype=gram.dtype)
        alpha, trunk, classifier = weights.tolist()
        return Combination(alpha, trunk, classifier, solved)

    def _objective_gradients(self, batches: Batches, record: StepRecord) -> dict[str, Gradient]:
        def gradients(point: Point, objectives: Sequence[Objective], summed: bool) -> dict[str, Gradient]:
            losses = self._losses(point, objectives, batches, record)
            if summed and losses:
                losses = {"+".join(losses): torch.stack(list(losses.values())).sum()}
            leaves, last = list(point.values()), len(losses) - 1
            own: dict[str, Gradient] = {
                name: torch.autograd.grad(loss, leaves, retain_graph=index < last, materialize_grads=True)
                for index, (name, loss) in enumerate(losses.items())
            }
            return self._ranks.summed(own)

        theta = self._origin()
        everything = [objective for objective in self._stage.objectives if objective.batch in batches]
        # With weights known beforehand, one backward pass serves all the objectives at a point.
        summed = not self._combines
        if self._sam.mode == "none":
            return gradients(theta, everything, summed)

        sharp = [objective for objective in everything if objective.sharpness_aware]
        if self._sam.mode == "shared":
            (ascent,) = gradients(theta, sharp, summed=True).values()
            return gradients(self._perturbed(ascent), everything, summed)

        found: dict[str, Gradient] = {}
        for objective, ascent in zip(sharp, gradients(theta, sharp, summed=False).values(), strict=True):
            found |= gradients(self._perturbed(ascent), [objective], summed)
        return found | gradients(theta, [o for o in everything if not o.sharpness_aware], summed)

    def _losses(
        self, point: Point, objectives: Sequence[Objective], batches: Batches, record: StepRecord
    ) -> dict[str, Tensor]:
        """One forward pass per batch. Batches are not joined, or each backward would cross all their rows."""
        view, losses = View(batches, point, partial(self._forward, point)), {}
        for objective in objectives:
            batch, terms, scaled = batches[objective.batch], objective.terms(view), []
            # A share that is only logged must stay a share.
            values = self._ranks.means(
                [
                    loss.reweighted(batch.sample_weight, batch.loss_scale if scale else None)
                    for loss, scale in terms.values()
                ]
            )
            for (name, (_, scale)), value in zip(terms.items(), values, strict=True):
                record.terms[self._log_key(name, objective)] = value.detach()
                if scale:
                    factor = scale * record.weights.get(objective.name, 1.0)
                    scaled.append(value if factor == 1 else factor * value)
            losses[objective.name] = sum(scaled[1:], start=scaled[0])
        return losses

    def _log_key(self, term: str, objective: Objective) -> str:
        """A name that two objectives use stays with the first, and the other's gets a suffix."""
        is_owner = self._owners.setdefault(term, objective.name) == objective.name
        return term if is_owner else f"{term}_in_{objective.name}"

    def _forward(self, point: Point, *inputs: Tensor | bool) -> Output:
        with self._accelerator.autocast():
            if point is self._theta:
                return self._detector(*inputs)
            own = {name: weight for name, weight in point.items() if name not in self._stage.parameters}
            return torch.func.functional_call(self._detector, own, inputs, tie_weights=False)

    def _among(self, by_parameter: Sequence[Tensor], in_trunk: bool) -> list[Tensor]:
        return [part for part, own in zip(by_parameter, self._in_trunk, strict=True) if own == in_trunk]
