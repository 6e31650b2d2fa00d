"""One run on several devices. With one rank, nothing here changes anything.

Every rank draws the same batches and computes a share of their rows. Sums, not means, are then joined, so
the update is that of one rank on the whole batch. DDP is not used: it would leave `autograd.grad` and SAM's
second pass unsynchronised, without an error.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import torch
from torch import Tensor, nn

from ced.methods.contract import NEW, REPLAY, Batch, Batches
from ced.methods.losses import Loss
from ced.methods.optim.sam import Gradient
from ced.training.accelerator import Accelerator

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    accelerator: Accelerator

    @property
    def count(self) -> int:
        return self.accelerator.num_processes

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, which alone writes and logs."""
        return self.accelerator.is_main_process

    def own(self, purpose: str) -> str:
        """The name of a random stream that differs between ranks."""
        return purpose if self.is_main else f"{purpose} of rank {self.accelerator.process_index}"

    def broadcast(self, value: T) -> T:
        """Rank 0's value. Ranks that decided for themselves could part ways over a rounding, and hang."""
        values = [value]
        if self.count > 1:
            torch.distributed.broadcast_object_list(values, src=0)
        return values[0]

    def equalise(self, module: nn.Module) -> None:
        """Give every rank the weights of rank 0."""
        if self.count > 1:
            for tensor in module.state_dict().values():
                torch.distributed.broadcast(tensor, src=0)

    def share(self, batches: Batches) -> Batches:
        """This rank's rows. A batch that all ranks take whole keeps its mean, as its weight grows too."""
        if self.count == 1:
            return batches
        # `partners` points into the replayed rows, so these must keep their places.
        whole = {REPLAY} if batches[NEW].partners is not None else set()
        return {
            name: batch if name in whole or len(batch.labels) < self.count else self._rows_of(batch)
            for name, batch in batches.items()
        }

    def means(self, losses: Sequence[Loss]) -> list[Tensor]:
        """Each loss's mean over the rows of all ranks, with the gradient of this rank's rows alone."""
        if self.count == 1 or not losses:
            return [loss.mean for loss in losses]
        totals = torch.stack([loss.totals.sum() for loss in losses])
        weights = [
            totals.new_tensor(len(loss.totals)) if loss.weights is None else loss.weights.sum().to(totals)
            for loss in losses
        ]
        sums = torch.stack([totals.detach(), torch.stack(weights)])
        all_totals, all_weights = self.accelerator.reduce(sums, "sum")
        return list((all_totals + (totals - totals.detach())) / (all_weights + (all_weights == 0)))

    def summed(self, gradients: dict[str, Gradient]) -> dict[str, Gradient]:
        """Each gradient's sum over the ranks, in one exchange."""
        if self.count == 1 or not gradients:
            return gradients
        parts = [part for gradient in gradients.values() for part in gradient]
        flat = self.accelerator.reduce(torch.cat([part.flatten() for part in parts]), "sum")
        pieces = flat.split([part.numel() for part in parts])
        shaped = (piece.view(part.shape) for piece, part in zip(pieces, parts, strict=True))
        return {name: list(islice(shaped, len(gradient))) for name, gradient in gradients.items()}

    def _rows_of(self, batch: Batch) -> Batch:
        index = self.accelerator.process_index
        return Batch._make(None if rows is None else rows.tensor_split(self.count)[index] for rows in batch)
