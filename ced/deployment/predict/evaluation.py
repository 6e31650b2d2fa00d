"""Scoring a stored model: on a corpus's candidates as the papers do, or end to end from its raw text."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from ced.config.entries import Entries
from ced.config.resolve import given_format
from ced.data.candidates import negative_spans
from ced.data.readers.discovery import corpus_files
from ced.data.readers.flaws import EVERY_TYPE, Findings, ReadOptions, location
from ced.data.readers.in_memory import corpus_id
from ced.data.readers.left_out import note_left_out
from ced.data.readers.reader import has_blind_test, read_sentences
from ced.data.readers.split_column import divided
from ced.data.readers.type_names import as_known, renamed
from ced.data.score import Score
from ced.data.sentence import Sentence
from ced.data.splits import read_splits
from ced.deployment.predict.classifier import Classifier, Prediction
from ced.deployment.predict.documents import Documents
from ced.deployment.predict.events import events_by_threshold
from ced.errors import UserError
from ced.files import Json

logger = logging.getLogger(__name__)

_THRESHOLDS = tuple(tenths / 10 for tenths in range(1, 10))


class _Outcome(NamedTuple):
    """A span that is an event, or was predicted to be one. Offsets count the joined words' characters."""

    start: int
    end: int
    gold: str | None
    predicted: str | None
    score: float | None


# A sentence's outcomes at each threshold.
Outcomes = list[list[_Outcome]]
Thresholds = Sequence[float | None]


def options_for(classifier: Classifier, overrides: Entries) -> ReadOptions:
    """Return the options that read a corpus as if it labelled only the model's types."""
    return ReadOptions(given_format(overrides), frozenset([*classifier.types, *classifier.renamed]))


def sentences_to_score(
    path: Path, trained_on: str | None, options: ReadOptions = EVERY_TYPE
) -> tuple[list[Sentence], str]:
    """Return the test split, or all of a file that training did not see, and a name for it."""
    try:
        file = (found := corpus_files(path, needed="test"))["test"].path
    except UserError:
        return _as_training_splits(path, options)
    files = divided(found, findings := Findings(options=options))
    if "test" not in files or corpus_id(file) == trained_on or has_blind_test(files):
        return _as_training_splits(path, options)
    if (sentences := read_sentences(files["test"], findings))[0].labelled:
        note_left_out(path, found, findings)
        return sentences, location(file)
    if "valid" in files:
        return _as_training_splits(path, options)
    raise UserError(
        f"{location(file)} has no labels, so it cannot be scored. Use `ced predict`, with --submission for "
        "MAVEN's leaderboard."
    )


def _as_training_splits(path: Path, options: ReadOptions) -> tuple[list[Sentence], str]:
    findings = Findings(options=options)
    splits, held_out = read_splits(path, findings)
    if "test" in held_out:
        logger.warning(
            "There is no test split, so it is %s. `ced train` holds these out, but `ced learn` does not.",
            findings.origins["test"],
        )
    return splits["test"], findings.origins["test"]


def evaluate(
    classifier: Classifier, sentences: list[Sentence], mode: str | None, threshold: float | None = None
) -> Json:
    sentences = _in_the_models_names(sentences, classifier)
    lists_negatives = any(sentence.negatives for sentence in sentences)
    mode = mode or ("candidates" if lists_negatives and not classifier.conventions.tagged else "text")
    rule = "all_words" if classifier.conventions.rule == "all_words" else "content_words"
    if mode == "candidates" and lists_negatives and classifier.rule in ("auto", "tags"):
        rule = "listed"
    thresholds = (threshold, *_THRESHOLDS)
    found = (
        _by_candidate(classifier, sentences, rule, thresholds)
        if mode == "candidates"
        else _by_text(classifier, sentences, thresholds)
    )
    chosen, *others = zip(*found, strict=True)
    by_type = _by_type(chosen, classifier.types)
    present = [score.f1 for score in by_type.values() if score.gold or score.predicted]
    return {
        "mode": mode,
        "candidates": "tags" if mode == "text" and classifier.conventions.tagged else rule,
        "threshold": threshold,
        **Score.total(by_type.values()).as_dict(),
        "macro_f1": fmean(present or [0]),
        "by_type": {name: score.as_dict() for name, score in by_type.items()},
        "by_threshold": [
            {"threshold": value, **Score.total(_by_type(outcomes, classifier.types).values()).as_dict()}
            for value, outcomes in zip(_THRESHOLDS, others, strict=True)
        ],
        "unknown_types": dict(Counter(name for sentence in sentences for _, name in set(sentence.left_out))),
        "errors": list(_errors(sentences, chosen)),
    }


