"""The evidence that a span is of a type, given a few of that type's mentions.

Each kind of evidence is linear in the span's point and in its similarities to some anchors. So any weighted
sum of them is one kernel term.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ced.model.kernel import similarity
from ced.updating.surroundings import nearest

NEIGHBOURS = 96
MOST_TYPICAL_MENTIONS = 20
_NEGATIVES = 32
# A neighbour is no sure negative, as the background holds unlabelled mentions of the new type.
_RIDGE_OF_LABELLED, _RIDGE_OF_NEIGHBOURS = 0.5, 2.0


def centre(points: Tensor, layers: int) -> Tensor:
    """[layers, width]: in each row, the direction of the points' mean within one layer."""
    return torch.block_diag(*functional.normalize(points.sum(dim=0).view(layers, -1), dim=1))


@dataclass(frozen=True)
class Evidence:
    anchors: Tensor
    # How many anchors are mentions, and how many negatives. The neighbours come last.
    examples: tuple[int, int]
    # [anchors, kinds] and [width, kinds].
    on_anchors: Tensor
    on_point: Tensor
    # The first kind, the regression, at each neighbour if that were left out.
    left_out: Tensor

    @staticmethod
    def of(
        mentions: Tensor, negatives: Tensor, neighbours: Tensor, unclaimed: Tensor, events: Tensor
    ) -> "Evidence":
        """`unclaimed` is each neighbour's probability of having no old type. `events` is a `centre`."""
        own = centre(mentions, len(events))
        negatives = negatives[nearest(negatives, own.sum(dim=0), _NEGATIVES)]
        anchors, labelled = torch.cat([mentions, negatives, neighbours]), len(mentions) + len(negatives)
        is_mention = (torch.arange(len(anchors)) < len(mentions)).float()

        # More mentions than the rule was fitted for must not make the regression bolder.
        ridge = torch.full([len(anchors)], _RIDGE_OF_NEIGHBOURS)
        ridge[:labelled] = _RIDGE_OF_LABELLED * max(1, len(mentions) / MOST_TYPICAL_MENTIONS)
        inverse = torch.linalg.inv(similarity(anchors, anchors) + ridge.diag())
        regression = inverse @ is_mention

        shares = functional.pad(torch.stack([unclaimed, 1 - unclaimed]) / len(neighbours), (labelled, 0))
        on_anchors = torch.stack([regression, is_mention / len(mentions), *shares], dim=1)
        left_out = -(regression / inverse.diag())[labelled:]
        examples = (len(mentions), len(negatives))
        return Evidence(anchors, examples, on_anchors, torch.cat([own, events]).T, left_out)

    def at(self, points: Tensor) -> Tensor:
        """[points, kinds]."""
        return torch.cat([similarity(points, self.anchors) @ self.on_anchors, points @ self.on_point], dim=1)

    def as_if_unseen(self, points: Tensor) -> Tensor:
        """The same for points that begin with the neighbours, none of which may vouch for itself."""
        values, count = self.at(points), len(self.left_out)
        values[:count, : self.on_anchors.shape[1]] -= self.on_anchors[-count:]
        values[:count, 0] = self.left_out
        return values
