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
    """None if the scores cannot be predicted from the keys."""
    from sklearn.ensemble import RandomForestRegressor

    blocks, target = [_encoded(swept, key) for key in swept.keys], np.array(scores)
    if np.ptp(target) < 1e-9:
        return None
    inputs = np.hstack(blocks)
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    rng, error, shuffled_errors = np.random.default_rng(0), 0.0, np.zeros(len(blocks))
    for held in np.array_split(rng.permutation(len(target)), FOLDS):
        forest = RandomForestRegressor(_TREES, random_state=0)
        forest.fit(np.delete(inputs, held, axis=0), np.delete(target, held))
        error += float(((forest.predict(inputs[held]) - target[held]) ** 2).sum())
        repeated = held.repeat(_SHUFFLES)
        for index in range(len(blocks)):
            # Values come from all the settings, as a fold may be too small to hold different ones.
            mixed = np.where(
                owners == index, inputs[rng.integers(len(target), size=len(repeated))], inputs[repeated]
            )
            shuffled_errors[index] += ((forest.predict(mixed) - target[repeated]) ** 2).sum() / _SHUFFLES
    explained, gains = 1 - error / (len(target) * float(target.var())), np.maximum(shuffled_errors - error, 0)
    if explained < MIN_EXPLAINED or not gains.any():
        return None
    return Importance({swept.keys[n]: float(gains[n] / gains.sum()) for n in np.argsort(-gains)}, explained)


def _encoded(swept: Swept, key: str) -> np.ndarray:
    """Numbers by rank, which suits any scale, and other values one-hot. An ignored key has the rank -1."""
    values = levels(swept.settings, key)
    place = {value: rank for rank, value in enumerate(values)}
    ranks = np.array([[place[s.values[key]] if key in s.values else -1] for s in swept.settings])
    return ranks if all(isinstance(v, int | float) for v in values) else ranks == np.arange(len(values))
