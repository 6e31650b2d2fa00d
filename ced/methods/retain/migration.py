"""Kept labels for a model of format 3, from the anchors of its terms and from its corrections."""

import torch
from torch import Tensor

from ced.data.corpus import NA
from ced.methods.background import Background
from ced.methods.learner import Learner
from ced.methods.retain.labels import EVERY_CLASS, KeptLabels, Labels
from ced.models.kernel import Kernel, averaged_halves, from_bytes

_POWER_OF_NARROW_TERMS = 16
_SAMPLE = 1024


def with_powers(layout: Tensor) -> Tensor:
    """Format 3 has each term's class, anchors, mentions, negatives, and whether it is narrow."""
    return torch.cat([layout[:, :2], torch.where(layout[:, 4:] > 0, _POWER_OF_NARROW_TERMS, 1)], dim=1)


def recover_labels(learner: Learner, layout: Tensor | None) -> None:
    """The model predicts as before. Its next update refits its terms from these labels."""
    learner.state.pop("rule", None)
    corrections, kernel = learner.state.pop("corrections", None), learner.detector.kernel
    if kernel is None or layout is None or not (len(layout) or corrections):
        learner.detector.kernel = None
        return
    kept, parts = KeptLabels(learner), []
    for term, (mentions, negatives) in zip(kernel.terms, layout[:, 2:4].tolist(), strict=True):
        if mentions >= 0:  # The term is all that scores its class, and its first anchors are its examples.
            kept.mark_untrained([term.label])
            vectors = _vectors_at(from_bytes(term.anchors[: mentions + negatives]), kernel, learner)
            labels = torch.tensor([term.label] * mentions + [NA] * negatives, dtype=torch.long)
            parts.append(
                (vectors, labels, EVERY_CLASS * (labels != NA), torch.full_like(labels, -term.label))
            )
    if corrections:
        labels = corrections["labels"]
        alone = -len(learner.types) - 1 - torch.arange(len(labels))
        parts.append((corrections["inputs"], labels, torch.full_like(labels, EVERY_CLASS), alone))
    if parts:
        columns = [torch.cat(column) for column in zip(*parts, strict=True)]
        kept.add(Labels._make([*columns, -1 - torch.arange(len(columns[0]))]))


def _vectors_at(points: Tensor, kernel: Kernel, learner: Learner) -> Tensor:
    """Return vectors that have these points.

    A point leaves out much of its vector, which a new space needs. The nearest exemplar supplies that part.
    """
    ordinary = Background(learner).vectors(slice(_SAMPLE)).chunk(2, dim=1)[0]
    by_layer = (ordinary[:, : len(kernel.centre)] - kernel.centre).unflatten(1, (kernel.layers, -1))
    projection = kernel.projection.float()
    lengths = (by_layer.transpose(0, 1) @ projection).norm(dim=2).mean(dim=1)
    vectors = ordinary.mean(dim=0).repeat(len(points), 1)
    vectors[:, : len(kernel.centre)] = kernel.centre
    if learner.exemplars:
        exemplars = torch.cat(list(learner.exemplars.values()))
        known = kernel.place(exemplars)
        nearest = (points @ known.T).argmax(dim=1)
        vectors, points = averaged_halves(exemplars[nearest]), points - known[nearest]
    parts = points.unflatten(1, (kernel.layers, -1)) * lengths[:, None] * kernel.layers**0.5
    steps = (parts.transpose(0, 1) @ torch.linalg.pinv(projection)).transpose(0, 1).flatten(1)
    vectors[:, : len(kernel.centre)] += steps
    return vectors.repeat(1, 2)
