"""The selection rule that a method brings."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ced.lazy import torch
from ced.methods.custom.views import Rows
from ced.methods.replay.selection.base import BaseSelection

if TYPE_CHECKING:
    from torch import Tensor


class Own(BaseSelection):
    summary = "a method's"

    def choose_exemplars(self, rows: Rows, count: int) -> Tensor:
        picks, mentions = self.method.call_for_tensor("choose_exemplars", rows, count), len(rows.labels)
        is_indices = picks.dim() == 1 and not (picks.is_floating_point() or picks.dtype == torch.bool)
        if not (is_indices and 1 <= len(picks) <= count and ((picks >= 0) & (picks < mentions)).all()):
            raise self.method.error(
                f"choose_exemplars must return from 1 to {count} indices, each from 0 to {mentions - 1}."
            )
        return picks.long()
