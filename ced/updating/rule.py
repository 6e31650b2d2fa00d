"""How much each kind of evidence counts for a new type. A model finds that out by rehearsing on its old ones.

In an episode, one old type is treated as unknown and is learnt from a few of its mentions. The background's
spans that the model gives that type are the ones to be found. A model with few types takes a standard rule.
"""

import math
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ced.data.corpus import NA
from ced.methods.learner import Learner
from ced.model.kernel import KernelTerm, to_bytes
from ced.optim.logistic import fit_logistic
from ced.randomness import Randomness
from ced.updating.evidence import MOST_TYPICAL_MENTIONS, NEIGHBOURS, Evidence, centre
from ced.updating.surroundings import Surroundings, nearest

_STATE = "rule"
_MENTIONS = (1, 5, MOST_TYPICAL_MENTIONS)
# For each of those. A model finds its own labels more easily than a real type, so rehearsal is too strict.
_ALLOWANCE = (0.7, 0.7, 0.3)
_EPISODES = 80
_QUERIES = 200
_SPANS_PER_SENTENCE = 12
_PENALTY = 10
_SAME_SPAN = 0.999
# Rehearsal on fewer types than this learns their quirks. Each needs some spans in the background.
_LEAST_TYPES, _LEAST_SPANS = 20, 5
# Those quirks are worth up to 0.4 in F1. A larger lead means that the standard rule does not suit the text.
_CLEAR_LEAD = 0.5
# For each of _MENTIONS: the weights of the regression, the similarity to the mentions, that to the neighbours
# and the cosine; the bias; and the whole shift. Fitted to real types in MAVEN's dev split, with two encoders.
_STANDARD = (
    (-3.6, -3.9, -2.0, 14.0, -7.1, 2.2),
    (7.0, -13.0, 13.1, 11.7, -7.2, 1.7),
    (8.4, -13.1, 10.1, 6.7, -6.9, 1.9),
)
# The weight of neighbours that have an old type, as rehearsal on many types finds it. It guards old types.
_CLAIMED = -30.0


@dataclass(frozen=True)
class Rule:
    # The centre of the background's events.
    events: Tensor
    # The numbers of mentions that were rehearsed. For each: the evidence's weights, a bias, and the shift.
    mentions: Tensor
    weights: Tensor

    @staticmethod
    def of(surroundings: Surroundings, seed: int) -> "Rule":
        """The model's own, which is fitted if it has none."""
        learner = surroundings.learner
        if not Rule.is_fitted(learner):
            rehearsal = _Rehearsal(surroundings, Randomness(seed, 0).rng("episodes"))
            fitted = rehearsal.weights()
            weights = torch.stack(list(fitted.values()))
            learner.state[_STATE] = vars(Rule(rehearsal.events(), torch.tensor(list(fitted)), weights))
        return Rule(**learner.state[_STATE])

    @staticmethod
    def is_fitted(learner: Learner) -> bool:
        return _STATE in learner.state

    @staticmethod
    def discard(learner: Learner) -> None:
        """For when the head or the background has changed."""
        learner.state.pop(_STATE, None)
        if learner.detector.kernel is not None and not learner.detector.kernel.terms:
            learner.detector.kernel = None

    def term(self, label: int, evidence: Evidence) -> tuple[KernelTerm, float]:
        """Also returns the shift: what its bias has beyond the true log-odds, so as to give the best F1."""
        place, known = math.log(evidence.examples[0]), self.mentions.log().numpy()
        *blend, bias, shift = (float(np.interp(place, known, column)) for column in self.weights.T.numpy())
        shift += float(np.interp(place, np.log(_MENTIONS), _ALLOWANCE))
        on_anchors, on_point = torch.tensor(blend).tensor_split([evidence.on_anchors.shape[1]])
        weights, direction = evidence.on_anchors @ on_anchors, evidence.on_point @ on_point
        anchors = to_bytes(evidence.anchors)
        return KernelTerm(label, anchors, weights, direction, bias + shift, evidence.examples), shift


def _standard(layers: int) -> dict[int, Tensor]:
    return {
        count: torch.tensor(
            [ridge, own, near, _CLAIMED, *[cosine / layers**0.5] * layers, *[0] * layers, bias, shift - more]
        )
        for count, more, (ridge, own, near, cosine, bias, shift) in zip(
            _MENTIONS, _ALLOWANCE, _STANDARD, strict=True
        )
    }


class _Episode(NamedTuple):
    # These have a row for each query.
    evidence: Tensor
    is_mention: Tensor
    # The log-probability of no other type, and the logit that the held-out type must beat.
    unclaimed: Tensor
    rival: Tensor
    # The background's mentions of it, also those that are no query.
    mentions: int


