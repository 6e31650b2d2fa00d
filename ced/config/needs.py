"""What a setting can depend on. The ignored keys and the conflicts follow from these declarations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Need:
    """A condition on the settings."""

    is_met: Callable[[Any], bool]
    # The reason to give when it is not met, such as "memory.size is 0". {s} stands for the settings.
    otherwise: str
    # For a conflict's message: what is needed, how to get it, and the keys that may be to blame.
    what: str = ""
    fix: str = ""
    keys: tuple[str, ...] = ()

    def reason(self, settings: Any) -> str:
        return self.otherwise.format(s=settings)


class ActsIf:
    """Marks a setting that is ignored unless all these needs are met."""

    def __init__(self, *needs: Need):
        self.needs = needs


class Requires:
    """Marks a setting that may leave its default only if all these needs are met."""

    def __init__(self, *needs: Need):
        self.needs = needs


class BackboneKind(NamedTuple):
    """A way to run the encoder. Its `name` is a key of `methods.backbones.BACKBONES`."""

    name: str
    # If span vectors change after the first task: the cause, and how to get fixed ones.
    changes_features: str = ""
    to_fix_features: str = ""

    @property
    def has_fixed_features(self) -> bool:
        return not self.changes_features

    @property
    def positions_per_type(self) -> int:
        """How many of the encoder's positions each type takes from a sentence."""
        return int(self.name == "prompts")


CACHED, TUNED_ONCE = BackboneKind("cached"), BackboneKind("tuned_once")
PROMPTED = BackboneKind("prompts", "prompts change them at every step")
TUNED = BackboneKind(
    "tuned", "the encoder is tuned in every task", "Switch it off, or set encoder.tuned_tasks=first."
)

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
    lambda s: s.prompts.enabled,
    "prompts.enabled is false",
    "steps that are weighed sentence by sentence",
    "Set prompts.enabled=true, or choose another value.",
    _BACKBONE_KEYS,
)
SPAN_STEPS = Need(
    lambda s: not s.prompts.enabled,
    "with prompts a step has prompts.batch_size whole sentences, and replays about one exemplar",
    "steps of spans with a replay of every old type",
    keys=_BACKBONE_KEYS,
)
