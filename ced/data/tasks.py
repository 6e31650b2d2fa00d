"""What a learner is shown in one task."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ced.data.corpus import NA, Corpus
from ced.data.tagging import INSIDE, type_of_class
from ced.files import digest


@dataclass(frozen=True)
class AnswerKey:
    """What the words of a tagged split are scored against."""

    # Each row's sentence, and its word's number there.
    places: np.ndarray
    # As in a corpus, but only those of known types, which are numbered in the order of learning.
    triggers: np.ndarray
    # For NA and each class.
    type_of_class: list[int]
    is_inside: list[bool]


@dataclass(frozen=True)
class Examples:
    """Rows of a corpus with their classes: NA, then 1, 2, ... for the types in the order of learning."""

    rows: np.ndarray
    labels: np.ndarray
    # Set for a whole split of tagged words.
    key: AnswerKey | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> "Examples":
        return Examples(self.rows[chosen], self.labels[chosen])

    def mentions(self, types: Sequence[str]) -> dict[str, int]:
        """Count the rows of each known type that has any."""
        counts = np.bincount(self.labels, minlength=1 + len(types))[1:].tolist()
        return {name: count for name, count in zip(types, counts, strict=True) if count}


@dataclass(frozen=True)
class TaskData:
    new_types: tuple[str, ...]
    # The class of the first new type.
    first_class: int
    train: Examples
    dev: Examples
    # The training rows that are no type's mention, not even a later one's. iCaRL and EEIL draw on them.
    true_negatives: np.ndarray
    # The NA rows that were marked as no event one by one; and all rows whose label rules out every other.
    denied: np.ndarray = field(default_factory=lambda: np.arange(0))
    certain: np.ndarray = field(default_factory=lambda: np.arange(0))
    # The size of the training split, if each task shows all of its text.
    whole_split: int = 0
    # Whether the rows are some sentences that a person picked, and no corpus to train a head on.
    is_update: bool = False


def labelled_split(corpus: Corpus, split: str, known_types: Sequence[str]) -> Examples:
    """Return all of a split's rows with their classes. A mention of a type that is not yet known is NA."""
    class_of = {name: label for label, name in enumerate(known_types, start=1)}
    classes = np.array([NA, *(class_of.get(name, NA) for name in corpus.types)])
    rows = np.arange(corpus.rows[split].start, corpus.rows[split].stop)
    if not corpus.tags:
        return Examples(rows, classes[corpus.labels[rows]])
    insides = np.array([NA, *(class_of.get(name + INSIDE, NA) for name in corpus.types)])
    labels = np.where(corpus.is_inside[rows], insides[corpus.labels[rows]], classes[corpus.labels[rows]])
    return Examples(rows, labels, _answer_key(corpus, split, known_types))


def _answer_key(corpus: Corpus, split: str, classes: Sequence[str]) -> AnswerKey:
    number_of = {name: n for n, name in enumerate(dict.fromkeys(map(type_of_class, classes)), start=1)}
    triggers = corpus.triggers(split)
    triggers[:, 3] = np.array([NA, *(number_of.get(name, NA) for name in corpus.types)])[triggers[:, 3]]
    return AnswerKey(
        corpus.spans[corpus.rows[split], :2],
        triggers[triggers[:, 3] != NA],
        [NA, *(number_of[type_of_class(name)] for name in classes)],
        [False, *(name.endswith(INSIDE) for name in classes)],
    )


def oracle_task(corpus: Corpus, old_types: Sequence[str], new_types: tuple[str, ...]) -> TaskData:
    """Oracle negatives: every training row but the old types' mentions, which only memory may show."""
    train = _without_false_negatives(corpus, labelled_split(corpus, "train", [*old_types, *new_types]))
    shown = (train.labels == NA) | (train.labels > len(old_types))
    return replace(_task(corpus, old_types, new_types, train[shown]), whole_split=len(train))


def labelled_task(corpus: Corpus, old_types: Sequence[str], new_types: tuple[str, ...]) -> TaskData:
    """Show every training row as it is labelled, with mentions of the old types and any corrections."""
    train = labelled_split(corpus, "train", [*old_types, *new_types])
    denied, certain = [], []
    for row, (number, *span) in zip(train.rows.tolist(), corpus.spans[train.rows].tolist(), strict=True):
        sentence = corpus.sentences[number]
        denied += [row] * (tuple(span) in sentence.denied)
        certain += [row] * (tuple(span) in sentence.denied or sentence.fully_labelled)
    task = replace(_task(corpus, old_types, new_types, train), is_update=True)
    return replace(task, denied=np.array(denied, dtype=int), certain=np.array(certain, dtype=int))


