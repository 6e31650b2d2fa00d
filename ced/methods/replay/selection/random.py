"""Exemplars drawn at random, which is the usual ablation of a selection rule."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ced.lazy import torch
from ced.methods.custom.views import Rows
from ced.methods.replay.selection.base import BaseSelection

if TYPE_CHECKING:
    from torch import Tensor


class Random(BaseSelection):
    def choose_exemplars(self, rows: Rows, count: int) -> Tensor:
        return torch.randperm(len(rows.labels))[:count]
