"""Which settings can change a run's result, given the others. This follows from their declarations."""

from collections.abc import Iterable, Iterator

from ced.config.needs import ActsIf, Need
from ced.config.schema import FIELDS, Settings
from ced.methods.registry import REGISTRIES

OPTIONS = "options."

_ACTS_IF = {
    key: mark.needs for key, field in FIELDS.items() for mark in field.metadata if isinstance(mark, ActsIf)
}


def ignored_keys(settings: Settings, given: Iterable[str] = ()) -> dict[str, str]:
    """The keys that this run's method ignores, each with the reason. `given` are the user's keys."""
    ignored: dict[str, str] = {}
    for key, reason in _reasons(settings):
        ignored.setdefault(key, reason)
    for key in given:
        if key.startswith(OPTIONS) and key.removeprefix(OPTIONS) not in settings.options:
            ignored[key] = "the method has no such option"
    return ignored


def is_bookkeeping(key: str) -> bool:
    """Whether the key says only where and how a run works and logs, not what it computes."""
    return key.startswith("wandb.") or key in ("train.device", "train.capture", "prompts.checkpointing")


def _reasons(settings: Settings) -> Iterator[tuple[str, str]]:
    def unmet(key: str, needs: Iterable[Need]) -> Iterator[tuple[str, str]]:
        return ((key, need.reason(settings)) for need in needs if not need.is_met(settings))

    for key, needs in _ACTS_IF.items():
        yield from unmet(key, needs)
    for registry in REGISTRIES:
        chosen, section = registry.chosen(settings), registry.key.partition(".")[0]
        yield from unmet(registry.key, chosen.acts_if)
        for name in (name for kind in registry.values() for name in kind.Options.model_fields):
            if name not in chosen.Options.model_fields:
                yield f"{section}.{name}", f"{registry.key} is {registry.name(settings)}"
    if not settings.has_code:  # Runs of format 1 may hold the options of another method in their sweep.
        yield from ((OPTIONS + name, "the method has no options") for name in settings.options)
