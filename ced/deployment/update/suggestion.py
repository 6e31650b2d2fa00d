"""The sentences that are most worth labelling: those with words about which the model is in doubt."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from ced.deployment.predict.classifier import Classifier, Prediction
from ced.deployment.predict.documents import Documents
from ced.deployment.predict.events import without_overlaps
from ced.errors import UserError, suggestion
from ced.files import Json

T = TypeVar("T")

_MIN_DOUBT = 0.01
# So many times the number asked for are kept while the text is read, which bounds the memory.
_SHORTLIST = 50
# Each pick of a word as a type makes a further one worth this share.
_REPEAT = 0.5


class Doubt(NamedTuple):
    word: str
    type: str
    size: float


def suggest(classifier: Classifier, documents: Documents, count: int, only: str | None) -> list[Json]:
    """Return the sentences to label, as TextEE records whose labels are the model's own events."""
    if only is not None and only not in classifier.types:
        raise UserError(f"the model has no type {only!r:.80}.{suggestion(str(only), classifier.types)}")
    answered = classifier.read(_questions(classifier, documents))
    judged = (((record, answers), doubts(record["tokens"], answers, only)) for record, answers in answered)
    return [_labelled(record, answers, only) for record, answers in pick(judged, count)]


def doubts(words: Sequence[str], predictions: Iterable[Prediction], only: str | None) -> list[Doubt]:
    found = (
        Doubt(p.span.text(words).casefold(), p.likeliest, p.probability * (1 - p.probability))
        for p in predictions
        if p.likeliest and only in (None, p.likeliest)
    )
    return [doubt for doubt in found if doubt.size >= _MIN_DOUBT]


def pick(sentences: Iterable[tuple[T, list[Doubt]]], count: int) -> list[T]:
    """Choose sentences greedily, discounting words already picked, so that the picks are varied."""
    picked: Counter[tuple[str, str]] = Counter()

    def worth(sentence: tuple[T, list[Doubt]]) -> float:
        largest = {(word, name): size for word, name, size in sorted(sentence[1])}
        return sum(size * _REPEAT ** picked[key] for key, size in largest.items())

    shortlist = heapq.nlargest(_SHORTLIST * count, (s for s in sentences if s[1]), key=worth)
    # A sentence's worth only falls, so one that still leads when it is weighed again is the best.
    queue, chosen = [(-worth(s), number) for number, s in enumerate(shortlist)], list[T]()
    while queue and len(chosen) < count:
        stale, number = heapq.heappop(queue)
        if (fresh := -worth(shortlist[number])) > stale:
            heapq.heappush(queue, (fresh, number))
        else:
            chosen.append(shortlist[number][0])
            picked.update({doubt[:2] for doubt in shortlist[number][1]})
    return chosen


def _questions(classifier: Classifier, documents: Documents) -> Iterator[tuple[Json, list[str]]]:
    seen = set[int]()
    for number, document in enumerate(documents, start=1):
        for stretches, words in classifier.conventions.sentences(documents.as_read(document)):
            if (key := hash(tuple(words))) not in seen:
                seen.add(key)
                text = document["text"][stretches[0][0] : stretches[-1][1]]
                record = {"doc_id": str(document.get("document", number)), "text": text, "tokens": words}
                yield record, words


def _labelled(record: Json, predictions: list[Prediction], only: str | None) -> Json:
    def mention(prediction: Prediction) -> Json:
        trigger = {"text": prediction.span.text(record["tokens"]), **prediction.span._asdict()}
        return {
            "event_type": prediction.likeliest,
            "trigger": trigger,
            "score": round(prediction.probability, 4),
        }

    events = [event for event in without_overlaps(predictions) if only in (None, event.type)]
    in_doubt = [p for p in predictions if doubts(record["tokens"], [p], only)]
    in_doubt.sort(key=lambda prediction: abs(prediction.probability - 0.5))
    return record | {
        "event_mentions": list(map(mention, events)),
        "in_doubt": list(map(mention, in_doubt[:3])),
    }
