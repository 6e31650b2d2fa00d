"""Scoring a stored model: on a corpus's candidates as the papers do, or end to end from its raw text."""

import logging
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from ced.data.candidates import negative_spans
from ced.data.findings import Findings
from ced.data.reader import read_sentences
from ced.data.records import Sentence
from ced.data.splits import corpus_files, read_splits
from ced.errors import UserError
from ced.runs import Json
from ced.serving.classifier import Classifier
from ced.serving.events import find_events
from ced.training.scoring import Score

logger = logging.getLogger(__name__)

# A gold and a predicted type of one span, either of which may be None.
Pair = tuple[str | None, str | None]


def sentences_to_score(path: Path, trained_on: Path | None) -> tuple[list[Sentence], str]:
    """The test split as training finds it, or all of a file that it did not see; and where they are from."""
    try:
        file = corpus_files(path, needed="test")["test"]
    except UserError:
        return _as_training_splits(path)
    if file == trained_on:
        return _as_training_splits(path)
    if (sentences := read_sentences(file))[0].labelled:
        return sentences, str(file)
    if file != path and "valid" in corpus_files(path, needed="test"):
        return _as_training_splits(path)
    raise UserError(
        f"{file} has no labels, so it cannot be scored. Use `ced predict`, with --submission for "
        "MAVEN's leaderboard."
    )


def _as_training_splits(path: Path) -> tuple[list[Sentence], str]:
    findings = Findings()
    splits, held_out = read_splits(path, findings)
    if "test" in held_out:
        logger.warning(
            "There is no test split, so it is %s. `ced train` holds these out, but `ced learn` does not.",
            findings.origins["test"],
        )
    return splits["test"], findings.origins["test"]


def evaluate(classifier: Classifier, sentences: list[Sentence], mode: str | None) -> Json:
    lists_negatives = any(sentence.negatives for sentence in sentences)
    mode = mode or ("candidates" if lists_negatives else "text")
    rule = "all_words" if classifier.conventions.rule == "all_words" else "content_words"
    if mode == "candidates" and lists_negatives and classifier.rule == "auto":
        rule = "listed"
    pairs = Counter(
        _by_candidate(classifier, sentences, rule)
        if mode == "candidates"
        else _by_text(classifier, sentences)
    )

    gold, predicted = Counter[str | None](), Counter[str | None]()
    for (truth, guess), count in pairs.items():
        gold[truth] += count
        predicted[guess] += count
    counts = {name: (pairs[name, name], predicted[name], gold[name]) for name in classifier.types}
    return {
        "mode": mode,
        "candidates": rule,
        **Score(*map(sum, zip(*counts.values(), strict=True))).as_dict(),
        "by_type": {name: Score(*own).as_dict() for name, own in counts.items()},
        "unknown_types": {name: count for name, count in gold.items() if name and name not in counts},
    }


def _by_candidate(classifier: Classifier, sentences: list[Sentence], rule: str) -> Iterator[Pair]:
    inputs = ((s, s.words, [*(span for span, _ in s.triggers), *negative_spans(s, rule)]) for s in sentences)
    for sentence, predictions in classifier.classify(inputs):
        for index, prediction in enumerate(predictions):
            yield sentence.triggers[index].type if index < len(sentence.triggers) else None, prediction.type


def _by_text(classifier: Classifier, sentences: list[Sentence]) -> Iterator[Pair]:
    """A gold trigger that no candidate matches is a miss."""
    found = find_events(classifier, ({"text": " ".join(sentence.words)} for sentence in sentences))
    for sentence, document in zip(sentences, found, strict=True):
        starts = [0, *accumulate(len(word) + 1 for word in sentence.words)]
        gold = {(starts[span.start], starts[span.end] - 1, name) for span, name in sentence.triggers}
        predicted = {(event["start"], event["end"], event["type"]) for event in document["events"]}
        for event in gold | predicted:
            yield event[2] if event in gold else None, event[2] if event in predicted else None
