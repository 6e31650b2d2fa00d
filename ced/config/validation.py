"""The checks that the schema leaves out, so that a stored run opens whatever its values."""

from collections.abc import Iterator
from typing import Any

from ced.config.choices import ChoiceTable
from ced.config.entries import Entries, blaming
from ced.config.needs import Need, Requires
from ced.config.relevance import ignored_keys
from ced.config.schema import FIELDS, Settings, marked
from ced.errors import UserError

_CHOICES, _REQUIRES = marked(ChoiceTable), marked(Requires)
# Each limit is far above real use, and below what no machine could hold.
_LIMITS = {
    "head.width": 65_536,
    "head.depth": 1000,
    "encoder.lora_rank": 65_536,
    "memory.size": 1_000_000,
    "memory.draw": 1_000_000,
    "generator.ratio": 1_000_000,
    "generator.components": 1_000_000,
    "background.size": 100_000_000,
    "train.epochs": 100_000_000,
    "train.min_steps": 1_000_000_000,
}
# Torch holds no larger whole number, and float32 ends soon after the other.
_MAX_WHOLE, _MAX_REAL = 2**63 - 1, 1e36


def require_compatible(entries: Entries, settings: Settings) -> None:
    """Refuse a combination of settings that has no meaning."""
    for key, need in _conflicts(settings):
        value = settings.flat()[key]
        choice = key if value is True else f"{key}={value}"
        fix = _prompts_advice(settings) if _blames_prompts(need, settings) else need.fix.format(s=settings)
        with blaming(entries, key, *need.keys, "method"):
            raise UserError(f"{choice} needs {need.what}, but {need.reason(settings)}. {fix}")


def _conflicts(settings: Settings) -> Iterator[tuple[str, Need]]:
    values = {key: settings.value(key) for key in _CHOICES | _REQUIRES}
    chosen = {key: choices[values[key]].needs for key, choices in _CHOICES.items()}
    changed = {key: mark.needs for key, mark in _REQUIRES.items() if values[key] != FIELDS[key].default}
    for key, needs in (chosen | changed).items():
        yield from ((key, need) for need in needs if not need.is_met(settings))


def _blames_prompts(need: Need, settings: Settings) -> bool:
    return settings.prompts.enabled and "prompts.enabled" in need.keys


def _prompts_advice(settings: Settings) -> str:
    """Name every setting that prompts rule out, so that following the advice meets no further refusal."""
    ruled_out = dict.fromkeys(key for key, need in _conflicts(settings) if _blames_prompts(need, settings))
    overrides = " ".join(f"{key}={str(FIELDS[key].default).lower()}" for key in ruled_out)
    can_do_without = not any(_conflicts(settings.replace({"prompts.enabled": False})))
    return f"To keep the prompts, set {overrides}." + " Or set prompts.enabled=false." * can_do_without


def require_within_limits(entries: Entries, settings: Settings) -> None:
    """Refuse a number that is too large to work with. A seed is only hashed, so it may have any size."""
    for key, entry in entries.items():
        if key != "seed" and key in FIELDS:
            for number in _numbers(settings.value(key)):
                limit = _LIMITS.get(key, _MAX_WHOLE if isinstance(number, int) else _MAX_REAL)
                if abs(number) > limit and key not in ignored_keys(settings):
                    raise UserError(f"{entry.origin}: {key} cannot be '{entry}'. The limit is {limit:,}.")


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, list | tuple):
        yield from (number for item in value for number in _numbers(item))
    elif isinstance(value, int | float):
        yield value
