"""How many of a corpus's triggers raw text lets a model find."""

import logging

import numpy as np

from ced.data.candidates import proposes
from ced.data.corpus import Corpus

logger = logging.getLogger(__name__)

_NOTABLE_MISSES = 0.02


def coverage(corpus: Corpus, split: str) -> float:
    """The share of the split's triggers that a model of this corpus could find in raw text."""

    def words_of(triggers: np.ndarray) -> list[tuple[str, ...]]:
        own = (corpus.sentences[number].words[start:end] for number, start, end in triggers[:, :3].tolist())
        return [tuple(word.casefold() for word in words) for words in own]

    triggers = corpus.triggers(split)
    if corpus.tags:
        others = set(corpus.tags.other_words)
        found = [all(proposes(w, corpus.rule, others) for w in words) for words in words_of(triggers)]
    else:
        phrases = set(words_of(corpus.triggers("train")))
        found = [own in phrases if own[1:] else proposes(own[0], corpus.rule) for own in words_of(triggers)]
    return float((triggers[:, 4] * found).mean()) if found else 1.0


def warn_of_low_coverage(corpus: Corpus) -> None:
    if (missed := 1 - coverage(corpus, "test")) <= _NOTABLE_MISSES:
        return
    if corpus.tags:
        why = "They are parts of words, or hold a function word that no training trigger has, and are misses."
    else:
        why = "They are given to the model here, so scores are too high. Set data.candidates=tags."
    logger.warning("%.1f%% of the test triggers cannot be found in raw text. %s", 100 * missed, why)