def _in_the_models_names(sentences: list[Sentence], classifier: Classifier) -> list[Sentence]:
    """Rename the corpus's types as the model has them, after its edits and in its spelling.

    Types that the model does not know are left out.
    """
    used = {name for sentence in sentences for _, name in sentence.triggers}
    known = as_known(used, [*classifier.types, *classifier.renamed])
    names = {name: classifier.renamed.get(own, own) for name, own in known.items()}
    named = (replace(s, triggers=tuple(dict.fromkeys(renamed(s, names).triggers))) for s in sentences)
    keeps = set(classifier.types).__contains__
    return [sentence.with_only(keeps) for sentence in named]


def _by_type(by_sentence: Iterable[list[_Outcome]], types: Sequence[str]) -> dict[str, Score]:
    outcomes = [outcome for own in by_sentence for outcome in own]
    correct = Counter(outcome.gold for outcome in outcomes if outcome.gold == outcome.predicted)
    predicted, gold = Counter(o.predicted for o in outcomes), Counter(o.gold for o in outcomes)
    return {name: Score(correct[name], predicted[name], gold[name]) for name in types}


def _errors(sentences: list[Sentence], by_sentence: Iterable[list[_Outcome]]) -> Iterator[Json]:
    for number, (sentence, outcomes) in enumerate(zip(sentences, by_sentence, strict=True)):
        text, unknown = sentence.text, {sentence.stretch(span): name for span, name in sentence.left_out}
        for outcome in sorted(outcomes, key=lambda outcome: (outcome.start, outcome.end)):
            if outcome.predicted != outcome.gold:
                place = {"document": sentence.document, "sentence": number, "text": text}
                shown = outcome._replace(gold=outcome.gold or unknown.get((outcome.start, outcome.end)))
                yield place | {"trigger": text[outcome.start : outcome.end]} | shown._asdict()


def _by_candidate(
    classifier: Classifier, sentences: list[Sentence], rule: str, thresholds: Thresholds
) -> Iterator[Outcomes]:
    inputs = ((s, s.words, [*(span for span, _ in s.triggers), *negative_spans(s, rule)]) for s in sentences)
    for sentence, predictions in classifier.classify(inputs):
        labelled = list(zip_longest(predictions, (name for _, name in sentence.triggers)))
        decided = ([(prediction.at(t), gold) for prediction, gold in labelled] for t in thresholds)
        yield [[_outcome(sentence, *pair) for pair in own if pair[0].type or pair[1]] for own in decided]


def _outcome(sentence: Sentence, guess: Prediction, gold: str | None) -> _Outcome:
    score = round(guess.score, 4) if guess.type else None
    return _Outcome(*sentence.stretch(guess.span), gold, guess.type, score)


def _by_text(classifier: Classifier, sentences: list[Sentence], thresholds: Thresholds) -> Iterator[Outcomes]:
    """Yield each sentence's outcomes from raw text. A gold trigger that no event matches is a miss."""
    found = events_by_threshold(classifier, Documents({"text": s.text} for s in sentences), thresholds)
    for sentence, (_, by_threshold) in zip(sentences, found, strict=True):
        gold = sorted({(*sentence.stretch(span), name) for span, name in sentence.triggers})
        yield [_matched(gold, events) for events in by_threshold]


def _matched(gold: list[tuple[int, int, str]], events: list[Json]) -> list[_Outcome]:
    """Pair each event with a gold trigger at its place, preferring one of its own type."""
    missed, outcomes = list(gold), []
    for event in events:
        place = (event["start"], event["end"])
        there = [name for start, end, name in missed if (start, end) == place]
        name = event["type"] if event["type"] in there else next(iter(there), None)
        if name:
            missed.remove((*place, name))
        outcomes.append(_Outcome(*place, name, event["type"], event["score"]))
    return outcomes + [_Outcome(*trigger, None, None) for trigger in missed]
