"""What each axis does to the final dev F1, on average over the other axes."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, groupby
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from ced.console import show_value
from ced.sweeps.intervals import LEVEL
from ced.sweeps.mixed_model import MIN_FREEDOM, Fit, fit

# An axis with more numbers than this gets a curve, and any other a mean for each value.
_MAX_LEVELS = 4
# A curve is a parabola, unless a further degree fits better at this level of significance.
_MAX_DEGREE, _LEVEL_FOR_A_DEGREE = 5, 0.02
# Above 95%, as the curves' degrees and the model's variances are chosen on the same scores.
_QUANTILE = 0.975
_POINTS_OF_A_CURVE = 21
# An axis that may change F1 by more than this is not called idle.
_MAX_IDLE_CHANGE = 5
# The share of a range, at either end, that counts as its edge.
_EDGE = 0.1
# Axes whose values correlate more than the first are confounded. So are those above the second, if each
# alone seems to matter and the fit of both does not bear that out.
_ALWAYS_CONFOUNDED, _MAY_BE_CONFOUNDED = 0.9, 0.5
# These bound the time of a fit. Further repeats would narrow the intervals very little.
_MAX_REPEATS, _MAX_INTERACTING = 20, 8
_DRAWS = 4000


class TriedSetting(NamedTuple):
    # A key that the setting ignores is left out.
    values: Mapping[str, Any]
    # By order and seed, the dev F1 after each task that the run has learnt.
    dev_f1: Mapping[Hashable, Sequence[float]]


@dataclass(frozen=True)
class Effect:
    axis: str
    # The settings that the estimate rests on.
    settings: int
    # Dev F1 at the axis's best value minus that at its worst. None if the settings cannot tell.
    change: float | None = None
    interval: tuple[float, float] | None = None
    # Whether the interval leaves out 0. Only then is there a best value.
    is_visible: bool = False
    best: Any = None
    # The values that cannot be told from the best, as stretches. A number has the one around the best.
    region: tuple[tuple[Any, Any], ...] = ()
    edge: Literal["low", "high"] | None = None
    confounded_with: tuple[str, ...] = ()

    @staticmethod
    def of(listed: Mapping[str, Any]) -> "Effect":
        """Rebuild one of a summary's `effects`."""
        return Effect(**{key: value for key, value in listed.items() if key != "method"})

    @property
    def shown_region(self) -> str | None:
        return ", ".join(" to ".join(dict.fromkeys(map(show_value, ends))) for ends in self.region) or None

    @property
    def finding(self) -> str:
        """What is known of the axis, in a few words."""
        confounded = [f"confounded with {', '.join(self.confounded_with)}"] * bool(self.confounded_with)
        if self.is_visible:
            return "; ".join([f"best at the {self.edge} edge" if self.edge else "matters", *confounded])
        is_idle = self.interval is not None and self.interval[1] <= _MAX_IDLE_CHANGE
        return "".join(confounded) or ("no visible effect" if is_idle else "too few runs to tell")


