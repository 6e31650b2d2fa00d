"""How exemplars are chosen: `memory.selection`."""

import warnings

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import functional

from ced.methods.context import TaskContext
from ced.methods.custom import Rows, Selection
from ced.models.detector import SpanDetector

Labelled = tuple[Tensor, Tensor]

_HELD_SHARE_OF_MEMORY = 0.1


class BaseSelection(Selection):
    def prepare(self, context: TaskContext, mentions: dict[str, Tensor], count: int) -> None:
        """Show all the types' inputs to a rule that compares them, before it chooses for each type."""


class RandomSelection(BaseSelection):
    def choose_exemplars(self, rows: Rows, count: int) -> Tensor:
        return torch.randperm(len(rows.labels))[:count]


class Herding(BaseSelection):
    """Welling (ICML 2009): the exemplars whose mean stays nearest to the type's mean."""

    def choose_exemplars(self, rows: Rows, count: int) -> Tensor:
        return herd(rows.representation.relu(), count)


def herd(hidden: Tensor, count: int) -> Tensor:
    """`count` row indices. The k-th is the unused row x that minimises ‖k·μ − h(x) − Σ_picked h‖².

    With fewer rows than `count`, the picks repeat in a cycle.
    """
    rows = hidden.detach().cpu().double().numpy()  # At these sizes, NumPy's calls are faster than torch's.
    centred = rows - rows.mean(axis=0)
    # Once centred, the distance is ‖h(x) + Σ_picked h‖²; its last term is the same for every x.
    costs, picks = np.square(centred).sum(axis=1), []
    for _ in range(min(count, len(centred))):
        picks.append(pick := int(costs.argmin()))
        costs += 2 * (centred @ centred[pick])
        costs[pick] = np.inf
    return torch.tensor(picks)[torch.arange(count) % len(picks)]


class Influence(BaseSelection):
    """Sun et al. (NeurIPS 2022): the mention of lowest influence in each cluster of hidden vectors."""

    def prepare(self, context: TaskContext, mentions: dict[str, Tensor], count: int) -> None:
        candidates, detector = context.labelled(mentions), context.learner.detector
        found = [influence(detector, candidates, held) for held in _held_sets(context, len(mentions), count)]
        by_type = fuse(*found).cpu().split([len(inputs) for inputs in mentions.values()])
        self._by_class = dict(zip(map(context.class_of.get, mentions), by_type, strict=True))

    def choose_exemplars(self, rows: Rows, count: int) -> Tensor:
        influences = self._by_class[int(rows.labels[0])]
        return lowest_of_each_cluster(rows.representation.relu().cpu(), influences, count)


def influence(detector: SpanDetector, candidates: Labelled, held: Labelled) -> Tensor:
    """Iᵢ = −∇ℓᵢ·∇L_held over the head's weights. Negative is helpful.

    That is ℓᵢ's derivative along one direction, so a single forward-mode pass gives it for every i.
    """
    frozen = {name: parameter.detach() for name, parameter in detector.eval().named_parameters()}

    def row_losses(head: dict[str, Tensor], examples: Labelled) -> Tensor:
        logits = torch.func.functional_call(detector, frozen | head, (examples[0],)).logits
        return functional.cross_entropy(logits, examples[1], reduction="none")

    groups = detector.parameter_groups()
    head = {name: frozen[name].clone().requires_grad_() for name in groups.classifier + groups.trunk}
    gradient = torch.autograd.grad(row_losses(head, held).mean(), list(head.values()))
    with torch.no_grad(), forward_ad.dual_level():
        duals = {
            name: forward_ad.make_dual(frozen[name], -part) for name, part in zip(head, gradient, strict=True)
        }
        slopes = forward_ad.unpack_dual(row_losses(duals, candidates)).tangent
    assert slopes is not None
    return slopes


def fuse(new: Tensor, old: Tensor | None = None) -> Tensor:
    """γ·I_old + (1−γ)·I_new for unit vectors, with γ = (I_new − I_old)·I_new / ‖I_new − I_old‖² in [0, 1]."""
    if old is None:
        return new
    new, old = functional.normalize(new, dim=0), functional.normalize(old, dim=0)
    gamma = ((new - old) @ new / (new - old).square().sum().clamp(min=1e-12)).clamp(0, 1)
    return gamma * old + (1 - gamma) * new


def lowest_of_each_cluster(hidden: Tensor, influences: Tensor, count: int) -> Tensor:
    """`count` row indices, the most helpful first. With fewer distinct rows, the picks repeat in a cycle."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Repeated rows leave clusters empty.
        clusters = KMeans(min(count, len(hidden)), n_init=1, random_state=0).fit_predict(hidden.numpy())
    ranked = influences.argsort(stable=True)
    _, firsts = np.unique(clusters[ranked.numpy()], return_index=True)
    return ranked[np.sort(firsts)][torch.arange(count) % len(firsts)]


def _held_sets(context: TaskContext, new_types: int, size: int) -> list[Labelled]:
    """Some of the task's rows, and as many of the memory's: a tenth of it, or of the first memory to come."""
    rng, train, exemplars = context.randomness.rng("influence"), context.task.train, context.learner.exemplars
    count = max(1, round(_HELD_SHARE_OF_MEMORY * size * (len(exemplars) or new_types)))
    chosen = torch.randperm(len(train), generator=rng)[:count].sort().values.numpy()
    held = [
        (
            context.source.inputs(train.rows[chosen]),
            torch.from_numpy(train.labels[chosen]).to(context.source.device),
        )
    ]
    if exemplars:
        inputs, labels = context.labelled(
            {name: exemplars[name] for name in context.old_types if name in exemplars}
        )
        remembered = torch.randperm(len(labels), generator=rng)[:count]
        held.append((inputs[remembered], labels[remembered]))
    return held
