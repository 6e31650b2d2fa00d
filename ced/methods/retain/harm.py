"""Whether an update has clearly made a type worse."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import torch
from scipy.special import bdtr
from torch import Tensor

from ced.data.score import Score
from ced.methods.learner import Learner
from ced.methods.retain.labels import KeptLabels
from ced.models.source import ROWS_PER_PASS, infer

# In F1, for one type and for all old types together.
_NOTABLE_FOR_ONE, _NOTABLE_FOR_ALL = 5, 1
_SIGNIFICANCE = 0.05


class Result(NamedTuple):
    """How a model did on one type: its score, and the spans at which it missed it or predicted it wrongly."""

    score: Score
    errors: set[Hashable]


class Change(NamedTuple):
    # None for all the old types together.
    type: str | None
    before: Score
    after: Score
    broken: int
    fixed: int

    @staticmethod
    def of(name: str | None, before: Iterable[Result], after: Iterable[Result]) -> "Change":
        (was, earlier), (now, later) = _total(before), _total(after)
        return Change(name, was, now, len(later - earlier), len(earlier - later))

    @property
    def chance(self) -> float:
        """A sign test: how often an update that is no worse would fix so few of the spans that it changed."""
        return float(bdtr(self.fixed, self.broken + self.fixed, 0.5))


def clear_losses(before: dict[str, Result], after: dict[str, Result]) -> list[Change]:
    """The worst first. Of many types some lose by chance, so the test is stricter the more have changed."""
    changes = [Change.of(name, [before[name]], [after[name]]) for name in before]
    testable = sum(0.5 ** (change.broken + change.fixed) < _SIGNIFICANCE for change in changes)
    unlikely = [change for change in changes if change.chance < _SIGNIFICANCE / max(1, testable)]
    losses = [change for change in unlikely if change.before.f1 - change.after.f1 >= _NOTABLE_FOR_ONE]
    total = Change.of(None, before.values(), (after[name] for name in before))
    is_general = total.before.f1 - total.after.f1 >= _NOTABLE_FOR_ALL and total.chance < _SIGNIFICANCE
    return sorted(losses, key=lambda change: change.after.f1 - change.before.f1) + [total] * is_general


class OwnLabelsCheck:
    """Making it scores a learner on the labels that it keeps: its exemplars, and those of earlier updates."""

    def __init__(self, learner: Learner):
        self._learner, self._types = learner, list(learner.conventions.labels_by_type(learner.types))
        class_of = {name: label for label, name in enumerate(learner.types, start=1)}
        exemplars = {class_of[name]: rows.unique(dim=0) for name, rows in learner.exemplars.items()}
        self._inputs = list(exemplars.values())
        labels = [label for label, rows in exemplars.items() for _ in rows]
        self._labels, self._rows = torch.tensor(labels, dtype=torch.long), KeptLabels(learner).rows
        if self._rows:
            self._rows = self._rows.where(self._rows.rules_out > 0)
            self._inputs += self._rows.vectors.split(ROWS_PER_PASS)
            self._labels = torch.cat([self._labels, self._rows.labels])
        self._before = self._predictions()

    def losses(self) -> list[Change]:
        """A span that the update has labelled anew does not count."""
        counts = torch.ones(len(self._labels), dtype=torch.bool)
        if (was := self._rows) and (now := KeptLabels(self._learner).rows) and len(was.labels):
            holding = set(zip(now.spans.tolist(), now.labels.tolist(), strict=True))
            pairs = zip(was.spans.tolist(), was.labels.tolist(), strict=True)
            counts[-len(was.labels) :] = torch.tensor([pair in holding for pair in pairs])
        return clear_losses(self._results(self._before, counts), self._results(self._predictions(), counts))

    def _predictions(self) -> Tensor:
        detector = self._learner.detector
        passes = (inputs.to(detector.classifier.device) for inputs in self._inputs if len(inputs))
        return infer(detector, passes, len(self._labels), detector.decide).cpu().long()

    def _results(self, predicted: Tensor, counts: Tensor) -> dict[str, Result]:
        numbers = torch.tensor(self._learner.conventions.type_numbers(self._learner.types))
        gold, guesses = numbers[self._labels[counts]].tolist(), numbers[predicted[counts]].tolist()
        errors, correct = defaultdict[int, set[Hashable]](set), Counter[int]()
        for row, (own, guess) in enumerate(zip(gold, guesses, strict=True)):
            correct[own] += own == guess
            if own != guess:
                errors[own].add(row)
                errors[guess].add(row)
        in_gold, in_guesses = Counter(gold), Counter(guesses)
        return {
            name: Result(Score(correct[number], in_guesses[number], in_gold[number]), errors[number])
            for number, name in enumerate(self._types, start=1)
        }


def _total(results: Iterable[Result]) -> Result:
    results = list(results)
    return Result(Score.total(own.score for own in results), set().union(*(own.errors for own in results)))
