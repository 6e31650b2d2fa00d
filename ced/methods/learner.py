"""All that passes from one task to the next."""

from dataclasses import dataclass, field

from torch import Tensor

from ced.data.conventions import Conventions
from ced.models.detector import SpanDetector


@dataclass
class Learner:
    detector: SpanDetector
    # The types that each task so far brought. In this order they are the classes 1, 2, ...
    tasks: list[tuple[str, ...]] = field(default_factory=list)
    # By type name. A type without a training mention has no entry.
    exemplars: dict[str, Tensor] = field(default_factory=dict)
    # How many training mentions each type had, where replay follows that.
    mentions: dict[str, int] = field(default_factory=dict)
    # The named tensors of each component that keeps any, on the CPU.
    state: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    # AdamW's state by parameter name, if the method carries it on.
    moments: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    conventions: Conventions = field(default_factory=Conventions)

    @property
    def types(self) -> list[str]:
        return [name for task in self.tasks for name in task]
