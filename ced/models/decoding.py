"""Turning class probabilities into triggers and calibrated scores. This needs no torch, as exports use it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ced.data.corpus import NA

_MIN_CHANCE = 1e-30

EPSILON = 1e-7


class Tagger:
    """Decodes tags. They are numbered: no event, each type's opening, and then the types' insides."""

    def __init__(self, type_of_class: Sequence[int], is_inside: Sequence[bool]):
        """Both lists have an entry for NA and for each class. Classes with the same tag are added up."""
        classes = list(zip(type_of_class, is_inside, strict=True))
        continued = sorted({number for number, inside in classes if inside and number != NA})
        self.openings = 1 + max(type_of_class)
        self.type_of_tag = np.array([*range(self.openings), *continued])
        tags = [self.openings + continued.index(n) if inside and n != NA else n for n, inside in classes]
        self.tag_of_class = np.array(tags)

    def decode(self, chances: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Each word's tag in the likeliest tagging. `places` has each word's sentence and number in it."""
        tags = chances[:, : self.openings].argmax(axis=1)
        if not (continued := self.type_of_tag[self.openings :]).size or not len(chances):
            return tags
        # All scores are relative to the word's best tag that needs no predecessor.
        free = np.log(chances[np.arange(len(tags)), tags, None].clip(min=_MIN_CHANCE))
        opening, inside = (
            np.log(part.clip(min=_MIN_CHANCE)) - free
            for part in (chances[:, continued], chances[:, self.openings :])
        )
        # For each word and type: the best tagging so far that leaves a trigger open, less the best of all.
        lead, going_on = opening.copy(), np.full_like(inside, -np.inf)
        for rows in _by_depth(places)[1:]:
            going_on[rows] = inside[rows] + lead[rows - 1]
            best = going_on[rows].max(axis=1, keepdims=True).clip(min=0)
            lead[rows] = np.maximum(opening[rows], going_on[rows]) - best

        settled = len(tags)
        for row in np.flatnonzero(going_on.max(axis=1) > 0)[::-1].tolist():
            if row < settled:
                column, settled = going_on[row].argmax(), row
                while going_on[settled, column] > opening[settled, column]:
                    tags[settled], settled = self.openings + column, settled - 1
                tags[settled] = continued[column]
        return tags

    def triggers(self, tags: np.ndarray) -> np.ndarray:
        """Return the first row and the end of each trigger in a tagging."""
        edges = np.append(np.flatnonzero(tags < self.openings), len(tags))
        return np.stack([edges[:-1], edges[1:]], axis=1)[tags[edges[:-1]] != NA]


def _by_depth(places: np.ndarray) -> list[np.ndarray]:
    """The rows that begin a run of adjacent words, then the second of each run, and so on."""
    follows = np.append(False, (np.diff(places, axis=0) == [0, 1]).all(axis=1))
    rows = np.arange(len(places))
    depths = rows - np.maximum.accumulate(np.where(follows, 0, rows))
    return np.split(depths.argsort(kind="stable"), np.bincount(depths).cumsum()[:-1])


class Confidence(NamedTuple):
    """Turns a softmax probability p into the chance of being right: σ(slope·logit(p) + intercept)."""

    # [classes, 2]: each one's slope and intercept.
    lines: np.ndarray

    def __call__(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        p, lines = probabilities.astype(np.float64).clip(EPSILON, 1 - EPSILON), self.lines[labels]
        return 0.5 + 0.5 * np.tanh((lines[..., 0] * np.log(p / (1 - p)) + lines[..., 1]) / 2)