class _Rehearsal:
    def __init__(self, surroundings: Surroundings, rng: torch.Generator):
        self._rng, self._layers, self._points = rng, surroundings.kernel.layers, surroundings.points
        self._logits = surroundings.logits(surroundings.background.vectors())
        self._labels = self._logits.argmax(dim=1)
        self._all_events = self._points[self._labels != NA].sum(dim=0, keepdim=True)

        learner = surroundings.learner
        without_head = {term.label for term in surroundings.kernel.terms if term.examples}
        # Each type's mentions, the most frequent type first.
        self._pools: dict[int, Tensor] = {}
        for label in self._labels.bincount().argsort(descending=True, stable=True).tolist():
            found = self._points[self._labels == label]
            if label != NA and label not in without_head and len(found):
                exemplars = learner.exemplars.get(learner.types[label - 1], torch.empty(0))
                distinct = exemplars.unique(dim=0) if len(exemplars) else exemplars
                has_enough = len(distinct) >= min(len(found), MOST_TYPICAL_MENTIONS)
                self._pools[label] = surroundings.place(distinct) if has_enough else found

    def events(self, but: int | None = None) -> Tensor:
        own = 0 if but is None else self._points[self._labels == but].sum(dim=0)
        return centre(self._all_events - own, self._layers)

    def weights(self) -> dict[int, Tensor]:
        """By the number of mentions."""
        episodes = {count: own for count in _MENTIONS if (own := self._episodes(count))}
        fitted, standard = {count: _fit(own) for count, own in episodes.items()}, _standard(self._layers)
        types = sum(int((self._labels == label).sum()) >= _LEAST_SPANS for label in self._pools)
        if types >= _LEAST_TYPES and fitted:
            return fitted
        few, allowance = _MENTIONS[1], _ALLOWANCE[1]
        if few not in episodes:
            return standard
        lead = _f1(fitted[few], episodes[few]) - _f1(standard[few], episodes[few], allowance)
        return fitted if lead > _CLEAR_LEAD else standard

    def _episodes(self, mentions: int) -> list[_Episode]:
        labels = [label for label, pool in self._pools.items() if len(pool) >= mentions]
        episodes = [self._episode(label, mentions) for label in islice(cycle(labels), _EPISODES)]
        return episodes if any(episode.is_mention.any() for episode in episodes) else []

    def _episode(self, label: int, count: int) -> _Episode:
        points, is_mention = self._points, self._labels == label
        mentions = self._some(self._pools[label], count)
        negatives = self._some((~is_mention).nonzero()[:, 0], _SPANS_PER_SENTENCE * count)
        queries = nearest(points, centre(mentions, self._layers).sum(dim=0), _QUERIES)

        # A model that had never learnt the type would take its mentions for no event.
        logits = self._logits[queries]
        logits -= logits[:, [NA, label]].logsumexp(dim=1, keepdim=True)
        logits[:, NA], logits[:, label] = 0, -torch.inf
        unclaimed, near = -logits.logsumexp(dim=1), points[queries]
        evidence = Evidence.of(
            mentions, points[negatives], near[:NEIGHBOURS], unclaimed[:NEIGHBOURS].exp(), self.events(label)
        )
        is_new = ((near @ mentions.T).amax(dim=1) < _SAME_SPAN) & ~torch.isin(queries, negatives)
        columns = (evidence.as_if_unseen(near), is_mention[queries], unclaimed, logits.amax(dim=1))
        shown = is_mention[queries][~is_new].sum()
        values, truth, offsets, rivals = (column[is_new] for column in columns)
        return _Episode(values, truth, offsets, rivals, int(is_mention.sum() - shown))

    def _some(self, rows: Tensor, count: int) -> Tensor:
        return rows[torch.randperm(len(rows), generator=self._rng)[:count]]


def _fit(episodes: list[_Episode]) -> Tensor:
    *columns, mentions = zip(*episodes, strict=True)
    evidence, is_mention, unclaimed, rivals = map(torch.cat, columns)
    spreads, means = torch.std_mean(evidence, dim=0, correction=0)
    spreads = spreads.clamp(min=1e-4)
    features = torch.nn.functional.pad((evidence - means) / spreads, (0, 1), value=1)
    penalty = torch.tensor([_PENALTY] * len(means) + [1e-2])
    fitted = fit_logistic(features, is_mention, unclaimed, penalty)

    # A soft count of the spans that each shift would find, as a hard one's best is a matter of luck.
    shifts = torch.linspace(-1, 3, 41)
    found = (4 * (features @ fitted - rivals + shifts[:, None])).sigmoid()
    f1 = found @ is_mention.float() / (found.sum(dim=1) + sum(mentions))
    weights = fitted[:-1] / spreads
    return torch.cat([weights, torch.stack([fitted[-1] - weights @ means, shifts[f1.argmax()]])])


def _f1(weights: Tensor, episodes: list[_Episode], allowance: float = 0) -> float:
    found = [own.evidence @ weights[:-2] + weights[-2:].sum() + allowance > own.rival for own in episodes]
    right = torch.cat(found) & torch.cat([own.is_mention for own in episodes])
    return float(2 * right.sum() / (torch.cat(found).sum() + sum(own.mentions for own in episodes)))
