"""BiC (Wu et al., CVPR 2019): the new types' logits become a·s + b, fitted on rows that the task left out."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from ced.config.needs import OLD_EXEMPLARS, Need
from ced.lazy import functional, np, torch
from ced.methods.custom.views import NA
from ced.methods.rebalancing.base import NEGATIVES_PER_MENTION, Rebalancer

if TYPE_CHECKING:
    from torch import Tensor

    from ced.data.tasks import Examples

_HELD_OUT_SHARE = 0.1
# Keeps the fit finite where the held-out rows can be told apart without error.
_PULL_TO_IDENTITY = 1e-3
_TWO_EXEMPLARS = Need(
    lambda s: s.memory.size != 1 or s.learns_one_task,
    "memory.size is 1",
    "an exemplar of each type to hold out of training",
    "Set memory.size to 2 or more.",
    ("memory.size",),
)


class BiasCorrection(Rebalancer):
    summary = "BiC's"
    needs = (OLD_EXEMPLARS, _TWO_EXEMPLARS)

    @property
    def held_out(self) -> int:
        return max(1, int(_HELD_OUT_SHARE * self.memory_size))

    def training_examples(self) -> Examples:
        train = self.context.task.train
        if not self.context.old_types:
            return train
        return train[
            ~np.isin(train.rows, np.concatenate([*self._held_mentions.values(), self._held_negatives]))
        ]

    def end(self) -> None:
        context = self.context
        if not context.old_types:
            return
        mentions = {name: context.learner.exemplars[name][-self.held_out :] for name in self._remembered}
        mentions |= {name: context.source.inputs(rows) for name, rows in self._held_mentions.items()}
        held = self.with_negatives(mentions, self._held_negatives)
        if len(held.labels):
            logits = context.logits(held.inputs)
            correction = fit_correction(logits.cpu(), held.labels.cpu(), context.task.first_class)
            context.learner.detector.correction = correction.to(logits)

    @property
    def _remembered(self) -> list[str]:
        return [name for name in self.context.old_types if name in self.context.learner.exemplars]

    @cached_property
    def _held_mentions(self) -> dict[str, np.ndarray]:
        """As many of each new type as of each old one, but at most half of its mentions."""
        rng, held = self.context.randomness.rng("held out"), {}
        for name in self.context.task.new_types:
            rows = self.context.mention_rows(name)
            order = torch.randperm(len(rows), generator=rng).numpy()
            held[name] = rows[order[: min(self.held_out, len(rows) // 2)]]
        return held

    @cached_property
    def _held_negatives(self) -> np.ndarray:
        train = self.context.task.train
        negatives = train.rows[train.labels == NA]
        mentions = self.held_out * len(self._remembered) + sum(map(len, self._held_mentions.values()))
        return self.some_negatives(negatives, min(mentions, len(negatives) // (2 * NEGATIVES_PER_MENTION)))


def fit_correction(logits: Tensor, labels: Tensor, first_new_class: int) -> Tensor:
    """[2, classes]: each logit's scale and shift. The new classes share the pair of least cross-entropy."""
    from scipy.optimize import minimize

    is_new, identity = torch.arange(logits.shape[1]) >= first_new_class, torch.tensor([1.0, 0.0]).double()

    def correction(pair: Tensor) -> Tensor:
        return torch.where(is_new, pair[:, None], identity[:, None])

    def loss_and_slope(point: np.ndarray) -> tuple[float, np.ndarray]:
        pair = torch.tensor(point, requires_grad=True)
        scale, shift = correction(pair)
        loss = functional.cross_entropy(logits * scale + shift, labels)
        loss = loss + _PULL_TO_IDENTITY * (pair - identity).square().sum()
        return loss.item(), torch.autograd.grad(loss, pair)[0].numpy()

    return correction(torch.from_numpy(minimize(loss_and_slope, identity.numpy(), jac=True).x))
