"""How much each key matters to dev F1, by a random forest's permutation importance on held-out settings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ced.reports.swept import Swept, levels

FOLDS = 5
# A forest that predicts less of the held-out variance than this has nothing to say about the keys.
MIN_EXPLAINED = 0.2
_MIN_SETTINGS, _MIN_SETTINGS_PER_KEY = 12, 3
_TREES, _SHUFFLES = 40, 20


@dataclass(frozen=True)
class Importance:
    # They sum to 1, and the largest comes first.
    shares: dict[str, float]
    # R² on the held-out settings.
    explained: float


def settings_needed(swept: Swept) -> int:
    return max(_MIN_SETTINGS, _MIN_SETTINGS_PER_KEY * len(swept.keys))


def estimate(swept: Swept, scores: Sequence[float]) -> Importance | None:
    """Each key's share of the importance, or None if the scores cannot be predicted from the keys."""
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