def estimate_effects(settings: Sequence[TriedSetting], tasks: int, ranges: Mapping[str, str]) -> list[Effect]:
    """The effect of each key that varies, the largest first. `ranges` has the kind of each declared range."""
    uses = Counter(repeat for setting in settings for repeat, scores in setting.dev_f1.items() if scores)
    repeats = sorted(uses, key=lambda repeat: (-uses[repeat], repr(repeat)))[:_MAX_REPEATS]
    settings = [setting for setting in settings if any(setting.dev_f1.get(repeat) for repeat in repeats)]
    keys = dict.fromkeys(key for setting in settings for key in setting.values)
    varying = [key for key in keys if len({_key(s.values[key]) for s in settings if key in s.values}) > 1]
    if not varying:
        return []
    scores = np.full((len(settings), len(repeats), tasks), np.nan)
    for row, setting in zip(scores, settings, strict=True):
        for cells, repeat in zip(row, repeats, strict=True):
            learnt = setting.dev_f1.get(repeat, ())
            cells[: len(learnt)] = learnt
    plain, rough = [_Term(key, settings, ranges.get(key), 2) for key in varying], _rough_scores(scores)
    terms = _with_higher_degrees(plain, settings, rough)
    if len(settings) - 1 - sum(term.columns.shape[1] for term in terms) < MIN_FREEDOM:
        # Too few settings to tell how far curves miss, so each value gets a mean of its own.
        terms = [_Term(key, settings, None, degree=None) for key in varying]
        if sum(term.columns.shape[1] for term in terms) > 2 * len(settings):
            return [Effect(key, len(settings)) for key in varying]
    owners = np.array([number for number, term in enumerate(terms) for _ in term.columns.T])
    slopes = [term.columns[:, 0] for term in terms if term.is_numeric][:_MAX_INTERACTING]
    products = [a * b for a, b in combinations(slopes, 2)]
    if (found := fit(np.hstack([term.columns for term in terms]), products, scores)) is None:
        return [Effect(key, len(settings)) for key in varying]

    columns = [np.flatnonzero(owners == number) for number in range(len(terms))]
    effects = [term.effect(_part(found, own)) for term, own in zip(terms, columns, strict=True)]
    for a, b in combinations(range(len(terms)), 2):
        if _are_confounded(plain[a], plain[b], rough, effects[a].is_visible and effects[b].is_visible):
            for one, other in ((a, b), (b, a)):
                others = (*effects[one].confounded_with, varying[other])
                effects[one] = replace(effects[one], confounded_with=others)
    return sorted(effects, key=lambda effect: (not effect.is_visible, -(effect.change or 0)))


class _Term:
    """An axis's columns in the model, and the same for the points at which its effect is read."""

    def __init__(self, key: str, settings: Sequence[TriedSetting], kind: str | None, degree: int | None):
        has_key = np.array([key in setting.values for setting in settings])
        values = [setting.values[key] for setting in settings if key in setting.values]
        self.key, self.kind, self.degree, self._settings = key, kind, degree or 0, len(values)
        self.is_numeric = all(isinstance(v, int | float) and not isinstance(v, bool) for v in values)
        distinct = {_key(value): value for value in values}.values()
        self._points = levels = sorted(distinct, key=float if self.is_numeric else repr)
        rank_of = {_key(level): rank for rank, level in enumerate(levels)}
        ranks = [rank_of[_key(value)] for value in values]
        if not self.is_numeric or degree is None or len(levels) <= _MAX_LEVELS:
            self._basis = np.eye(len(levels))[:, 1:]
            tried = self._basis[ranks]
        else:
            # A list's values are taken as evenly spaced, which suits 1, 2, 3 as well as 1, 10, 100.
            is_log = kind == "loguniform" and levels[0] > 0
            places = np.log(levels) if is_log else np.array(levels) if kind else np.arange(len(levels))
            scaled = np.interp(places, places[[0, -1]], [-1, 1])
            basis = np.polynomial.legendre.legvander(scaled, min(degree, len(levels) - 1))
            steps = np.linspace(places[0], places[-1], _POINTS_OF_A_CURVE)
            nearest = np.unique(np.abs(places - steps[:, None]).argmin(axis=1))
            tried, self._basis, self._points = (
                basis[ranks, 1:],
                basis[nearest, 1:],
                [levels[n] for n in nearest],
            )
        self._basis = self._basis / tried.std(axis=0)
        self.columns = np.zeros((len(settings), tried.shape[1]))
        self.columns[has_key] = (tried - tried.mean(axis=0)) / tried.std(axis=0)

    def effect(self, found: Fit) -> Effect:
        """The intervals hold for all pairs of points at once, as the data pick the best and the worst."""
        pairs = self._basis[:, None] - self._basis
        gains = pairs @ found.mean
        errors = np.sqrt(((pairs @ found.covariance) * pairs).sum(axis=2))
        distinct = np.triu(errors > 0)
        largest = np.abs(_draws(found) @ pairs[distinct].T / errors[distinct]).max(axis=1)
        margins = np.quantile(largest, _QUANTILE) * errors
        low, high = float((gains - margins).max()), float((gains + margins).max())
        effect = Effect(self.key, self._settings)
        if high > 100 and not low:
            return effect
        effect = replace(effect, change=float(gains.max()), interval=(low, min(high, 100.0)))
        if not low:
            return effect
        best, last = int(gains[:, 0].argmax()), len(self._points) - 1
        points = zip(self._points, (gains > margins).any(axis=0), strict=True)
        kept = [
            [point for point, _ in own] for is_beaten, own in groupby(points, itemgetter(1)) if not is_beaten
        ]
        effect = replace(effect, is_visible=True, best=self._points[best])
        if not self.is_numeric:
            return replace(effect, region=tuple((point, point) for stretch in kept for point in stretch))
        # A far stretch is rarely a second optimum. Mostly the curve is only unsure there, as at an end.
        effect = replace(effect, region=tuple((own[0], own[-1]) for own in kept if effect.best in own))
        if last > 1 and min(best, last - best) <= _EDGE * last:
            return replace(effect, edge="high" if 2 * best > last else "low")
        return effect


