"""The keys that vary among a method's settings. Only ranked settings count, and no fixed baseline."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ced.reports.comparison import Comparison, RunGroup
from ced.reports.row_names import Value, varying_keys

# A key with more numbers than this is treated as a range, even where no sweep declares one.
_MAX_LEVELS = 12


@dataclass(frozen=True)
class Swept:
    method: str
    name: str
    # Best first.
    settings: list[RunGroup]
    keys: list[str]


def swept_methods(comparison: Comparison) -> list[Swept]:
    groups = defaultdict(list)
    for setting in comparison.ranked:
        if not all(run.is_baseline for run in setting.runs):
            groups[setting.method].append(setting)
    found = []
    for method, settings in groups.items():
        name = settings[0].family if len({setting.family for setting in settings}) == 1 else method
        if keys := varying_keys(setting.values for setting in settings):
            found.append(Swept(method, name, settings, keys))
    return found


def levels(settings: Sequence[RunGroup], key: str) -> list[Value]:
    values = {setting.values[key] for setting in settings if key in setting.values}
    return sorted(values, key=lambda v: (0, v, "") if isinstance(v, int | float) else (1, 0, str(v)))


def scale(comparison: Comparison, settings: Sequence[RunGroup], key: str) -> str | None:
    """It is "linear" or "log" for a range, and None for a list of values."""
    values = levels(settings, key)
    numbers = [value for value in values if isinstance(value, int | float) and not isinstance(value, bool)]
    kinds = {s.manifest.ranges[key].kind for s in comparison.sweeps if key in s.manifest.ranges}
    if not numbers or numbers != values or not (kinds or len(values) > _MAX_LEVELS):
        return None
    # A grid in the same folder may have tried 0.
    return "log" if "loguniform" in kinds and numbers[0] > 0 else "linear"
