"""Proposing settings with Optuna's tree-structured Parzen estimator (Bergstra et al., NeurIPS 2011)."""

import logging
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ced.sweeps.axes import Axis, Choices, Range, number_in
from ced.sweeps.space import Point

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

# The estimator needs this many scores. Until then, settings are drawn at random.
RANDOM_STARTS = 5
_ATTEMPTS = 20


def proposals(
    axes: Mapping[str, Axis], history: Sequence[tuple[Point, float | None]], seed: int
) -> Iterator[Point]:
    """A few points, to be tried until one is new. `history` has each setting's score, or None if it runs."""
    if sum(score is not None for _, score in history) < RANDOM_STARTS:
        return
    import optuna
    from optuna.trial import TrialState, create_trial

    logging.getLogger("optuna").setLevel(logging.ERROR)
    space = {key: _distribution(axis) for key, axis in axes.items()}
    orders = {key: _order(axis) for key, axis in axes.items() if isinstance(axis, Choices)}
    # The constant liar takes a running setting for a bad one, so that trials at once do not crowd together.
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=0, seed=random.Random(f"{seed} {len(history)}").getrandbits(32), constant_liar=True
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for point, score in history:
        params = {key: orders[key].index(int(own)) if key in orders else own for key, own in point.items()}
        state = TrialState.RUNNING if score is None else TrialState.COMPLETE
        study.add_trial(
            create_trial(state=state, value=score, params=params, distributions={k: space[k] for k in params})
        )
    for _ in range(_ATTEMPTS):
        asked = study.ask(space).params
        yield {
            key: axis.rounded(asked[key]) if isinstance(axis, Range) else orders[key][asked[key]]
            for key, axis in axes.items()
        }


def _distribution(axis: Axis) -> "BaseDistribution":
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if isinstance(axis, Range):
        if axis.kind == "int":
            return IntDistribution(int(axis.low), int(axis.high))
        return FloatDistribution(axis.low, axis.high, log=axis.kind == "loguniform")
    if all(number_in(value) is not None for value in axis.values):
        return IntDistribution(0, len(axis.values) - 1)
    return CategoricalDistribution(range(len(axis.values)))


def _order(axis: Choices) -> list[int]:
    """The values' indices, with numbers sorted by size so that TPE can favour a good one's neighbours."""
    return sorted(range(len(axis.values)), key=lambda index: number_in(axis.values[index]) or 0)
