"""Telling settings apart: the keys in which they differ, and a short name for each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import PurePath
from typing import Any

from ced.config.presets import PRESETS
from ced.config.relevance import ignored_keys, is_bookkeeping
from ced.config.schema import Settings
from ced.console import show_value
from ced.reports.run_info import RunManifest

Value = str | int | float | bool | None
Values = Mapping[str, Value]

ENCODER = "encoder.name"
_SHOTS = "tasks.first_shots"
# The corpus and the tasks set a comparison apart, the order and the seed a run, and the name the revision.
_NOT_OF_A_SETTING = ("data.", "tasks.", "seed", "encoder.revision")


class Namer:
    """Gives each run its setting's values. Method files and encoders are told apart by content, not path."""

    def __init__(self, manifests: Sequence[RunManifest]):
        self._methods = _labels(
            {m.method_hash: PurePath(m.config.method).name for m in manifests if m.method_hash}
        )
        self._encoders = _labels({_revision(m): PurePath(m.config.encoder.name).name for m in manifests})

    def values(self, manifest: RunManifest) -> Values:
        """All that makes this run's setting, and nothing that its method ignores."""
        ignored = ignored_keys(manifest.config)
        method = self._methods[manifest.method_hash] if manifest.method_hash else manifest.config.method
        # Joint runs bound any comparison on their corpus, so there the shots tell rows apart.
        shots = {_SHOTS: manifest.config.tasks.first_shots} if len(manifest.task_types) == 1 else {}
        return (
            {
                key: _hashable(value)
                for key, value in manifest.config.flat().items()
                if not (key in ignored or is_bookkeeping(key) or key.startswith(_NOT_OF_A_SETTING))
            }
            | shots
            | {"method": method, ENCODER: self._encoders[_revision(manifest)]}
        )


@cache
def preset_values(method: str) -> Values:
    """A preset's values. A method in a file has none here, as a report runs no user's code."""
    if method not in PRESETS:
        return {}
    return {key: _hashable(value) for key, value in (Settings().flat() | PRESETS[method]).items()}


def varying_keys(settings: Iterable[Values]) -> list[str]:
    return [key for key, counts in _tally(settings).items() if len(counts) > 1]


def distinguishing_keys(settings: Sequence[Values]) -> list[str]:
    """The keys whose values differ in a way that the methods' names do not already tell."""
    within = {key for group in _by_method(settings).values() for key in varying_keys(group)}

    def departs(values: Values, key: str) -> bool:
        return key in values and values[key] != preset_values(str(values["method"])).get(key, values[key])

    return [
        key
        for key in varying_keys(settings)
        if key != "method" and (key in within or key == ENCODER or any(departs(v, key) for v in settings))
    ]


def common_changes(settings: Sequence[Values]) -> dict[Value, Values]:
    """For each preset, the changes that all its settings make, and that so tell none of them apart."""
    changes: dict[Value, Values] = {}
    for method, group in _by_method(settings).items():
        preset, varying = preset_values(str(method)), varying_keys(group)
        changes[method] = {
            key: value
            for key, value in group[0].items()
            # A run records its layers as numbers, and a preset as places in any encoder.
            if key not in ("method", *varying)
            and not key.startswith("encoder.")
            and value != preset.get(key, value)
        }
    return changes


def short_names(settings: Sequence[Values]) -> list[str]:
    """The method, and the values that are not its usual ones: the preset's, or else those of a majority."""
    usual: dict[Value, dict[str, list[Value]]] = {}
    for method, group in _by_method(settings).items():
        preset, usual[method] = preset_values(str(method)), {}
        for key, counts in _tally(group).items():
            majority = [value for value, count in counts.items() if 2 * count > counts.total()]
            usual[method][key] = [preset[key]] if key in preset and preset[key] in counts else majority
    always = {ENCODER}.intersection(varying_keys(settings))

    def name(values: Values) -> str:
        keys = [key for key in values if key in always or values[key] not in usual[values["method"]][key]]
        return " ".join([str(values["method"]), *(f"{key}={show_value(values[key])}" for key in keys)])

    return [name(values) for values in settings]


def _by_method(settings: Iterable[Values]) -> dict[Value, list[Values]]:
    groups = defaultdict(list)
    for values in settings:
        groups[values["method"]].append(values)
    return groups


def _tally(settings: Iterable[Values]) -> dict[str, Counter[Value]]:
    counts: dict[str, Counter[Value]] = defaultdict(Counter)
    for values in settings:
        for key, value in values.items():
            counts[key][value] += 1
    return counts


def _labels(names: dict[str, str]) -> dict[str, str]:
    """From each hash to its name, with the hash's start where two share a name."""
    uses = Counter(names.values())
    return {content: name if uses[name] == 1 else f"{name}@{content[:8]}" for content, name in names.items()}


def _revision(manifest: RunManifest) -> str:
    return manifest.config.encoder.revision or manifest.config.encoder.name


def _hashable(value: Any) -> Value:
    return str(value) if isinstance(value, list) else value
