"""The combinations of settings that have no meaning. They follow from the settings' declarations."""

from collections.abc import Iterator

from ced.config.needs import Need, Requires
from ced.config.schema import FIELDS, Settings
from ced.methods.registry import REGISTRIES

# The keys to blame, and the reason with its fix.
Conflict = tuple[tuple[str, ...], str]

_REQUIRES = {
    key: mark.needs for key, field in FIELDS.items() for mark in field.metadata if isinstance(mark, Requires)
}


def conflicts(settings: Settings) -> Iterator[Conflict]:
    values = settings.flat()
    chosen: dict[str, tuple[Need, ...]] = {r.key: r.chosen(settings).needs for r in REGISTRIES}
    changed = {key: needs for key, needs in _REQUIRES.items() if values[key] != FIELDS[key].default}
    for key, needs in (chosen | changed).items():
        for need in needs:
            if not need.is_met(settings):
                choice = key if values[key] is True else f"{key}={values[key]}"
                fix = need.fix.format(s=settings)
                yield (key, *need.keys), f"{choice} needs {need.what}, but {need.reason(settings)}. {fix}"
