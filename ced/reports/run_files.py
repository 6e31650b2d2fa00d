"""The larger files of a finished run, which are read only for the few runs that a report looks into."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.numpy import load_file

from ced.data.score import by_document
from ced.errors import UserError
from ced.files import read_text
from ced.manifests import Record
from ced.reports.run_info import FinishedRun
from ced.sweeps.intervals import Measurement
from ced.training.run_folder import RunFolder


class PredictedSpan(Record):
    start: int
    end: int
    gold: str | None
    predicted: str | None


class PredictedSentence(Record):
    sentence: int
    document: str | None = None
    words: list[str]
    spans: list[PredictedSpan]


class TypeScore(Record):
    f1: float
    gold: int
    training_mentions: int


def predictions(run: FinishedRun) -> list[PredictedSentence]:
    with _reading(path := run.folder / "predictions.jsonl"):
        read = [
            PredictedSentence.model_validate_json(line)
            for line in read_text(path).splitlines()
            if line.strip()
        ]
    # A file that lost whole lines still parses, and its lost spans would count as right.
    mentions = sum(span.gold is not None for sentence in read for span in sentence.spans)
    if mentions != (scored := run.result.tasks[-1].test.gold):
        raise UserError(f"{path} is damaged: it has {mentions:,} of the {scored:,} test mentions.")
    return read


def final_test_f1(run: FinishedRun) -> Measurement:
    """The score with its counts by document. Runs of earlier releases have those only in their predictions.

    That file leaves out the sentences without an event, which loses nothing, as they add to no count.
    """
    if (counts := run.result.by_document.get("test")) is None:
        with suppress(UserError):
            spans = [
                (s.document or str(s.sentence), p.predicted, p.gold)
                for s in predictions(run)
                for p in s.spans
            ]
            counts = by_document(spans) if spans else None
    return Measurement.of(run.result.test_f1[-1], counts)


def epochs(run: FinishedRun) -> list[dict[str, float]]:
    with _reading(run.folder / "history.jsonl"):
        rows = TypeAdapter(list[dict[str, float]]).validate_python(RunFolder(run.folder).history())
    return [row for row in rows if "epoch" in row]


def type_scores(run: FinishedRun) -> dict[str, TypeScore]:
    """Each type's test score after the last task."""
    with _reading(run.folder / "result.json"):
        result = RunFolder(run.folder).result() or {}
        scores, mentions = result["tasks"][-1]["test_by_type"], result["training_mentions"]
        # A published group may name a type that the corpus lacks.
        return {n: TypeScore(**scores[n], training_mentions=mentions.get(n, 0)) for n in run.result.types}


def representations(run: FinishedRun) -> dict[str | None, np.ndarray]:
    """The sampled test vectors of each type, and under None those of no event."""
    with _reading(path := run.folder / "representations.safetensors"):
        stored = load_file(path)
        vectors, labels = stored["vectors"].astype(np.float32), stored["labels"]
        finite, names = np.isfinite(vectors).all(axis=1), [None, *run.result.types]  # float16 can overflow.
        return {names[label]: vectors[finite & (labels == label)] for label in np.unique(labels[finite])}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise UserError(f"{path} is missing.")
    try:
        yield
    except (ValueError, LookupError, TypeError, SafetensorError):
        raise UserError(f"{path} is damaged.") from None
