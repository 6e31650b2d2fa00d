"""A combiner as the step calls it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from ced.config.needs import SPAN_STEPS, Need
from ced.lazy import torch
from ced.methods.component import Component
from ced.methods.custom.parts import Combiner

if TYPE_CHECKING:
    from torch import Tensor

# A method with code may bring objectives of its own, in the first task too.
_LATER_TASKS = Need(lambda s: s.has_code or not s.learns_one_task, "there is one task")
_SEVERAL_OBJECTIVES = Need(
    lambda s: s.has_code or s.replays or s.distillation.adds_objectives, "there is one objective"
)


class Combination(NamedTuple):
    # The objectives' weights: as the combiner found them, on the shared layers, and on the other weights.
    alpha: list[float]
    trunk: list[float]
    classifier: list[float]
    # False if a zero gradient was left out, or the combiner had no answer.
    solved: bool


class BaseCombiner(Component, Combiner):
    needs: ClassVar[tuple[Need, ...]] = (SPAN_STEPS,)
    acts_if = (_LATER_TASKS, _SEVERAL_OBJECTIVES)
    # False if the step may skip the Gram matrix, and sum the objectives before one backward pass.
    reads_gradients: ClassVar[bool] = True
    # Whether the step for a GPU has kernels that do its work.
    runs_on_device: ClassVar[bool] = False

    def combine(self, gram: Tensor, names: Sequence[str]) -> Combination:
        """A zero gradient gets the weight 0. Where the rule has no answer, the rest get their mean."""
        alpha, present, solved = gram.new_zeros(len(gram)), gram.diagonal() > 0, False
        if gram.isfinite().all() and present.any():
            named = [name for name, is_present in zip(names, present, strict=True) if is_present]
            found = self.weigh_objectives(gram[present][:, present], named)
            solved = bool(found.isfinite().all() and found.any())
            alpha[present] = found if solved else 1 / len(named)
        return Combination(alpha.tolist(), alpha.tolist(), alpha.tolist(), solved and bool(present.all()))


class Fixed(BaseCombiner):
    summary = "the method's own weights"
    needs = ()
    reads_gradients = False
    runs_on_device = True

    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        return torch.ones_like(gram[0])


def normalised(gram: Tensor) -> Tensor:
    """For a rule that does not depend on the gradients' overall scale, but whose tolerances would."""
    return gram / gram.max()
