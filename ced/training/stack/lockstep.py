"""Running several runs in one process, so that they reach each epoch together and take it as a stack."""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from ced.training.loop import TrainingState
from ced.training.scoring import Scored, Scoring
from ced.training.stack import scoring
from ced.training.stack.stack import Stack, outline
from ced.training.totals import EpochTotals

K = TypeVar("K")
T = TypeVar("T")


def advance(
    runs: Mapping[K, Generator[TrainingState | Scoring | T, Any, object]],
) -> Iterator[tuple[K, T | Exception]]:
    """Go on with each run until it yields anything but a pause. The runs must have one `stack_key`.

    Yields each one's key with that value, or with what it has raised, which is `StopIteration` at its end.
    """
    to_train: dict[K, TrainingState] = {}
    to_score: dict[K, Scoring] = {}

    def resume(key: K, result: EpochTotals | Scored | None) -> Iterator[tuple[K, T | Exception]]:
        to_train.pop(key, None)
        to_score.pop(key, None)
        try:
            yielded = runs[key].send(result)
        except StopIteration as end:
            yield key, end.with_traceback(None)  # Its frames would keep the stack in memory.
        except Exception as error:
            yield key, error
        else:
            if isinstance(yielded, TrainingState):
                to_train[key] = yielded
            elif isinstance(yielded, Scoring):
                to_score[key] = yielded
            else:
                yield key, yielded

    for key in list(runs):
        yield from resume(key, None)
    stack = None
    while to_train or to_score:
        # Scoring goes first, so that a member that has stopped early is stored without waiting for the rest.
        keys = _groups(to_score, scoring.outline)[0] if to_score else _furthest_behind(to_train)
        results: Sequence[EpochTotals | Scored | None]
        if len(keys) == 1:
            results = [None]
        elif to_score:
            results = scoring.score_together([to_score[key] for key in keys])
        else:
            if not (stack and list(map(id, stack.members)) == [id(to_train[key]) for key in keys]):
                stack = None  # Its memory is free before the next one is built.
                stack = Stack([to_train[key] for key in keys])
            results = stack.take_steps()
        for key, result in zip(keys, results, strict=True):
            yield from resume(key, result)


def _groups(waiting: Mapping[K, T], outline_of: Callable[[T], Hashable | None]) -> list[list[K]]:
    groups: dict[Hashable, list[K]] = defaultdict(list)
    for key, work in waiting.items():
        groups[outline_of(work) or id(work)].append(key)
    return list(groups.values())


def _furthest_behind(states: Mapping[K, TrainingState]) -> list[K]:
    """The runs that can take an epoch together with the one that has taken the fewest."""
    return min(
        _groups(states, outline), key=lambda keys: states[keys[0]].earlier_epochs + states[keys[0]].epoch
    )
