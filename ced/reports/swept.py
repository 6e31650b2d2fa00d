"""The keys that vary among a method's settings, baselines apart, and how much each matters."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ced.reports.comparison import Comparison, RunGroup
from ced.reports.row_names import Value, varying_keys
from ced.sweeps.effects import Effect, TriedSetting, estimate_effects

# A key with more numbers than this is treated as a range, even where no sweep declares one.
_MAX_LEVELS = 12


@dataclass(frozen=True)
class Swept:
    method: str
    name: str
    # The ranked ones, best first.
    settings: list[RunGroup]
    keys: list[str]
    # The same with those that have only some scores, such as the ones that a race dropped.
    tried: list[RunGroup]
    tried_keys: list[str]


def swept_methods(comparison: Comparison) -> list[Swept]:
    groups = defaultdict(list)
    for setting in comparison.rivals:
        if not setting.is_baseline and any(run.dev_f1 for run in setting.runs):
            groups[setting.method].append(setting)
    found = []
    for method, tried in groups.items():
        name = tried[0].family if len({setting.family for setting in tried}) == 1 else method
        settings = [setting for setting in tried if not setting.lacking]
        if settings and (tried_keys := varying_keys(setting.values for setting in tried)):
            found.append(
                Swept(method, name, settings, varying_keys(s.values for s in settings), tried, tried_keys)
            )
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


def effects_of(comparison: Comparison, swept: Swept) -> list[Effect]:
    """The estimate takes a moment, and several parts show it."""
    return _effects(comparison, tuple(swept.tried))


@lru_cache(maxsize=8)
def _effects(comparison: Comparison, settings: tuple[RunGroup, ...]) -> list[Effect]:
    tried = [
        TriedSetting(
            s.values, {run.manifest.repeat: run.dev_f1 for run in s.runs if run.manifest and run.dev_f1}
        )
        for s in settings
    ]
    kinds = {key: own.kind for sweep in comparison.sweeps for key, own in sweep.manifest.ranges.items()}
    return estimate_effects(tried, comparison.task_count, kinds)
