"""Three baselines' answers to a classifier that leans towards the newest types: iCaRL, EEIL and BiC."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional

from ced.data.corpus import NA
from ced.data.tasks import Examples
from ced.methods import losses
from ced.methods.context import TaskContext
from ced.methods.contract import NEW, Batch, Batches, BatchSampler, Objective, Stage, Term, Terms, View
from ced.methods.memory import choose_exemplars
from ced.model.hardware import send
from ced.model.source import ROWS_PER_PASS, infer

_NEGATIVES_PER_MENTION = 4
_BALANCED_EPOCHS = 5
_HELD_OUT_SHARE = 0.1
# Keeps BiC's fit finite where the held-out rows can be told apart without error.
_PULL_TO_IDENTITY = 1e-3


@dataclass
class Rebalancer:
    """This one leaves the classifier as it was trained."""

    context: TaskContext

    @property
    def held_out(self) -> int:
        """How many of each old type's exemplars, the last ones, are not replayed."""
        return 0

    def training_examples(self) -> Examples:
        return self.context.task.train

    def prepare_to_predict(self) -> None: ...

    def further_stage(self) -> Stage | None:
        return None

    def end(self) -> None: ...

    def _some_negatives(self, rows: np.ndarray, mentions: int) -> np.ndarray:
        order = torch.randperm(len(rows), generator=self.context.randomness.rng("negatives"))
        return np.sort(rows[order[: _NEGATIVES_PER_MENTION * mentions].numpy()])

    def _with_negatives(self, mentions: dict[str, Tensor], negatives: np.ndarray) -> Batch:
        inputs, labels = self.context.labelled(mentions)
        inputs = torch.cat([inputs, self.context.source.inputs(negatives)])
        return Batch(inputs, functional.pad(labels, (0, len(negatives)), value=NA))


class ClassMeans(Rebalancer):
    """iCaRL: the nearest mean h decides. A type's is its exemplars', and NA's that of all true negatives."""

    def prepare_to_predict(self) -> None:
        context, detector = self.context, self.context.learner.detector
        means = detector.classifier.new_full(
            (1 + len(context.class_of), detector.classifier.shape[1]), torch.nan
        )
        if len(negatives := context.task.true_negatives):
            total = sum(
                context.observe(inputs).hidden.sum(dim=0) for inputs in context.source.passes(negatives)
            )
            means[NA] = total / len(negatives)
        for name, inputs in (
            context.learner.exemplars | choose_exemplars(context, dict(context.to_remember()))
        ).items():
            means[context.class_of[name]] = context.observe(inputs).hidden.mean(dim=0)
        detector.class_means = means


class BalancedFinetuning(Rebalancer):
    """EEIL: after each task but the first, train on the memory and four times as many true negatives."""

    def further_stage(self) -> Stage | None:
        context, settings = self.context, self.context.settings
        exemplars = {
            name: context.learner.exemplars[name]
            for name in context.class_of
            if name in context.learner.exemplars
        }
        if not (context.old_types and exemplars):
            return None
        negatives = self._some_negatives(context.task.true_negatives, settings.memory.size * len(exemplars))
        size = (settings.prompts if settings.prompts.enabled else settings.train).batch_size
        objective = Objective("ed", NEW, _plain_classification, sharpness_aware=True)
        return Stage(
            _TableSampler(self._with_negatives(exemplars, negatives), size), [objective], _BALANCED_EPOCHS
        )


class BiasCorrection(Rebalancer):
    """BiC: the new types' logits become a·s + b, fitted on rows of all types that the task left out."""

    @property
    def held_out(self) -> int:
        return max(1, int(_HELD_OUT_SHARE * self.context.settings.memory.size))

    def training_examples(self) -> Examples:
        train = self.context.task.train
        if not self.context.old_types:
            return train
        kept = ~np.isin(train.rows, np.concatenate([*self._held_mentions.values(), self._held_negatives]))
        return Examples(train.rows[kept], train.labels[kept])

    def end(self) -> None:
        context, detector = self.context, self.context.learner.detector
        if not context.old_types:
            return
        mentions = {name: context.learner.exemplars[name][-self.held_out :] for name in self._remembered}
        mentions |= {name: context.source.inputs(rows) for name, rows in self._held_mentions.items()}
        held = self._with_negatives(mentions, self._held_negatives)
        if len(held.labels):
            logits = infer(
                detector, held.inputs.split(ROWS_PER_PASS), len(held.labels), lambda out: out.logits
            )
            detector.correction = fit_correction(
                logits.cpu(), held.labels.cpu(), context.task.first_class
            ).to(logits)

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
        return self._some_negatives(negatives, min(mentions, len(negatives) // (2 * _NEGATIVES_PER_MENTION)))


def fit_correction(logits: Tensor, labels: Tensor, first_new_class: int) -> Tensor:
    """[2, classes]: each logit's scale and shift. The new classes share the pair of least cross-entropy."""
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


def _plain_classification(view: View) -> Terms:
    output, batch = view[NEW]
    return {"loss/balanced": Term(losses.classification(output.logits, batch.labels))}


@dataclass(frozen=True)
class _TableSampler(BatchSampler):
    table: Batch
    batch_size: int

    def epoch(self, rng: torch.Generator) -> Sequence[Tensor]:
        return torch.randperm(len(self.table.labels), generator=rng).split(self.batch_size)

    def draw(self, positions: Tensor) -> Batches:
        positions = send(positions, self.table.labels.device)
        return {NEW: Batch(self.table.inputs[positions], self.table.labels[positions])}

    def fixed_weights(self, batches: Batches) -> dict[str, float]:
        return {"ed": 1.0}


REBALANCERS: dict[str, type[Rebalancer]] = {
    "none": Rebalancer,
    "class_means": ClassMeans,
    "finetune": BalancedFinetuning,
    "bias": BiasCorrection,
}