def _key(value: Any) -> Hashable:
    """What tells values apart. They may be lists, and 8 is the same as 8.0."""
    return value if isinstance(value, Hashable) else repr(value)


def _part(found: Fit, columns: np.ndarray) -> Fit:
    return Fit(found.mean[columns], found.covariance[np.ix_(columns, columns)], found.freedom)


def _draws(found: Fit) -> np.ndarray:
    """Draws of the estimate's error. They are seeded, so the same scores give the same table."""
    rng = np.random.default_rng(0)
    normal = rng.standard_normal((_DRAWS, len(found.mean))) @ np.linalg.cholesky(found.covariance).T
    return normal / np.sqrt(rng.chisquare(found.freedom, (_DRAWS, 1)) / found.freedom)


def _rough_scores(scores: np.ndarray) -> np.ndarray:
    """A score for each setting, from the latest task that all have learnt. NaN if it shares no repeat."""
    seen = ~np.isnan(scores)
    # A few settings may have been stopped by hand, or be under way.
    is_common = seen.mean(axis=0) >= 0.9 * seen.mean(axis=0).max()
    task = np.flatnonzero(is_common.any(axis=0))[-1]
    return scores[:, is_common[:, task], task].mean(axis=1)


def _p_value(fewer: Sequence[_Term], more: Sequence[_Term], scores: np.ndarray) -> float:
    """The F-test of whether `more` fits these scores better, by least squares."""
    from scipy import special

    known, fits = ~np.isnan(scores), []
    for terms in (fewer, more):
        x = np.hstack([np.ones((len(scores), 1)), *(term.columns for term in terms)])[known]
        weights, _, rank, _ = np.linalg.lstsq(x, scores[known])
        fits.append((((scores[known] - x @ weights) ** 2).sum() + 1e-9, len(x) - rank))
    (before, freedom_before), (after, freedom) = fits
    if freedom <= MIN_FREEDOM or not (added := freedom_before - freedom):
        return 1.0
    return float(special.fdtrc(added, freedom, max(0, before - after) / added / (after / freedom)))


def _with_higher_degrees(
    terms: list[_Term], settings: Sequence[TriedSetting], rough: np.ndarray
) -> list[_Term]:
    """Bend the curves that need it. A parabola misses a cliff, and other axes then get the blame."""
    options = [
        [_Term(term.key, settings, term.kind, term.degree + 1) if term is raised else term for term in terms]
        for raised in terms
        if raised.degree < _MAX_DEGREE
    ]
    p, best = min(((_p_value(terms, option, rough), n) for n, option in enumerate(options)), default=(1, 0))
    return _with_higher_degrees(options[best], settings, rough) if p < _LEVEL_FOR_A_DEGREE else terms


def _are_confounded(a: _Term, b: _Term, rough: np.ndarray, are_both_visible: bool) -> bool:
    # The first canonical correlation of their columns.
    correlation = np.linalg.norm(np.linalg.qr(a.columns).Q.T @ np.linalg.qr(b.columns).Q, 2)
    if correlation > _ALWAYS_CONFOUNDED:
        return True
    if are_both_visible or correlation < _MAY_BE_CONFOUNDED:
        return False
    # By rank, so that one diverged setting does not decide it.
    ranks = np.where(np.isnan(rough), np.nan, np.searchsorted(np.sort(rough), rough))
    return all(_p_value([], [term], ranks) < LEVEL for term in (a, b))
