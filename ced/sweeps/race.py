"""The race's rule: successive halving (Jamieson and Talwalkar, 2016) of whole settings, paired by repeat.

A repeat is a task order and a seed. The verdicts are those that the race would reach if it waited for all
scores at each rung, so they depend neither on the number of slots nor on interruptions. Each is given as soon
as no missing score could change it.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from ced.sweeps.spec import Asha


class Rung(NamedTuple):
    """Where settings are compared: after this task, from 1, of the repeat with this index."""

    repeat: int
    task: int


@dataclass
class Standing:
    # How many rungs the setting is sure to pass.
    passed: int = 0
    is_dropped: bool = False
    # Its place on the scores so far, from 0. None until it has a score.
    place: int | None = None


def rungs(options: Asha, repeats: int, tasks: int) -> list[Rung]:
    """The first repeat's tasks f, f·r, f·r² and so on, and then the end of every repeat but the last."""
    early, task = [], options.first_task
    while task < tasks:
        early.append(Rung(0, task))
        task *= options.reduction
    return early + [Rung(repeat, tasks) for repeat in range(repeats - 1)]


def quotas(options: Asha, settings: int, rung_count: int) -> list[int]:
    """How many settings pass each rung. The first always cuts, also in a field of fewer than `finalists`."""
    counts = [math.ceil(settings / options.reduction)]
    while len(counts) < rung_count:
        counts.append(max(math.ceil(counts[-1] / options.reduction), min(options.finalists, counts[-1])))
    return counts[:rung_count]


def rung_scores(
    at: Iterable[Rung], dev_f1: Sequence[Sequence[float]], has_ended: Sequence[bool]
) -> list[float]:
    """A setting's score at each rung that it has reached: the mean dev F1 of its repeats up to there.

    `dev_f1` has each repeat's scores by task. A repeat that ended short of a rung gives the worst score.
    """
    scores = []
    for rung in at:
        short = [repeat for repeat in range(rung.repeat + 1) if len(dev_f1[repeat]) < rung.task]
        if not short:
            scores.append(fmean(own[rung.task - 1] for own in dev_f1[: rung.repeat + 1]))
        elif any(has_ended[repeat] for repeat in short):
            scores.append(-math.inf)
        else:
            break
    return scores


def standings(
    scores: Mapping[int, Sequence[float]], passing: Sequence[int], unproposed: int = 0
) -> dict[int, Standing]:
    """Each setting's standing, from its `rung_scores`. `passing` has the `quotas`, and a tie passes too."""
    found = {setting: Standing() for setting in scores}
    alive, best_first = list(scores), [setting for setting in scores if scores[setting]]
    for rung, quota in enumerate(passing):
        known = {setting: scores[setting][rung] for setting in alive if len(scores[setting]) > rung}
        possible = sorted(known.values())
        sure = sorted(score for setting, score in known.items() if found[setting].passed == rung)
        missing = len(alive) - len(known) + unproposed
        for setting in alive:
            score, standing = known.get(setting, -math.inf), found[setting]
            may_be_ahead = _count_above(possible, score) + missing - (setting not in known)
            standing.is_dropped = setting in known and _count_above(sure, score) >= quota
            standing.passed += standing.passed == rung and may_be_ahead < quota
        alive = [setting for setting in alive if not found[setting].is_dropped]
        # Those with a score here trade places with each other, and the others keep theirs.
        ranked = iter(sorted(known, key=known.__getitem__, reverse=True))
        best_first = [next(ranked) if setting in known else setting for setting in best_first]
    for place, setting in enumerate(best_first):
        found[setting].place = place
    return found


def _count_above(ascending: Sequence[float], score: float) -> int:
    return len(ascending) - bisect_right(ascending, score)


class Race:
    """Settings that have the same repeats, and so can be compared. Each is known by its index."""

    def __init__(self, options: Asha, repeats: int, tasks: int):
        self._options, self.rungs = options, rungs(options, repeats, tasks)
        self._scores: dict[int, list[float]] = {}
        self._standings: dict[int, Standing] = {}
        self._quotas: list[int] = []
        # For each rung, the share of those still in doubt that will pass it.
        self._odds: list[float] = []

    @property
    def unscored(self) -> int:
        return sum(not scores for scores in self._scores.values())

    def record(self, setting: int, dev_f1: Sequence[Sequence[float]], has_ended: Sequence[bool]) -> bool:
        """Enter a setting or note its scores, and return whether the race must be judged again."""
        before, self._scores[setting] = self._scores.get(setting), rung_scores(self.rungs, dev_f1, has_ended)
        return before != self._scores[setting]

    def judge(self, unproposed: int) -> None:
        """Bring the standings up to date. So many more settings may yet enter."""
        self._quotas = quotas(self._options, len(self._scores) + unproposed, len(self.rungs))
        earlier, self._standings = self._standings, standings(self._scores, self._quotas, unproposed)
        for setting, standing in earlier.items():
            self._standings[setting].is_dropped |= standing.is_dropped
        passed = [standing.passed for standing in self._standings.values() if not standing.is_dropped]
        self._odds = []
        for rung, quota in enumerate(self._quotas):
            in_doubt = sum(count <= rung for count in passed)
            places = quota - sum(standing.passed > rung for standing in self._standings.values())
            self._odds.append(min(1, max(0, places) / max(1, in_doubt + unproposed)))

    def is_dropped(self, setting: int) -> bool:
        return self._standings[setting].is_dropped

    def next_rung(self, setting: int) -> Rung | None:
        """The first rung that the setting may not pass. All its work up to there is needed."""
        passed = self._standings[setting].passed
        return self.rungs[passed] if passed < len(self.rungs) else None

    def rungs_before(self, repeat: int, done: int) -> int:
        """How many rungs a setting must pass to need this repeat's next task."""
        return bisect_right(self.rungs, (repeat, done))

    def doubt(self, setting: int, repeat: int, done: int) -> float:
        """0 if this repeat's next task is needed. Otherwise, the less likely that is, the higher."""
        standing, count = self._standings[setting], self.rungs_before(repeat, done)
        if count <= standing.passed:
            return 0
        place = len(self._scores) / 2 if standing.place is None else standing.place
        return (place + 1) / self._quotas[count - 1]

    def chance(self, setting: int, repeat: int, done: int) -> float:
        """The chance that this repeat's next task is needed, if all settings in doubt are equally good."""
        count = self.rungs_before(repeat, done)
        return 1 if count <= self._standings[setting].passed else self._odds[count - 1]

    def merits(self) -> dict[int, float]:
        """Scores that rank the settings as the race does, for a search: the first rung's, dealt out anew."""
        places = {setting: own.place for setting, own in self._standings.items() if own.place is not None}
        first = sorted((self._scores[setting][0] for setting in places), reverse=True)
        return {setting: first[place] for setting, place in places.items()}
