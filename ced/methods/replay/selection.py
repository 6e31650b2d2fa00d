"""How exemplars are chosen: `memory.selection`."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import functional

from ced.methods.context import TaskContext
from ced.methods.custom import Rows, Selection
from ced.methods.custom.viewing import Views
from ced.methods.replay.padding import padded
from ced.models.detector import SpanDetector

Labelled = tuple[Tensor, Tensor]

_HELD_SHARE_OF_MEMORY = 0.1


class BaseSelection(Selection):
    def choose(self, context: TaskContext, mentions: dict[str, Tensor], count: int) -> list[Tensor]:
        """The picks of each of a task's types, from their inputs."""
        views = Views(context)
        shown = (views.of_type(name, inputs) for name, inputs in mentions.items())
        return [torch.as_tensor(self.choose_exemplars(rows, count)) for rows in shown]


class RandomSelection(BaseSelection):
    def choose_exemplars(self, rows: Rows, count: int) -> Tensor:
        return torch.randperm(len(rows.labels))[:count]


class Herding(BaseSelection):
    """Welling (ICML 2009): the exemplars whose mean stays nearest to the type's mean."""

    def choose(self, context: TaskContext, mentions: dict[str, Tensor], count: int) -> list[Tensor]:
        outputs = context.observe_each(list(mentions.values()))
        return list(herd([output.hidden for output in outputs], count).cpu())

    def choose_exemplars(self, rows: Rows, count: int) -> Tensor:
        return herd([rows.representation.relu()], count)[0]


def herd(hidden: Sequence[Tensor], count: int) -> Tensor:
    """[types, count] indices. A type's k-th is the unused row x that minimises ‖k·μ − h(x) − Σ_picked h‖².

    With fewer rows than `count`, the picks repeat in a cycle.
    """
    found = torch.empty(len(hidden), count, dtype=torch.long, device=hidden[0].device)
    for places, centred, _, is_real in padded(hidden):
        # Once centred, the distance is ‖h(x) + Σ_picked h‖²; its last term is the same for every x.
        costs, picks = centred.square().sum(dim=2).masked_fill_(~is_real, torch.inf)[:, None], []
        for _ in range(min(count, centred.shape[1])):
            picks.append(pick := costs.argmin(dim=2, keepdim=True))
            picked = centred.gather(1, pick.expand(-1, -1, centred.shape[2]))
            costs.baddbmm_(picked, centred.mT, alpha=2).scatter_(2, pick, torch.inf)
        cycle = torch.arange(count, device=found.device) % is_real.sum(dim=1, keepdim=True)
        found[places] = torch.cat(picks, dim=2)[:, 0].gather(1, cycle)
    return found


class Influence(BaseSelection):
    """Sun et al. (NeurIPS 2022): the mention of lowest influence in each cluster of hidden vectors."""

    def choose(self, context: TaskContext, mentions: dict[str, Tensor], count: int) -> list[Tensor]:
        candidates, detector = context.labelled(mentions), context.learner.detector
        found = [influence(detector, candidates, held) for held in _held_sets(context, len(mentions), count)]
        by_type = fuse(*found).cpu().split([len(inputs) for inputs in mentions.values()])
        self._by_class = dict(zip(map(context.class_of.get, mentions), by_type, strict=True))
        return super().choose(context, mentions, count)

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
