"""What a learner is shown in one task."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ced.data.corpus import NA, Corpus


@dataclass(frozen=True)
class Examples:
    """Rows of a corpus with their classes: NA, then 1, 2, ... for the types in the order of learning."""

    rows: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Task:
    new_types: tuple[str, ...]
    train: Examples
    dev: Examples


def labelled_split(corpus: Corpus, split: str, known_types: Sequence[str]) -> Examples:
    """All of a split's rows. A mention of a type that is not yet known counts as NA."""
    class_of = {name: label for label, name in enumerate(known_types, start=1)}
    classes = np.array([NA, *(class_of.get(name, NA) for name in corpus.types)])
    rows = np.arange(corpus.rows[split].start, corpus.rows[split].stop)
    return Examples(rows, classes[corpus.labels[rows]])


def oracle_task(corpus: Corpus, old_types: Sequence[str], new_types: tuple[str, ...]) -> Task:
    """Oracle negatives: every training row but the old types' mentions, which only memory may show."""
    known_types = [*old_types, *new_types]
    train = labelled_split(corpus, "train", known_types)
    shown = (train.labels == NA) | (train.labels > len(old_types))
    dev = labelled_split(corpus, "dev", known_types)
    return Task(new_types, Examples(train.rows[shown], train.labels[shown]), dev)
