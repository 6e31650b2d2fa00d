"""KT (Yu et al., EMNLP 2021): knowledge transfer between old and new event types.

Related types can teach each other, in both directions. From new to old, a row of the task that resembles an
old type also trains that type, with the teacher's sharpened output as its label. From old to new, a new
type's weights start from those of the old types that its mentions resemble, and the more so the rarer it is.
The rest is replay and distillation on 20 exemplars of each type.

Shared parts: `FourObjectives` in `sharpseq.py`, and herding in `replay/selection.py`.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ced.data.sentence import NA
from ced.methods import losses
from ced.methods.context import TaskContext
from ced.methods.losses import Loss
from ced.methods.replay.selection import herd
from ced.models.detector import Output

_EXAMPLES_PER_TYPE = 20


def knowledge_transfer(logits: Tensor, teacher: Tensor) -> Loss:
    """L_kt: L_kd pooled with H(q, σ(s[:K⁻])), q = σ(2s⁻), over the rows in which q_NA < 0.9."""
    plain = losses.distillation(logits, teacher)
    sharpened = (2 * teacher).softmax(dim=1)
    resembles_old = sharpened[:, NA] < 0.9
    return Loss(plain.totals + resembles_old * losses.old_class_entropy(logits, sharpened), 1 + resembles_old)


def transferred_rows(context: TaskContext, rng: torch.Generator) -> Tensor:
    """The classifier's first weights for the task's new types."""
    old_rows = context.learner.detector.classifier.detach()
    mentions = [context.mention_rows(name) for name in context.task.new_types]
    borrowed = old_rows.new_zeros(len(mentions), old_rows.shape[1])
    if seen := [place for place, rows in enumerate(mentions) if len(rows)]:
        outputs = context.observe_each([context.source.inputs(mentions[place]) for place in seen])
        picks = herd([output.hidden for output in outputs], _EXAMPLES_PER_TYPE)
        herded = [(out.logits[own], out.representation[own]) for out, own in zip(outputs, picks, strict=True)]
        examples = Output(*map(torch.cat, zip(*herded, strict=True)))
        borrowed[seen] = borrowed_directions(old_rows, examples).unflatten(0, picks.shape).mean(dim=1)
    return gated(old_rows, borrowed, list(map(len, mentions)), rng)


def gated(old_rows: Tensor, borrowed: Tensor, mentions: Sequence[int], rng: torch.Generator) -> Tensor:
    """Old-to-new initialisation: gate·borrowed + (1 − gate)·noise, with noise of the old rows' mean norm.

    `borrowed` has each new type's mean v over its herded mentions. The gate, 0.25·exp(−0.05·mentions), lets
    only a rare type borrow much. It is shut for a type without mentions.
    """
    radius = old_rows.norm(dim=1).mean()
    noise = torch.randn(borrowed.shape, generator=rng).to(old_rows) * radius / math.sqrt(old_rows.shape[1])
    gates = old_rows.new_tensor([[0.25 * math.exp(-0.05 * count) if count else 0] for count in mentions])
    return gates * borrowed + (1 - gates) * noise


def borrowed_directions(old_rows: Tensor, examples: Output) -> Tensor:
    """v = ½p̃₀·r·h/‖h‖ + (1 − ½p̃₀)·Σⱼ p̃ⱼ/(1 − p̃₀)·wⱼ for each example, with r the old rows' mean norm."""
    likely = _likely_classes(examples.logits.softmax(dim=1))
    na, types = likely[:, :1], likely[:, 1:]
    own = old_rows.norm(dim=1).mean() * torch.nn.functional.normalize(examples.hidden, dim=1)
    # The sum is 1 − p̃₀, without the cancellation that float32 suffers when p̃₀ is near 1.
    borrowed = types / types.sum(dim=1, keepdim=True).clamp(min=1e-8) @ old_rows
    return na / 2 * own + (1 - na / 2) * borrowed


def _likely_classes(probabilities: Tensor) -> Tensor:
    """p̃: the fewest most probable classes, two at least, that hold 0.9 of the mass; and NA."""
    ranked, classes = probabilities.sort(dim=1, descending=True)
    needed = ranked.cumsum(dim=1) - ranked < 0.9
    needed[:, :2] = True
    kept = torch.zeros_like(needed).scatter(1, classes, needed)
    kept[:, NA] = True
    return torch.nn.functional.normalize(probabilities * kept, p=1, dim=1)