def disjoint_task(corpus: Corpus, groups: Sequence[tuple[str, ...]], index: int, seed: int) -> TaskData:
    """Disjoint negatives: each document is in one task, and only that task's types are labelled in it."""
    old_types, new_types = [name for group in groups[:index] for name in group], groups[index]
    train = labelled_split(corpus, "train", [*old_types, *new_types])
    task_of = np.random.default_rng(seed).permutation(corpus.training_documents) % len(groups)
    shown = task_of[corpus.training_document_numbers] == index
    labels = np.where(train.labels > len(old_types), train.labels, NA)
    return _task(corpus, old_types, new_types, Examples(train.rows[shown], labels[shown]))


def few_shot_task(
    corpus: Corpus, old_types: Sequence[str], new_types: tuple[str, ...], shots: int, seed: int
) -> TaskData:
    """`shots` sentences of each new type, or all that it has. Only the new types are labelled in them.

    A type's draw depends on nothing but its name and the seed, and more shots add to the same sentences.
    """
    train = labelled_split(corpus, "train", [*old_types, *new_types])
    sentence_of, drawn = corpus.spans[train.rows, 0], []
    for label, name in enumerate(new_types, start=1 + len(old_types)):
        if name in corpus.types:
            rng = np.random.default_rng([seed, int(digest(name), 16)])
            drawn.append(rng.permutation(np.unique(sentence_of[train.labels == label]))[:shots])
    relabelled = Examples(train.rows, np.where(train.labels > len(old_types), train.labels, NA))
    shown = relabelled[np.isin(sentence_of, np.concatenate(drawn))]
    return replace(_task(corpus, old_types, new_types, shown), is_update=True)


def silver_task(corpus: Corpus, groups: Sequence[tuple[str, ...]], index: int, seed: int) -> TaskData:
    """Silver negatives: each training row is in one task alone, and some mentions of any type pass as NA."""
    old_types, new_types = [name for group in groups[:index] for name in group], groups[index]
    every_type = [name for group in groups for name in group]
    train = labelled_split(corpus, "train", every_type)
    shuffled = np.random.default_rng(seed).permutation(len(train))
    classes = train.labels[shuffled]

    is_kept = np.zeros(len(train), dtype=bool)
    for label in range(1, 1 + len(every_type)):
        mentions = np.flatnonzero(classes == label)
        is_kept[mentions[: 9 * len(mentions) // 10]] = True
    home = np.repeat([-1, *range(len(groups))], [1, *map(len, groups)])[classes]
    task_of = home.copy()
    _deal(task_of, classes == NA, list(range(len(groups))))
    for group in range(len(groups)):
        _deal(task_of, (home == group) & ~is_kept, [other for other in range(len(groups)) if other != group])

    chosen = np.flatnonzero(task_of == index)
    chosen = chosen[shuffled[chosen].argsort()]
    shown = Examples(train.rows[shuffled[chosen]], np.where(is_kept, classes, NA)[chosen])
    return _task(corpus, old_types, new_types, shown)


def alone(corpus: Corpus, task: TaskData) -> TaskData:
    """Renumber a task's classes for a learner that has seen no other task."""
    labels = task.train.labels
    shown = Examples(task.train.rows, np.where(labels == NA, NA, labels - task.first_class + 1))
    return _task(corpus, [], task.new_types, shown)


def _task(corpus: Corpus, old_types: Sequence[str], new_types: tuple[str, ...], train: Examples) -> TaskData:
    dev = labelled_split(corpus, "dev", [*old_types, *new_types])
    train = _without_false_negatives(corpus, train)
    return TaskData(new_types, 1 + len(old_types), train, dev, train.rows[corpus.labels[train.rows] == NA])


def _without_false_negatives(corpus: Corpus, train: Examples) -> Examples:
    """Drop the NA rows of spans that also have a typed row, as when a second type is not yet known."""
    spans = np.append(0, np.diff(corpus.spans[train.rows], axis=0).any(axis=1).cumsum())[: len(train)]
    return train[(train.labels != NA) | ~np.isin(spans, spans[train.labels != NA])]


def _deal(task_of: np.ndarray, among: np.ndarray, tasks: list[int]) -> None:
    """Cut the rows into equal consecutive parts, one for each task. The last takes the remainder."""
    rows = np.flatnonzero(among)
    size = len(rows) // len(tasks)
    task_of[rows] = np.repeat(tasks, [size] * (len(tasks) - 1) + [size + len(rows) % len(tasks)])
