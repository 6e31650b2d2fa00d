"""The package's mini stream, and the records that tests add to it."""

from ced.training.verify.mini import (
    FILLERS,
    GROUPS,
    SETTINGS,
    TO_CONVERGENCE,
    TRIGGERS,
    VOCABULARY,
    window,
    write_corpus,
    write_encoder,
    write_lines,
)

__all__ = [
    "FILLERS",
    "GROUPS",
    "SETTINGS",
    "TO_CONVERGENCE",
    "TRIGGERS",
    "VOCABULARY",
    "maven_document",
    "window",
    "write_corpus",
    "write_encoder",
    "write_lines",
]


def maven_document(words, *triggers, negatives=(), document="d1"):
    """A MAVEN line whose second sentence is `words`."""
    words = words.split()

    def mention(start, end):
        return {"trigger_word": " ".join(words[start:end]), "sent_id": 1, "offset": [start, end]}

    return {
        "id": document,
        "content": [{"tokens": ["Rain", "fell", "."]}, {"tokens": words}],
        "events": [{"type": name, "mention": [mention(start, end)]} for start, end, name in triggers],
        "negative_triggers": [mention(*span) for span in negatives],
    }
