"""Running several runs in one process, so that they reach each epoch together and take it as a stack."""

from collections import defaultdict
from collections.abc import Generator, Hashable, Iterator, Mapping
from typing import TypeVar

from ced.training.loop import TrainingState
from ced.training.stack.stack import Stack, outline
from ced.training.totals import EpochTotals

K = TypeVar("K")
T = TypeVar("T")


def advance(
    runs: Mapping[K, Generator[TrainingState | T, EpochTotals | None, object]],
) -> Iterator[tuple[K, T | Exception]]:
    """Go on with each run until it yields anything but a state. The runs must have one `stack_key`.

    Yields each one's key with that value, or with what it has raised, which is `StopIteration` at its end.
    """
    waiting: dict[K, TrainingState] = {}

    def resume(key: K, totals: EpochTotals | None) -> Iterator[tuple[K, T | Exception]]:
        waiting.pop(key, None)
        try:
            yielded = runs[key].send(totals)
        except StopIteration as end:
            yield key, end.with_traceback(None)  # Its frames would keep the stack in memory.
        except Exception as error:
            yield key, error
        else:
            if isinstance(yielded, TrainingState):
                waiting[key] = yielded
            else:
                yield key, yielded

    for key in list(runs):
        yield from resume(key, None)
    stack = None
    while waiting:
        keys = _next_group(waiting)
        states = [waiting[key] for key in keys]
        if len(keys) == 1:
            yield from resume(keys[0], None)
            continue
        if not (stack and list(map(id, stack.members)) == list(map(id, states))):
            stack = None  # Its memory is free before the next one is built.
            stack = Stack(states)
        for key, totals in zip(keys, stack.take_steps(), strict=True):
            yield from resume(key, totals)


def _next_group(waiting: Mapping[K, TrainingState]) -> list[K]:
    """The runs that can take an epoch together with the one that is furthest behind."""
    groups: dict[Hashable, list[K]] = defaultdict(list)
    for key, state in waiting.items():
        groups[outline(state) or id(state)].append(key)
    return min(groups.values(), key=lambda keys: waiting[keys[0]].earlier_epochs + waiting[keys[0]].epoch)
