"""The labels that a model has been given in updates, each with its span's vector."""

import hashlib
from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ced.data.corpus import NA, Corpus
from ced.data.tasks import TaskData
from ced.methods.learner import Learner
from ced.models.source import Source

STATE = "labels"
# In `rules_out`, for a span that has a label of its own.
EVERY_CLASS = 2**31
# Of the words without a label of their own, a model keeps a sample of at most this many.
_MAX_UNLABELLED = 32768
_KEYS = 2**56
_SAME_VECTOR = 0.9999


class Labels(NamedTuple):
    """A row for each span of each sentence that has a label, or is fully labelled."""

    vectors: Tensor
    labels: Tensor
    # The span is known to be of no class up to this number, except its own. That is 0 for an unlabelled word,
    # and in fully labelled text the number of classes then: a later type may have unlabelled mentions there.
    rules_out: Tensor
    # Hashes of the sentence, and of the span in it. Rows from a model of format 3 have negative ones.
    sentences: Tensor
    spans: Tensor

    def where(self, rows: Tensor) -> "Labels":
        return Labels(*(column[rows] for column in self))

    @property
    def is_unlabelled(self) -> Tensor:
        return self.rules_out < EVERY_CLASS


def labels_of_task(task: TaskData, corpus: Corpus, source: Source, cutoff: int) -> Labels:
    """A sentence without any label says nothing, so the rest of its file cannot change what is learnt."""
    rows, labels = task.train.rows, task.train.labels
    places = corpus.spans[rows]
    rules_out = np.isin(rows, task.certain) * (task.first_class - 1 + len(task.new_types))
    rules_out[(labels != NA) | np.isin(rows, task.denied)] = EVERY_CLASS
    said = np.flatnonzero(np.isin(places[:, 0], places[rules_out > 0, 0]))

    by_number = {number: _hash(corpus.sentences[number].words) for number in set(places[said, 0].tolist())}
    sentences = [by_number[number] for number in places[said, 0].tolist()]
    spans = [_hash([key, *span]) for key, span in zip(sentences, places[said, 1:].tolist(), strict=True)]
    # Of two copies of a sentence that label one span, the later holds, as it would in a later file.
    numbers, is_labelled = places[said, 0], rules_out[said] == EVERY_CLASS
    latest = dict(compress(zip(spans, numbers.tolist(), strict=True), is_labelled))
    holds = torch.as_tensor(~is_labelled | (numbers == [latest.get(span, -1) for span in spans]))
    # The rows' numbers stand in for their vectors until the sample is drawn.
    columns = (rows[said], labels[said], rules_out[said], sentences, spans)
    found = Labels(*(torch.as_tensor(column, dtype=torch.long) for column in columns)).where(holds)
    found = found.where(~found.is_unlabelled | (found.spans <= _cutoff(found, cutoff)))
    passes = [inputs.cpu() for inputs in source.passes(found.vectors.numpy())]
    return found._replace(vectors=torch.cat(passes or [source.inputs(rows[:0]).cpu()]))


class KeptLabels:
    """Rows are sorted and sampled by their hashes, so the same labels in any files give the same table."""

    def __init__(self, learner: Learner):
        self._states = learner.state

    @property
    def rows(self) -> Labels | None:
        state = self._states.get(STATE, {})
        return Labels(*(state[name] for name in Labels._fields)) if "vectors" in state else None

    @property
    def untrained(self) -> list[int]:
        """The classes that came in updates. The head has no weights for them."""
        return self._states.get(STATE, {}).get("untrained", torch.empty(0)).tolist()

    @property
    def cutoff(self) -> int:
        """An unlabelled word is kept if its hash is below this."""
        return int(self._states.get(STATE, {}).get("cutoff", _KEYS))

    @property
    def weight_of_unlabelled(self) -> float:
        """How many unlabelled words each kept one stands for."""
        return _KEYS / self.cutoff

    def mark_untrained(self, labels: Iterable[int]) -> None:
        self._set(untrained=torch.tensor([*self.untrained, *labels], dtype=torch.long))

    def add(self, new: Labels) -> None:
        """A span's later label replaces its earlier one. Leaving it unlabelled replaces nothing."""
        if old := self.rows:
            stated = new.where(new.rules_out > 0)
            # A word that was denied stays so when its sentence comes again, fully labelled.
            is_denied = (old.labels == NA) & ~old.is_unlabelled
            is_replaced = torch.isin(old.spans, new.spans[~new.is_unlabelled]) | (
                torch.isin(old.spans, stated.spans) & ~is_denied
            )
            is_replaced[old.spans < 0] = _is_among(old.vectors[old.spans < 0], stated.vectors)
            old = old.where(~is_replaced)
            new = Labels(*map(torch.cat, zip(old, new.where(~torch.isin(new.spans, old.spans)), strict=True)))
        # Of a sentence that one file has twice, the row that says most counts.
        order = torch.from_numpy(np.lexsort([-new.rules_out, new.labels, new.spans]))
        spans, labels = new.spans[order], new.labels[order]
        is_repeat = (spans == spans.roll(1)) & (labels == labels.roll(1)) & (torch.arange(len(order)) > 0)
        is_outdone = (labels == NA) & torch.isin(spans, spans[labels != NA])
        new = new.where(order[~is_repeat & ~is_outdone])
        cutoff = _cutoff(new, self.cutoff)
        self._set(
            **new.where(~new.is_unlabelled | (new.spans < cutoff))._asdict(), cutoff=torch.tensor(cutoff)
        )

    def drop(self, label: int) -> None:
        """Forget a class's mentions."""
        if rows := self.rows:
            untrained = torch.tensor([own for own in self.untrained if own != label], dtype=torch.long)
            self._set(**rows.where(rows.labels != label)._asdict(), untrained=untrained)

    def _set(self, **tensors: Tensor) -> None:
        self._states[STATE] = self._states.get(STATE, {}) | tensors


def _cutoff(rows: Labels, earlier: int) -> int:
    spans = rows.spans[rows.is_unlabelled].unique()
    return min(earlier, int(spans[_MAX_UNLABELLED])) if len(spans) > _MAX_UNLABELLED else earlier


def _hash(parts: Iterable[object]) -> int:
    text = "\0".join(map(str, parts)).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=7).digest())


def _is_among(vectors: Tensor, others: Tensor) -> Tensor:
    normalize = torch.nn.functional.normalize
    return (normalize(vectors) @ normalize(others).T > _SAME_VECTOR).any(dim=1)
