"""A span as a detector that runs the encoder takes it: one row of whole numbers that holds its sentence too.

A row is the span's first and last piece, then the sentence's pieces, then padding. So memory, replay and
checkpoints treat it just as they treat a cached vector.
"""

from typing import NamedTuple

import numpy as np

PADDING = -1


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
    """[rows, 2 + room], given where each row's sentence lies in `text` and where its span `ends` in that.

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
    """Neighbouring rows share their sentence. The room shrinks as prompts arrive, so it is fitted here."""
    lengths = (rows[:, 2:] != PADDING).sum(axis=1)
    if lengths.max() > room:
        rows = pack(rows.ravel(), 2 + rows.shape[1] * np.arange(len(rows)), lengths, rows[:, :2], room)
    opens_sentence = np.append(True, (rows[1:, 2:] != rows[:-1, 2:]).any(axis=1))
    return Sentences(rows[opens_sentence, 2:], opens_sentence.cumsum() - 1, rows[:, :2])
