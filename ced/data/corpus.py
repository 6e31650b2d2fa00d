"""A corpus as one table of candidate spans, whose row numbers all later stages share."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ced.data.sentence import NA, READER_VERSION, Sentence, WordSpan
from ced.data.tagging import INSIDE, Tags
from ced.files import digest

DEMO_PATH = Path(__file__).parent / "demo"
SPLITS = ("train", "dev", "test")


@dataclass(frozen=True, eq=False)
class Corpus:
    sentences: list[Sentence]
    # One row per candidate, in sentence order: sentence index, first word, end word (exclusive).
    spans: np.ndarray
    # One per row: NA, or 1 + an index into `types`.
    labels: np.ndarray
    types: tuple[str, ...]
    rows: dict[str, range]
    # Unlike `rows`, these cover the sentences that have no candidate.
    sentence_numbers: dict[str, slice]
    rule: str
    held_out_documents: dict[str, list[str]] = field(default_factory=dict)
    type_ids: dict[str, int] = field(default_factory=dict)
    # Set if the rows are words to be tagged.
    tags: Tags | None = None
    # The types that the files have, and that were not asked for.
    left_out: tuple[str, ...] = ()
    reader_version: int = READER_VERSION

    @property
    def is_inside(self) -> np.ndarray:
        return self.tags.is_inside if self.tags else np.zeros(len(self.labels), dtype=bool)

    def triggers(self, split: str) -> np.ndarray:
        """Return each trigger's sentence, first word, end, label, and whether it can be predicted."""
        if self.tags:
            numbers, own = self.sentence_numbers[split], self.tags.triggers[:, 0]
            return self.tags.triggers[(numbers.start <= own) & (own < numbers.stop)]
        first, end = self.rows[split].start, self.rows[split].stop
        rows = first + np.flatnonzero(self.labels[first:end] != NA)
        return np.column_stack([self.spans[rows], self.labels[rows], np.ones_like(rows)])

    def classes(self, new_types: Sequence[str], known: Sequence[str] = ()) -> tuple[str, ...]:
        """The classes that a task opens: its types, and the inside of each that has a longer trigger."""
        train = slice(self.rows["train"].start, self.rows["train"].stop)
        longer = {self.types[label - 1] for label in np.unique(self.labels[train][self.is_inside[train]])}
        insides = (name + INSIDE for name in (*known, *new_types) if name in longer)
        return (*new_types, *(name for name in insides if name not in known))

    @cached_property
    def text_hash(self) -> str:
        """A hash of the words and spans, which are all that the features depend on."""
        words = digest([sentence.words for sentence in self.sentences])
        return digest([words, _hash_array(self.spans)])

    @cached_property
    def data_hash(self) -> str:
        """A hash of the words, spans, labels and splits. It does not depend on the files' format."""
        sizes = [len(self.rows[split]) for split in SPLITS]
        tags = [_hash_array(self.tags.is_inside), _hash_array(self.tags.triggers)] if self.tags else []
        return digest([self.text_hash, _hash_array(self.labels), self.types, sizes, *tags])

    def mentions(self, split: str) -> dict[str, int]:
        counts = np.bincount(self.triggers(split)[:, 3], minlength=1 + len(self.types))
        return dict(zip(self.types, counts[1:].tolist(), strict=True))

    @property
    def training_documents(self) -> int:
        """The number of training documents that have a candidate."""
        return int(self.training_document_numbers.max()) + 1

    @cached_property
    def training_document_numbers(self) -> np.ndarray:
        """For each training row, the number of its document, counted in the order of first appearance."""
        numbers: dict[str, int] = {}
        sentences = self.spans[self.rows["train"], 0].tolist()
        return np.array([numbers.setdefault(self.sentences[n].document, len(numbers)) for n in sentences])

    @cached_property
    def documents_hash(self) -> str:
        """A hash of which training rows share a document. It ignores the documents' names."""
        return _hash_array(self.training_document_numbers)[:16]

    def counts(self) -> dict[str, dict[str, int]]:
        counts = {}
        for split, rows in self.rows.items():
            mentions = sum(self.mentions(split).values())
            counts[split] = {
                "sentences": int(np.count_nonzero(np.bincount(self.spans[rows.start : rows.stop, 0]))),
                "mentions": mentions,
                "negatives": int((self.labels[rows.start : rows.stop] == NA).sum()),
            }
        return counts


def unlabelled_corpus(candidates: Sequence[tuple[Sequence[str], Sequence[WordSpan]]]) -> Corpus:
    """Build a corpus without splits from sentences' words and spans. Its rows keep the given order."""
    sentences = [Sentence("", tuple(words), (), labelled=False) for words, _ in candidates]
    rows = [(number, *span) for number, (_, spans) in enumerate(candidates) for span in spans]
    spans = np.array(rows, dtype=np.int64).reshape(-1, 3)
    return Corpus(sentences, spans, np.full(len(rows), NA), (), {}, {}, "listed")


def name_some(names: Iterable[str], limit: int = 5) -> str:
    names = list(names)
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def _hash_array(array: np.ndarray) -> str:
    return hashlib.sha256(array.astype("<i8").tobytes()).hexdigest()
