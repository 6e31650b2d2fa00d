"""iCaRL, EEIL and BiC, which correct a classifier that leans towards the newest types: `rebalance.kind`.

All three replay exemplars and distil with `Lwf` of `baselines.py`.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ced.data.sentence import NA
from ced.data.tasks import Examples
from ced.methods import losses
from ced.methods.context import TaskContext
from ced.methods.contract import NEW, Batch, Objective, Stage, Term, Terms, View
from ced.methods.replay.memory import Memory

_NEGATIVES_PER_MENTION = 4
_BALANCED_EPOCHS = 5
_HELD_OUT_SHARE = 0.1
# Keeps the fit finite where the held-out rows can be told apart without error.
_PULL_TO_IDENTITY = 1e-3


class Rebalancer:
    """Leaves the classifier as it was trained. Each subclass overrides a part of this."""

    def __init__(self, context: TaskContext, memory: Memory):
        self.context, self.memory, self.memory_size = context, memory, context.settings.memory.size

    @property
    def held_out(self) -> int:
        """How many of each old type's exemplars, the last ones, are not replayed."""
        return 0

    def training_examples(self) -> Examples:
        return self.context.task.train

    def prepare_to_predict(self) -> None:
        """Called after each epoch, before dev is scored."""

    def further_stage(self) -> Stage | None:
        """More training, once the new types have their exemplars."""
        return None

    def end(self) -> None:
        """The weights are final."""

    def some_negatives(self, rows: np.ndarray, mentions: int) -> np.ndarray:
        order = torch.randperm(len(rows), generator=self.context.randomness.rng("negatives"))
        return np.sort(rows[order[: _NEGATIVES_PER_MENTION * mentions].numpy()])

    def with_negatives(self, mentions: dict[str, Tensor], negatives: np.ndarray) -> Batch:
        inputs, labels = self.context.labelled(mentions)
        inputs = torch.cat([inputs, self.context.source.inputs(negatives)])
        return Batch(inputs, functional.pad(labels, (0, len(negatives)), value=NA))


class ClassMeans(Rebalancer):
    """iCaRL (Rebuffi et al., CVPR 2017): the nearest mean hidden vector decides."""

    def prepare_to_predict(self) -> None:
        """A type's mean is that of its exemplars, and NA's that of all true negatives."""
        context, detector = self.context, self.context.learner.detector
        shape = (1 + len(context.class_of), detector.classifier.shape[1])
        means = detector.classifier.new_full(shape, torch.nan)
        if len(negatives := context.task.true_negatives):
            sums = (context.observe(inputs).hidden.sum(dim=0) for inputs in context.source.passes(negatives))
            means[NA] = sum(sums) / len(negatives)
        exemplars = context.learner.exemplars | self.memory.choose(self.memory.to_remember())
        for name, inputs in exemplars.items():
            means[context.class_of[name]] = context.observe(inputs).hidden.mean(dim=0)
        detector.class_means = means


class BalancedFinetuning(Rebalancer):
    """EEIL (Castro et al., ECCV 2018): each task but the first ends with training on a balanced set."""

    def further_stage(self) -> Stage | None:
        """The set is the memory, and four times as many true negatives."""
        context, exemplars = self.context, self.context.exemplars
        if not (context.old_types and exemplars):
            return None
        negatives = self.some_negatives(context.task.true_negatives, self.memory_size * len(exemplars))
        objective = Objective("ed", NEW, _classification, sharpness_aware=True)
        return context.stage_on(self.with_negatives(exemplars, negatives), [objective], _BALANCED_EPOCHS)


def _classification(view: View) -> Terms:
    output, batch = view[NEW]
    return {"loss/balanced": Term(losses.classification(output.logits, batch.labels))}


class BiasCorrection(Rebalancer):
    """BiC (Wu et al., CVPR 2019): the new types' logits become a·s + b, fitted on held-out rows."""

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
        return self.some_negatives(negatives, min(mentions, len(negatives) // (2 * _NEGATIVES_PER_MENTION)))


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
