"""A linear mixed model of dev F1 by setting, repeat (an order and seed) and task.

    F1[setting, repeat, task] = mean[repeat, task] + x[setting] · β[task] + u[setting, task] + noise

A race drops settings for scores that it has seen. A likelihood of all those scores is not biased by that, as
the missing ones are then "missing at random" (Rubin, 1976). A fit to the survivors alone is biased.

`u` is what the columns of `x` miss. β may be anything in task 1, where most axes do not
act yet. From task 2 on it follows a trend and a random walk, which lets early scores inform the last task.
The variances are the mode of their restricted likelihood under a wide prior.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# With fewer degrees of freedom than this, the spread of `u` cannot be estimated.
MIN_FREEDOM = 3
# In units of the scores' variance: a prior variance that constrains nothing, and the variances' prior median.
_FLAT, _TYPICAL = 1e4, 0.03
_PRIOR_SPREAD_OF_LOG = 2.5
# The prior variances of β's trend and of an interaction. They are not fitted, as the many idle ones would
# then shrink the few large ones, and with them the effects that grow from task to task.
_TREND, _INTERACTION = 1, 0.03


class Fit(NamedTuple):
    """The last task's β, which has a multivariate Student distribution."""

    mean: np.ndarray
    covariance: np.ndarray
    freedom: int


def fit(x: np.ndarray, interactions: Sequence[np.ndarray], scores: np.ndarray) -> Fit | None:
    """`scores` is settings × repeats × tasks, with NaN where there is none. None if they are too few."""
    seen = ~np.isnan(scores)
    if (seen == seen[:, :, -1:]).all():  # No run was cut short, so earlier tasks have nothing to add.
        scores, seen = scores[:, :, -1:], seen[:, :, -1:]
    runs, rank = seen.any(axis=2), int(np.linalg.matrix_rank(x))
    # A small grid is fitted exactly, and only the noise between its repeats is left.
    has_u = (freedom := len(x) - 1 - rank) >= MIN_FREEDOM
    freedom = freedom if has_u else int(runs.sum() - runs.any(axis=0).sum()) - rank
    if freedom < MIN_FREEDOM or seen[:, :, -1].any(axis=1).sum() < 2:
        return None
    centred = scores - np.nansum(scores, axis=0) / np.maximum(1, seen.sum(axis=0))
    scale = max(float(np.nanstd(centred)), 1e-6)
    # A race's survivors lie in one corner, where an interaction would pass for an axis's own trend.
    interactions = interactions if has_u and scores.shape[2] > 1 else []
    model = _Model(np.column_stack([x, *interactions]), len(interactions), centred / scale, has_u)
    from scipy.optimize import minimize  # Only a sweep with scores waits for it to load.

    start = np.full(model.size, np.log(_TYPICAL))
    limits = [(np.log(1e-4), np.log(1e1))] * model.size
    best = minimize(lambda logs: model.solve(logs)[0], start, bounds=limits, options={"eps": 1e-4}, tol=1e-5)
    _, precision, mean = model.solve(best.x)
    last = model.cells + model.tasks * np.arange(1, x.shape[1] + 1) - 1
    root = np.linalg.inv(np.linalg.cholesky(precision))[:, last]
    return Fit(scale * mean[last], scale**2 * root.T @ root, freedom)


class _Pattern:
    """The sums of the settings that have scores in the same cells. Their number then costs nothing."""

    def __init__(self, x: np.ndarray, scores: np.ndarray, tasks: int):
        self.cells = np.flatnonzero(~np.isnan(scores[0]))
        y, self.count = scores[:, self.cells], len(x)
        self.repeat, self.task = np.divmod(self.cells, tasks)
        self.of_task = np.eye(tasks)[self.task]
        self.x, self.y, self.xx, self.xy, self.yy = x.sum(axis=0), y.sum(axis=0), x.T @ x, x.T @ y, y.T @ y


class _Model:
    def __init__(self, x: np.ndarray, interactions: int, scores: np.ndarray, has_u: bool):
        self.tasks, self.cells = scores.shape[2], scores[0].size
        self._is_interaction = np.arange(x.shape[1]) >= x.shape[1] - interactions
        flat, members = scores.reshape(len(x), -1), defaultdict(list)
        for setting, row in enumerate(flat):
            members[np.isnan(row).tobytes()].append(setting)
        self._patterns = [_Pattern(x[own], flat[own], self.tasks) for own in members.values()]

        time = np.linspace(0, 1, self.tasks)
        level, walk, later = np.ones((self.tasks,) * 2), np.minimum.outer(time, time), 1.0 * (time > 0)
        white, first = np.eye(self.tasks), np.diag(1 - later)
        # Covariances between tasks, each with a variance to fit: of u, of a run's noise, and of β's changes.
        self._u = [level, np.outer(later, later), np.outer(time, time), walk, white] if has_u else []
        self._noise = [level, walk, white, first]
        self._walk = np.minimum.outer(1 - time, 1 - time)
        self._free = _FLAT * (level + first) + _TREND * np.outer(1 - time, 1 - time)
        self._interaction = level + np.outer(later, later) + 2 * np.outer(time, time) + walk / 10
        if self.tasks == 1:
            self._u, self._noise = self._u[:1], self._noise[:1]
        self.size = len(self._u) + len(self._noise) + 1

    def solve(self, logs: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """For these log variances: twice their negative log posterior, and the means' precision and mean."""
        from scipy import linalg

        variances, cells, tasks = iter(np.exp(logs)), self.cells, self.tasks
        u, noise = (
            sum((next(variances) * part for part in parts), np.zeros((tasks, tasks)))
            for parts in (self._u, self._noise)
        )
        walk = next(variances) / 10
        kinds = np.array([self._free + walk * self._walk, _INTERACTION * self._interaction])
        priors, columns = kinds[1 * self._is_interaction], len(self._is_interaction)
        loss = ((logs - np.log(_TYPICAL)) ** 2).sum() / _PRIOR_SPREAD_OF_LOG**2
        loss += np.linalg.slogdet(priors)[1].sum()

        means, cross = np.eye(cells) / _FLAT, np.zeros((cells, columns, tasks))
        slopes = np.eye(columns)[:, None, :, None] * np.linalg.inv(priors)[:, :, None, :]
        of_means, of_slopes = np.zeros(cells), np.zeros((columns, tasks))
        for own in self._patterns:
            by_task = own.task[:, None], own.task
            covariance = u[by_task] + (own.repeat[:, None] == own.repeat) * noise[by_task]
            weight = np.linalg.inv(covariance)
            loss += own.count * np.linalg.slogdet(covariance)[1] + (weight * own.yy).sum()
            summed = weight @ own.of_task
            means[own.cells[:, None], own.cells] += own.count * weight
            cross[own.cells] += own.x[:, None] * summed[:, None, :]
            slopes += own.xx[:, None, :, None] * (own.of_task.T @ summed)[:, None, :]
            of_means[own.cells] += weight @ own.y
            of_slopes += own.xy @ summed
        both = cross.reshape(cells, -1)
        precision = np.block([[means, both], [both.T, slopes.reshape(columns * tasks, -1)]])
        precision = (precision + precision.T) / 2
        # Where axes always change together, rounding could otherwise make it indefinite.
        precision[np.diag_indices_from(precision)] *= 1 + 1e-9
        factor, target = linalg.cho_factor(precision), np.concatenate([of_means, of_slopes.ravel()])
        mean = linalg.cho_solve(factor, target)
        return float(loss + 2 * np.log(np.diag(factor[0])).sum() - mean @ target), precision, mean
