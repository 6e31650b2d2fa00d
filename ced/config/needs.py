"""What a setting or a component can depend on. Ignored keys and conflicts follow from these."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ced.config.schema import Settings


@dataclass(frozen=True)
class Need:
    is_met: Callable[[Settings], bool]
    # What is the case when it is not met. {s} stands for the settings.
    otherwise: str
    # For a conflict's message: what is needed, how to get it, and the keys that may be to blame.
    what: str = ""
    fix: str = ""
    keys: tuple[str, ...] = ()

    def reason(self, settings: Settings) -> str:
        return self.otherwise.format(s=settings)


class ActsIf:
    """Marks a setting that is ignored unless all these needs are met."""

    def __init__(self, *needs: Need):
        self.needs = needs


class Requires:
    """Marks a setting that may leave its default only if all these needs are met."""

    def __init__(self, *needs: Need):
        self.needs = needs


_BACKBONE_KEYS = ("prompts.enabled", "encoder.tuning", "encoder.tuned_tasks")
_NO_MEMORY = ("memory.size is 0", "exemplars", "Switch it off, or keep some.", ("memory.size",))

LATER_TASKS = Need(lambda s: not s.learns_one_task, "there is one task")
EXEMPLARS = Need(lambda s: s.memory.size > 0, *_NO_MEMORY)
# For what uses exemplars only from the second task on.
OLD_EXEMPLARS = Need(lambda s: s.memory.size > 0 or s.learns_one_task, *_NO_MEMORY)
OLD_ROWS = Need(lambda s: s.replays, *_NO_MEMORY)
FIXED_FEATURES = Need(
    lambda s: s.backbone.has_fixed_features,
    "{s.backbone.changes_features}",
    "fixed span vectors",
    "{s.backbone.to_fix_features}",
    _BACKBONE_KEYS,
)
PROMPTS = Need(
    lambda s: s.backbone.steps_by_sentence,
    "prompts.enabled is false",
    "steps that are weighed sentence by sentence",
    "Set prompts.enabled=true, or choose another value.",
    _BACKBONE_KEYS,
)
SPAN_STEPS = Need(
    lambda s: not s.backbone.steps_by_sentence,
    "with prompts a step has prompts.batch_size whole sentences, and replays about one exemplar",
    "steps of spans with a replay of every old type",
    "Switch it off, or use esco-sharpseq, which has ESCO's losses and no prompts.",
    _BACKBONE_KEYS,
)
