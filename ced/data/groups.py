"""Which event types each task brings, and in what order."""

import json
import logging
import math
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ced.data.corpus import Corpus, name_some
from ced.errors import UserError, suggestion

logger = logging.getLogger(__name__)

Groups = tuple[tuple[str, ...], ...]

PUBLISHED_ORDERS = ((0, 1, 2, 3, 4), (4, 3, 2, 1, 0), (0, 3, 1, 4, 2), (1, 2, 0, 3, 4), (3, 4, 0, 1, 2))


def published_groups(name: str) -> Groups:
    """The five groups of Yu et al. (EMNLP 2021) for `maven` or `ace05`, which both papers use."""
    groups = json.loads(Path(__file__).with_name("published_groups.json").read_bytes())[name]
    return tuple(map(tuple, groups))


def balanced_groups(mentions: dict[str, int], count: int) -> Groups:
    """Give each type, the most frequent first, to the group with the fewest training mentions so far."""
    trainable = sum(map(bool, mentions.values()))
    if count > trainable:
        raise UserError(f"{trainable} trained type(s) cannot fill {count} groups. Lower tasks.groups.")
    groups: list[list[str]] = [[] for _ in range(count)]
    totals = [0] * count
    for name in sorted(mentions, key=lambda name: (-mentions[name], name)):
        lightest = totals.index(min(totals))
        groups[lightest].append(name)
        totals[lightest] += mentions[name]
    return tuple(map(tuple, groups))


def grouped_types(setting: str | int | Groups) -> frozenset[str] | None:
    """The types that a value of tasks.groups asks for, or None if it takes whichever a corpus has."""
    if isinstance(setting, int):
        return None
    if isinstance(setting, str):
        names = [name for group in published_groups(setting) for name in group]
        return frozenset([*names, *(name.replace(":", ".") for name in names)])
    return frozenset(name for group in setting for name in group)


def choose_groups(corpus: Corpus, setting: str | int | Groups, known: Sequence[str] = ()) -> Groups:
    mentions, every_type = corpus.mentions("train"), (*corpus.types, *corpus.left_out)
    if isinstance(setting, int):
        groups = balanced_groups(mentions, setting)
    elif isinstance(setting, str):
        # DyGIE++ writes Life.Die for Life:Die.
        spelling = {name.replace(".", ":"): name for name in corpus.types}
        groups = tuple(
            tuple(spelling.get(name, name) for name in group) for group in published_groups(setting)
        )
    else:
        groups = _checked(setting, every_type)

    for group in groups:
        if not any(mentions.get(name) for name in group):
            raise UserError(
                f"the corpus has no training mention of the group {name_some(group, 3)}; its types are "
                f"{name_some(every_type, 3)}. Set tasks.groups to a number, or to lists of those names."
            )
    grouped = [name for group in groups for name in group]
    if untrained := [name for name in grouped if not mentions.get(name)]:
        logger.warning("%d type(s) have no training mention: %s.", len(untrained), name_some(untrained))
    if left_out := sorted(set(every_type).difference(grouped, known)):
        logger.warning("%d type(s) are in no group and are left out: %s.", len(left_out), name_some(left_out))
    return groups


def in_order(groups: Groups, order: int | tuple[int, ...]) -> Groups:
    indices = list(range(len(groups)))
    if not isinstance(order, int):
        if sorted(order) != indices:
            raise UserError(f"tasks.order must name each of the groups {indices} once.")
        indices = list(order)
    elif len(groups) == len(PUBLISHED_ORDERS[order]):
        indices = list(PUBLISHED_ORDERS[order])
    elif order >= (possible := math.factorial(len(groups))):
        raise UserError(f"{len(groups)} group(s) have only {possible} order(s). Keep tasks.order below that.")
    else:
        indices = _distinct_orders(indices, order + 1)[order]
    return tuple(groups[index] for index in indices)


def _distinct_orders(indices: list[int], count: int) -> list[list[int]]:
    """Return `count` different orders: the given one, its reverse, and then seeded shuffles."""
    orders, rng = [indices, indices[::-1]], random.Random(0)
    while len(orders) < count:
        if (shuffled := rng.sample(indices, len(indices))) not in orders:
            orders.append(shuffled)
    return orders


def _checked(groups: Groups, types: tuple[str, ...]) -> Groups:
    if not groups:
        raise UserError("tasks.groups is empty. Give at least one list of type names.")
    for name, count in Counter(name for group in groups for name in group).items():
        if name not in types:
            hint = suggestion(name, types) or f" Its types are {name_some(types)}."
            raise UserError(f"the corpus has no type '{name}'.{hint}")
        if count > 1:
            raise UserError(f"tasks.groups names the type '{name}' {count} times. Keep one.")
    return groups
