"""The scores that follow from a run's counts by type: macro-F1, and F1 on the rare types."""

import math
from collections.abc import Collection, Iterable
from statistics import fmean

from ced.reports.run_info import RunResult
from ced.training.run_folder import TypeCounts

_RARE_SHARE = 0.25


def micro_f1(counts: Iterable[TypeCounts]) -> float:
    counts = list(counts)
    return 200 * sum(c.correct for c in counts) / max(1, sum(c.predicted + c.gold for c in counts))


def macro_f1(result: RunResult, task: int = -1) -> float | None:
    """The mean over the types that occur in the test split or are predicted, as in `ced evaluate`."""
    scores = [micro_f1([c]) for c in result.tasks[task].test_by_type.values() if c.gold or c.predicted]
    return fmean(scores) if scores else None


def rare_f1(result: RunResult, rare: Collection[str], task: int = -1) -> float | None:
    counts = [c for name, c in result.tasks[task].test_by_type.items() if name in rare]
    return micro_f1(counts) if any(c.gold for c in counts) else None


def rare_types(result: RunResult, below: int | None) -> dict[str, int]:
    """The training mentions of the types that have fewer than `below`, or else of the rarest quarter."""
    if not (result.training_mentions and result.tasks[-1].test_by_type):
        return {}
    # A published group may name a type that the corpus lacks.
    mentions = {
        name: result.training_mentions.get(name, 0)
        for name, counts in result.tasks[-1].test_by_type.items()
        if counts.gold or result.training_mentions.get(name)
    }
    if below is None and (ordered := sorted(mentions.values())):
        # Types that tie stay together, and the most frequent are never rare.
        below = min(ordered[math.ceil(_RARE_SHARE * len(ordered)) - 1] + 1, ordered[-1])
    return {name: count for name, count in mentions.items() if count < (below or 0)}
