"""What updates add to a detector's logits: sums of similarities to stored spans."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_DIMENSIONS_PER_LAYER = 192
# Times the mean variance. Without it, whitening would blow up the directions that are only noise.
_WHITENING_RIDGE = 3


def similarity(points: Tensor, anchors: Tensor) -> Tensor:
    """[points, anchors]. Squaring leaves little of the cosines between unrelated spans."""
    return (points @ anchors.T).relu().square()


def sharpened(similarities: Tensor, power: Tensor | int) -> Tensor:
    # Without the floor, a high power gives denormal numbers, which are very slow to multiply.
    return similarities.clamp(min=0.125) ** power


def averaged_halves(vectors: Tensor) -> Tensor:
    first, last = vectors.chunk(2, dim=-1)
    return first.lerp(last, 0.5)


def to_bytes(points: Tensor) -> Tensor:
    """A point has the length 1, so its direction is all there is to store."""
    return (127 * functional.normalize(points, p=torch.inf, dim=1)).round().to(torch.int8)


def from_bytes(anchors: Tensor) -> Tensor:
    return functional.normalize(anchors.float(), dim=1)


class KernelTerm(NamedTuple):
    """Adds similarity(z, anchors)^power·weights + z·direction + bias to the logit of one class."""

    label: int
    anchors: Tensor
    weights: Tensor
    direction: Tensor
    bias: float = 0
    # A high one makes the term reach only spans that are nearly its anchors.
    power: int = 1


class Kernel(nn.Module):
    """The space in which spans are compared, and the terms. A change makes a new one."""

    centre: Tensor
    projection: Tensor
    anchors: Tensor
    weights: Tensor
    directions: Tensor
    biases: Tensor
    # For each term: its label, its number of anchors, and its power.
    layout: Tensor
    _points: Tensor
    _narrow: Tensor
    _powers: Tensor
    _to_classes: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]):
        super().__init__()
        for name in ("centre", "projection", "anchors", "weights", "directions", "biases", "layout"):
            self.register_buffer(name, tensors[name])
        labels, sizes = self.layout[:, 0].cpu(), self.layout[:, 1].cpu()
        # All the terms as one linear map of the similarities, the point and 1.
        columns = torch.eye(1 + max(labels.tolist(), default=0))[labels].to(self.weights.device)
        by_anchor = columns.repeat_interleave(sizes.to(columns.device), dim=0) * self.weights[:, None]
        table = torch.cat([by_anchor, self.directions.T @ columns, self.biases[None] @ columns])
        self.register_buffer("_points", from_bytes(self.anchors), persistent=False)
        powers = self.layout[:, 2].cpu().repeat_interleave(sizes)
        self.register_buffer("_narrow", (powers > 1).nonzero()[:, 0].to(columns.device), persistent=False)
        self.register_buffer("_powers", powers[powers > 1].float().to(columns.device), persistent=False)
        self.register_buffer("_to_classes", table, persistent=False)

    @staticmethod
    def fitted_to(vectors: Tensor, layers: int, left_out: int = 0) -> "Kernel":
        """One without terms, whose space whitens each layer's part of these span vectors.

        It ignores the last `left_out` parts, which describe a span's neighbours.
        """
        rows = averaged_halves(vectors).unflatten(1, (layers + left_out, -1))[:, :layers].flatten(1)
        variances, means = torch.var_mean(rows, dim=0, correction=0)
        scales = variances.clamp(min=1e-4 * float(variances.mean()) or 1).rsqrt().view(layers, -1, 1)
        parts = (rows - means).unflatten(1, (layers, -1)).permute(1, 2, 0) * scales
        spreads, axes = torch.linalg.eigh(parts @ parts.mT / len(rows))
        whitening = axes * (spreads[:, None] + _WHITENING_RIDGE).rsqrt()
        projection = (scales * whitening)[:, :, -_DIMENSIONS_PER_LAYER:]
        projection = projection / projection.abs().amax(dim=(1, 2), keepdim=True)
        return Kernel.of(means, projection.half().contiguous())

    @property
    def layers(self) -> int:
        return len(self.projection)

    @property
    def terms(self) -> list[KernelTerm]:
        """On the CPU."""
        layout = self.layout.tolist()
        sizes = [size for _, size, *_ in layout]
        anchors, weights = self.anchors.cpu().split(sizes), self.weights.cpu().split(sizes)
        parts = zip(layout, anchors, weights, self.directions.cpu(), self.biases.tolist(), strict=False)
        return [
            KernelTerm(label, points, own_weights, direction, bias, power)
            for (label, _, power), points, own_weights, direction, bias in parts
        ]

    def with_terms(self, terms: Sequence[KernelTerm]) -> "Kernel":
        return Kernel.of(self.centre.cpu(), self.projection.cpu(), terms).to(self.centre.device)

    def place(self, vectors: Tensor) -> Tensor:
        """Points of length 1, in which each layer has an equal share."""
        rows = averaged_halves(vectors)[:, : len(self.centre)]
        parts = (rows - self.centre).unflatten(1, (self.layers, -1)).transpose(0, 1)
        points = functional.normalize(parts @ self.projection.float(), dim=2)
        return points.transpose(0, 1).flatten(1) / self.layers**0.5

    def forward(self, vectors: Tensor, logits: Tensor) -> Tensor:
        return self.added_at(self.place(vectors), logits) if len(self.layout) else logits

    def added_at(self, points: Tensor, logits: Tensor) -> Tensor:
        inputs = torch.cat([similarity(points, self._points), points], dim=1)
        inputs = inputs.index_copy(1, self._narrow, sharpened(inputs[:, self._narrow], self._powers))
        added = torch.addmm(self._to_classes[-1], inputs, self._to_classes[:-1])
        return logits + functional.pad(added, (0, logits.shape[1] - added.shape[1]))

    @staticmethod
    def of(centre: Tensor, projection: Tensor, terms: Sequence[KernelTerm] = ()) -> "Kernel":
        none = torch.empty(0, projection.shape[0] * projection.shape[2])
        layout = [(t.label, len(t.anchors), t.power) for t in terms]
        return Kernel(
            {
                "centre": centre,
                "projection": projection,
                "anchors": torch.cat([none.to(torch.int8), *(term.anchors for term in terms)]),
                "weights": torch.cat([none[:, 0], *(term.weights for term in terms)]),
                "directions": torch.cat([none, *(term.direction[None] for term in terms)]),
                "biases": torch.tensor([float(term.bias) for term in terms]),
                "layout": torch.tensor(layout, dtype=torch.long).view(-1, 3),
            }
        )
