"""Showing a model that classifies spans, in an update, every span that it will propose in raw text."""

from dataclasses import replace

import numpy as np

from ced.data.conventions import Conventions
from ced.data.corpus import NA, Corpus
from ced.data.tagging import other_words_in_triggers
from ced.data.tasks import oracle_task


def with_proposals(corpus: Corpus, conventions: Conventions) -> tuple[Corpus, tuple[str, ...]]:
    """The corpus with more training negatives, and the function words that the model is to read from now on.

    A phrase or a function word that is a trigger becomes a candidate wherever it stands. Without its other
    occurrences as negatives, the model would take each of them for an event.
    """
    train = corpus.sentences[corpus.sentence_numbers["train"]]
    short = (
        replace(s, triggers=tuple(t for t in s.triggers if t.span.end == t.span.start + 1)) for s in train
    )
    other_words = tuple(sorted(other_words_in_triggers(short).union(conventions.other_words)))
    later = replace(conventions.after(corpus, oracle_task(corpus, [], corpus.types)), other_words=other_words)

    added = []
    present = set(map(tuple, corpus.spans[corpus.rows["train"]].tolist()))
    for number, sentence in enumerate(train):
        in_trigger = {index for span, _ in sentence.triggers for index in range(*span)}
        spans = (span for span in later.candidates(sentence.words) if not in_trigger.issuperset(range(*span)))
        added += [(number, *span, NA) for span in spans if (number, *span) not in present]
    table = np.concatenate(
        [np.column_stack([corpus.spans, corpus.labels]), np.reshape(added, (-1, 4))]
    ).astype(int)
    table = table[np.lexsort(table.T[::-1])]
    rows = {
        split: range(own.start + len(added) * (split != "train"), own.stop + len(added))
        for split, own in corpus.rows.items()
    }
    return replace(corpus, spans=table[:, :3].copy(), labels=table[:, 3].copy(), rows=rows), other_words
