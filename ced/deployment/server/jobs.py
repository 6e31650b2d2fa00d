"""A request's texts on their way through the model, a few sentences at a time."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ced.data.words import Stretch
from ced.deployment.predict.classifier import Classifier, Prediction
from ced.deployment.predict.events import sentence_events
from ced.deployment.predict.inputs import read_documents
from ced.files import Json


class _Sentence(NamedTuple):
    document: Json
    stretches: list[Stretch]
    words: list[str]

    @property
    def size(self) -> int:
        return sum(map(len, self.words)) + len(self.words)


class Job:
    def __init__(self, texts: list[str], threshold: float | None = None, paragraphs: bool = False):
        self._texts, self._threshold, self._paragraphs = texts, threshold, paragraphs
        self._documents: list[Json] = []
        # None until the first batch, as splitting a text is work for the model's thread.
        self._sentences: deque[_Sentence] | None = None
        # Roughly how many characters the model has yet to read. It is 0 only when the job is done.
        self.size = 1 + sum(map(len, texts)) + len(texts)

    def upcoming(self, classifier: Classifier, size: int) -> Iterator[_Sentence]:
        """The next sentences, until they have `size` characters. Each stays until it is recorded."""
        if self._sentences is None:
            self._split(classifier)
        for sentence in self._sentences or ():
            yield sentence
            if (size := size - sentence.size) <= 0:
                return

    def record(self, predictions: list[Prediction]) -> None:
        """Take the model's answer to the next sentence."""
        assert self._sentences
        document, stretches, _ = sentence = self._sentences.popleft()
        document["events"] += sentence_events(document["text"], stretches, predictions, self._threshold)
        self.size -= sentence.size

    def result(self) -> list[Json]:
        for document in self._documents:
            document["events"].sort(key=lambda event: event["start"])
        return self._documents

    def _split(self, classifier: Classifier) -> None:
        source = read_documents(self._texts, paragraphs=self._paragraphs)
        self._documents = [document | {"events": []} for document in source]
        sentences = [
            _Sentence(document, *sentence)
            for document in self._documents
            for sentence in classifier.conventions.sentences(source.as_read(document))
        ]
        # Sentences of similar length share a batch with little padding.
        self._sentences = deque(sorted(sentences, key=lambda sentence: sentence.size))
        self.size = sum(sentence.size for sentence in sentences)


def run_batch(classifier: Classifier, shares: Mapping[Job, int]) -> None:
    """Read so many characters of each job, in one pass of the model. If that fails, no sentence is lost."""
    sentences = [
        (job, sentence.words) for job, size in shares.items() for sentence in job.upcoming(classifier, size)
    ]
    for job, predictions in list(classifier.read(sentences)):
        job.record(predictions)
