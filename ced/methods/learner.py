"""All that passes from one task to the next."""

from dataclasses import dataclass, field

from torch import Tensor

from ced.methods.mixture import Mixture
from ced.model.detector import Detector


@dataclass
class Learner:
    detector: Detector
    # The types that each task so far brought. In this order they are the classes 1, 2, ...
    tasks: list[tuple[str, ...]] = field(default_factory=list)
    # By type name. A type without a training mention has no entry.
    exemplars: dict[str, Tensor] = field(default_factory=dict)
    mixtures: dict[str, Mixture] = field(default_factory=dict)
    # AdamW's state by parameter name, if the method carries it on.
    moments: dict[str, dict[str, Tensor]] = field(default_factory=dict)

    @property
    def types(self) -> list[str]:
        return [name for task in self.tasks for name in task]
