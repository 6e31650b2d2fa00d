"""From raw text to its events, with character offsets."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ced.data.words import Stretch
from ced.deployment.predict.classifier import Classifier, Prediction
from ced.deployment.predict.documents import Documents
from ced.files import Json


class _Place(NamedTuple):
    number: int
    document: Json
    words: list[Stretch]


def find_events(
    classifier: Classifier, documents: Documents, threshold: float | None = None
) -> Iterator[Json]:
    """Yield each document with the `events` in its `text` added."""
    for batch in documents.batches():
        for document, (events,) in events_by_threshold(classifier, batch, [threshold]):
            yield document | {"events": events}


def events_by_threshold(
    classifier: Classifier, documents: Documents, thresholds: Sequence[float | None]
) -> Iterator[tuple[Json, list[list[Json]]]]:
    """Each document with its events at each threshold, from one pass through the encoder."""
    answered = classifier.read(_questions(classifier, documents))
    for _, sentences in groupby(answered, key=lambda answer: answer[0].number):
        found: list[list[Json]] = [[] for _ in thresholds]
        for place, predictions in sentences:
            for events, threshold in zip(found, thresholds, strict=True):
                events += sentence_events(place.document["text"], place.words, predictions, threshold)
        yield place.document, found


def sentence_events(
    text: str, words: list[Stretch], predictions: list[Prediction], threshold: float | None
) -> list[Json]:
    """The events of one sentence, whose `words` are places in `text`."""
    kept = without_overlaps([prediction.at(threshold) for prediction in predictions])
    return [_event(text, words, prediction) for prediction in kept]


def _event(text: str, words: list[Stretch], prediction: Prediction) -> Json:
    start, end = words[prediction.span.start][0], words[prediction.span.end - 1][1]
    trigger, score = text[start:end], round(prediction.score, 4)
    return {"type": prediction.type, "trigger": trigger, "start": start, "end": end, "score": score}


def without_overlaps(predictions: list[Prediction]) -> list[Prediction]:
    """Return the events in the text's order. Of two that overlap, keep the longer, and else the surer."""
    events = [prediction for prediction in predictions if prediction.type is not None]
    kept, taken = [], set[int]()
    for event in sorted(events, key=lambda event: (event.span.start - event.span.end, -event.score)):
        if taken.isdisjoint(range(*event.span)):
            taken.update(range(*event.span))
            kept.append(event)
    return sorted(kept)


def _questions(classifier: Classifier, documents: Documents) -> Iterator[tuple[_Place, list[str]]]:
    for number, document in enumerate(documents):
        yield _Place(number, document, []), []  # So that a text without words is answered too.
        for stretches, words in classifier.conventions.sentences(documents.as_read(document)):
            yield _Place(number, document, stretches), words
