"""Scoring a detector: micro-F1 over the known types, and how tasks help or harm one another."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ced.data.corpus import NA, Corpus
from ced.data.score import ByDocument, Score, by_document
from ced.data.tasks import AnswerKey, Examples
from ced.files import Json
from ced.models.decoding import Tagger
from ced.models.detector import Output, SpanDetector
from ced.models.hardware import computing_in
from ced.models.source import Source, infer


class Outcomes(NamedTuple):
    """Spans with their predicted and their gold types, which are numbered in the order of learning."""

    predicted: np.ndarray
    gold: np.ndarray
    # Each one's sentence, first word and end. None if they are the examples' own rows.
    spans: np.ndarray | None = None

    @property
    def score(self) -> Score:
        return score(self.predicted, self.gold)

    def places(self, corpus: Corpus, split: Examples) -> np.ndarray:
        return corpus.spans[split.rows] if self.spans is None else self.spans

    def by_document(self, corpus: Corpus, split: Examples) -> ByDocument:
        events = (self.gold != NA) | (self.predicted != NA)
        documents = (corpus.sentences[number].document for number in self.places(corpus, split)[events, 0])
        return by_document(
            zip(documents, self.predicted[events].tolist(), self.gold[events].tolist(), strict=True)
        )


class Scoring(NamedTuple):
    """What a run asks for when it pauses to have a split scored."""

    detector: SpanDetector
    source: Source
    split: Examples
    # That of the matrix products.
    dtype: torch.dtype = torch.float32

    def outcomes(self) -> Outcomes:
        with computing_in(self.dtype, self.source.device):
            return evaluate(self.detector, self.source, self.split)


class Scored(NamedTuple):
    """A stack's answer to a `Scoring`, with the member's share of its time."""

    outcomes: Outcomes
    seconds: float


def evaluate(detector: SpanDetector, source: Source, split: Examples) -> Outcomes:
    keep = evidence_for(detector, split, source.device)
    return outcomes_of(infer(detector, source.passes(split.rows), len(split), keep), split)


def evidence_for(detector: SpanDetector, split: Examples, device: torch.device) -> Callable[[Output], Tensor]:
    """What scoring needs of each row: its class, or each tag's chance where the split's words are tagged."""
    if not split.key:
        return detector.decide
    tagger = Tagger(split.key.type_of_class, split.key.is_inside)
    tag_of_class = torch.from_numpy(tagger.tag_of_class).to(device)

    def by_tag(output: Output) -> Tensor:
        by_class = detector.preferences(output).softmax(dim=-1)
        zeros = by_class.new_zeros(*by_class.shape[:-1], len(tagger.type_of_tag))
        return zeros.index_add_(-1, tag_of_class, by_class)

    return by_tag


def outcomes_of(evidence: Tensor, split: Examples) -> Outcomes:
    if not (key := split.key):
        return Outcomes(evidence.cpu().numpy(), split.labels)
    if not len(split):
        return _matched(key, {})
    tagger = Tagger(key.type_of_class, key.is_inside)
    tags = tagger.decode(evidence.cpu().numpy(), key.places)
    first, end = tagger.triggers(tags).T
    spans = np.column_stack([key.places[first], key.places[end - 1, 1] + 1])
    return _matched(key, dict(zip(map(tuple, spans.tolist()), tags[first].tolist(), strict=True)))


def _matched(key: AnswerKey, found: dict[tuple[int, ...], int]) -> Outcomes:
    """A prediction goes with a gold trigger at its place: that of its own type, if the span has several."""
    gold = [(tuple(span), label, is_exact) for *span, label, is_exact in key.triggers.tolist()]
    gold.sort(key=lambda trigger: found.get(trigger[0]) != trigger[1])
    rows = [(*span, found.pop(span, NA) if is_exact else NA, label) for span, label, is_exact in gold]
    rows += [(*span, label, NA) for span, label in found.items()]
    table = np.array(sorted(rows), dtype=np.int64).reshape(-1, 5)
    return Outcomes(table[:, 3], table[:, 4], table[:, :3])


def predict(detector: SpanDetector, source: Source, examples: Examples) -> np.ndarray:
    return infer(detector, source.passes(examples.rows), len(examples), detector.decide).cpu().numpy()


def score(predictions: np.ndarray, labels: np.ndarray) -> Score:
    """Confusing two types costs both a false positive and a false negative."""
    is_event = labels != NA
    return Score(
        int((is_event & (predictions == labels)).sum()), int((predictions != NA).sum()), int(is_event.sum())
    )


def score_by_type(predictions: np.ndarray, labels: np.ndarray, types: Sequence[str]) -> dict[str, Score]:
    columns = (labels[predictions == labels], predictions, labels)
    counts = np.stack([np.bincount(column, minlength=1 + len(types))[1:] for column in columns], axis=1)
    return {name: Score(*row) for name, row in zip(types, counts.tolist(), strict=True)}


def score_matrix(tasks: list[Json]) -> list[list[float]]:
    """R[i][j] for j ≤ i: test F1 after task i on the types of task j, among all the classes known then."""

    def f1(after: Json, of: Json) -> float:
        counts = [after["test_by_type"][name] for name in of["types"]]
        return Score(*(sum(c[key] for c in counts) for key in ("correct", "predicted", "gold"))).f1

    return [[f1(after, of) for of in tasks[: index + 1]] for index, after in enumerate(tasks)]


def transfer_scores(tasks: list[Json]) -> Json:
    """Backward: the mean of R[last][j] − R[j][j] over the earlier tasks.

    Forward: the mean of R[j][j] − Aⱼ over the later tasks, where Aⱼ is the F1 of a fresh model that learnt
    task j alone. Either is None where it has no term.
    """
    matrix = score_matrix(tasks)
    backward = [matrix[-1][j] - matrix[j][j] for j in range(len(tasks) - 1)]
    forward = [matrix[j][j] - task["alone"]["f1"] for j, task in enumerate(tasks) if "alone" in task]
    return {
        "score_matrix": matrix,
        "backward_transfer": fmean(backward) if backward else None,
        "forward_transfer": fmean(forward) if forward else None,
    }


def transfer_metrics(tasks: list[Json]) -> dict[str, float]:
    """What is logged of these after the last of the tasks."""
    scores = transfer_scores(tasks)
    row = {f"test_f1_on_task_{j}": f1 for j, f1 in enumerate(scores.pop("score_matrix")[-1], start=1)}
    return {f"eval/{name}": value for name, value in (row | scores).items() if value is not None}
