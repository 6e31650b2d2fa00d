"""The keys that vary among a method's ranked settings, baselines apart, and how much each matters."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ced.reports.comparison import Comparison, RunGroup
from ced.reports.row_names import Value, varying_keys

# A key with more numbers than this is treated as a range, even where no sweep declares one.
_MAX_LEVELS = 12
FOLDS = 5
# A forest that predicts less of the held-out variance than this has nothing to say about the keys.
MIN_EXPLAINED = 0.2
_MIN_SETTINGS, _MIN_SETTINGS_PER_KEY = 12, 3
_TREES, _SHUFFLES = 40, 20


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


@dataclass(frozen=True)
class Importance:
    # They sum to 1, and the largest comes first.
    shares: dict[str, float]
    # R² on the held-out settings.
    explained: float


def settings_needed(swept: Swept) -> int:
    return max(_MIN_SETTINGS, _MIN_SETTINGS_PER_KEY * len(swept.keys))


def estimate_importance(swept: Swept, scores: Sequence[float]) -> Importance | None:
    """A random forest's permutation importance on held-out settings, or None if it predicts too little."""
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.inspection import permutation_importance
    from sklearn.metrics import r2_score
    from sklearn.model_selection import KFold

    inputs, target = np.array([_ranks(swept, key) for key in swept.keys]).T, np.array(scores)
    if np.ptp(target) < 1e-9:
        return None
    predicted, gains = np.zeros(len(target)), np.zeros(len(swept.keys))
    for fitted, held in KFold(FOLDS, shuffle=True, random_state=0).split(inputs):
        forest = RandomForestRegressor(_TREES, random_state=0).fit(inputs[fitted], target[fitted])
        predicted[held] = forest.predict(inputs[held])
        # One shuffle of many copies takes far fewer calls of the forest than many shuffles do.
        rows = held.repeat(_SHUFFLES)
        gains += permutation_importance(
            forest, inputs[rows], target[rows], scoring="neg_mean_squared_error", n_repeats=1, random_state=0
        ).importances_mean
    explained, gains = float(r2_score(target, predicted)), np.maximum(gains, 0)
    if explained < MIN_EXPLAINED or not gains.any():
        return None
    return Importance({swept.keys[n]: float(gains[n] / gains.sum()) for n in np.argsort(-gains)}, explained)


def _ranks(swept: Swept, key: str) -> list[int]:
    """Each setting's value by its rank, which suits any scale. A key that is ignored has the rank -1."""
    ranks = {value: rank for rank, value in enumerate(levels(swept.settings, key))}
    return [ranks[setting.values[key]] if key in setting.values else -1 for setting in swept.settings]
