"""Turning words into an encoder's word pieces, and spans into rows of pieces. This needs no torch.

A detector that runs the encoder takes a span as one row of whole numbers: its first and last piece, its
sentence's pieces, and padding. So memory, replay and checkpoints treat it just as they treat a cached vector.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from ced.data.corpus import Corpus

PADDING = -1


def sentence_pieces(
    corpus: Corpus, word_pieces: Callable[[set[str]], dict[str, list[int]]]
) -> Iterator[tuple[list[int], range, np.ndarray]]:
    """For each sentence with a candidate: its pieces, its rows, and each row's first and last piece."""
    pieces_of = word_pieces({word for sentence in corpus.sentences for word in sentence.words})
    first_rows = np.searchsorted(corpus.spans[:, 0], np.arange(len(corpus.sentences) + 1))
    for sentence, first, last in zip(corpus.sentences, first_rows[:-1], first_rows[1:], strict=True):
        if first < last:
            words = [pieces_of[word] for word in sentence.words]
            word_starts = np.array([0, *accumulate(map(len, words))])
            span_ends = word_starts[corpus.spans[first:last, 1:]] - [0, 1]
            yield list(chain.from_iterable(words)), range(first, last), span_ends


def windows(length: int, room: int) -> Iterator[tuple[int, int]]:
    """The start and end of each of the fewest equal parts that fit the room."""
    size, longer = divmod(length, count := -(-length // room))
    return pairwise(number * size + min(number, longer) for number in range(count + 1))


class Sentences(NamedTuple):
    """Rows of spans, with each sentence once."""

    # [sentences, any width], padded.
    pieces: np.ndarray
    # By row: its sentence, ascending; and its first and last piece there.
    sentence_of: np.ndarray
    span_ends: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return (self.pieces != PADDING).sum(axis=1)

    def only(self, chosen: np.ndarray) -> tuple[np.ndarray, "Sentences"]:
        """The rows that lie in these sentences, whose numbers ascend; and those sentences by themselves."""
        rows = np.flatnonzero(np.isin(self.sentence_of, chosen))
        sentence_of = np.searchsorted(chosen, self.sentence_of[rows])
        return rows, Sentences(self.pieces[chosen], sentence_of, self.span_ends[rows])

    def framed(self, start: int, end: int, room_after: int = 0) -> np.ndarray:
        """The encoder's input ids: each sentence between its two special pieces, and then zeros."""
        lengths = self.lengths
        ids = np.zeros((len(lengths), lengths.max() + 2 + room_after), dtype=np.int64)
        ids[:, 1 : 1 + lengths.max()] = self.pieces[:, : lengths.max()].clip(min=0)
        ids[:, 0], ids[np.arange(len(lengths)), 1 + lengths] = start, end
        return ids


def pack(
    text: np.ndarray, starts: np.ndarray, lengths: np.ndarray, ends: np.ndarray, room: int
) -> np.ndarray:
    """Build rows of [2 + room] from each span's `ends` and the place of its sentence in `text`.

    A sentence longer than `room` is cut into equal windows, and a span across two gets one of its own.
    """
    first, last = ends.T
    size = -(-lengths // -(-lengths // room))
    fits = first // size == last // size
    skipped = np.where(fits, first // size * size, first)
    kept = np.minimum(np.where(fits, size, room), lengths - skipped)
    columns = np.arange(kept.max(initial=0))
    pieces = text.take((starts + skipped)[:, None] + columns, mode="clip")

    rows = np.full((len(starts), 2 + room), PADDING, dtype=np.int32)
    rows[:, 0], rows[:, 1] = first - skipped, np.minimum(last - skipped, kept - 1)
    rows[:, 2 : 2 + len(columns)] = np.where(columns < kept[:, None], pieces, PADDING)
    return rows


def unpack(rows: np.ndarray, room: int) -> Sentences:
    """Group neighbouring rows by their sentence, and cut them to a room that prompts have made smaller."""
    lengths = (rows[:, 2:] != PADDING).sum(axis=1)
    if lengths.max() > room:
        rows = pack(rows.ravel(), 2 + rows.shape[1] * np.arange(len(rows)), lengths, rows[:, :2], room)
    opens_sentence = np.append(True, (rows[1:, 2:] != rows[:-1, 2:]).any(axis=1))
    return Sentences(rows[opens_sentence, 2:], opens_sentence.cumsum() - 1, rows[:, :2])
