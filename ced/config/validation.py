"""The checks that the schema leaves out, so that a stored run opens whatever its values."""

from collections.abc import Iterator
from typing import Any

from ced.config.choices import ChoiceTable
from ced.config.entries import Entries, blaming
from ced.config.keys import OPTIONS
from ced.config.needs import Requires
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
    values = settings.flat()
    chosen = {key: choices[values[key]].needs for key, choices in _CHOICES.items()}
    changed = {key: mark.needs for key, mark in _REQUIRES.items() if values[key] != FIELDS[key].default}
    for key, needs in (chosen | changed).items():
        for need in needs:
            if not need.is_met(settings):
                choice = key if values[key] is True else f"{key}={values[key]}"
                fix = need.fix.format(s=settings)
                with blaming(entries, key, *need.keys, "method"):
                    raise UserError(f"{choice} needs {need.what}, but {need.reason(settings)}. {fix}")


def require_within_limits(entries: Entries, settings: Settings) -> None:
    """Refuse a number that is too large to work with. A seed is only hashed, so it may have any size."""
    values, ignored = settings.flat(), ignored_keys(settings)
    for key, entry in entries.items():
        if key != "seed" and not key.startswith(OPTIONS) and key not in ignored:
            for number in _numbers(values.get(key)):
                limit = _LIMITS.get(key, _MAX_WHOLE if isinstance(number, int) else _MAX_REAL)
                if abs(number) > limit:
                    raise UserError(f"{entry.origin}: {key} cannot be '{entry}'. The limit is {limit:,}.")


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, list | tuple):
        yield from (number for item in value for number in _numbers(item))
    elif isinstance(value, int | float):
        yield value
