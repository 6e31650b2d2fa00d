"""A selection rule: keep one exemplar of each trigger word, the most frequent words first.

ced train method=examples/diverse_words.py
"""

from collections import Counter

import ced


class DiverseWords(ced.Method, ced.Selection):
    base = "kt"

    def choose_exemplars(self, rows: ced.Rows, count: int) -> list[int]:
        if rows.spans is None:  # `ced learn` has added rows of the type's past, which have no words.
            return list(range(len(rows.labels)))[:count]
        words = [" ".join(span.words).lower() for span in rows.spans]
        return [words.index(word) for word, _ in Counter(words).most_common(count)]
