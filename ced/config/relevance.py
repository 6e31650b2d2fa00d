"""Which settings can change a run's result, given the others. This follows from their declarations."""

from collections.abc import Iterable

from ced.config.choices import ChoiceTable
from ced.config.needs import ActsIf
from ced.config.own_code import OPTIONS
from ced.config.schema import Settings, marked

_ACTS_IF = {key: mark.needs for key, mark in marked(ActsIf).items()}
_CHOICES = marked(ChoiceTable)


def ignored_keys(settings: Settings, given: Iterable[str] = ()) -> dict[str, str]:
    """The keys that this run's method ignores, each with the reason. `given` are the user's keys."""
    chosen = {key: choices[settings.value(key)].acts_if for key, choices in _CHOICES.items()}
    ignored = {}
    for key, needs in (_ACTS_IF | chosen).items():
        for need in needs:
            if not need.is_met(settings):
                ignored[key] = need.reason(settings)
                break
    if not settings.has_code:  # Runs of format 1 may hold the options of another method in their sweep.
        ignored |= {OPTIONS + name: "the method has no options" for name in settings.options}
    for key in given:
        if key.startswith(OPTIONS) and key.removeprefix(OPTIONS) not in settings.options:
            ignored[key] = "the method has no such option"
    return ignored


def is_bookkeeping(key: str) -> bool:
    """Whether the key says only where and how a run works and logs, not what it computes."""
    return key.startswith("wandb.") or key in ("train.device", "train.capture", "prompts.checkpointing")
