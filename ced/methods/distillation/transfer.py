"""KT's new-to-old transfer (Yu et al., EMNLP 2021): rows that resemble an old type also train that type."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ced.methods import losses
from ced.methods.distillation.plain import Plain

if TYPE_CHECKING:
    from torch import Tensor


class Transfer(Plain):
    summary = "KT's"

    def new_loss(self, logits: Tensor, teacher: Tensor) -> losses.Loss:
        return losses.knowledge_transfer(logits, teacher)
