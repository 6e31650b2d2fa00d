"""From a corpus's words to an encoder's word pieces. This needs no torch."""

from collections.abc import Callable, Iterator
from itertools import accumulate, chain, pairwise

import numpy as np

from ced.data.corpus import Corpus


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
