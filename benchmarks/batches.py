"""One set of labels, dealt into random updates twice. More labels should not hurt, nor the deal matter.

    python -m benchmarks.batches CORPUS OUT [key=value ...] [--types N] [--foreign CORPUS] [--split dev|test]

The first model learns a part of the training documents, without the new types. The other documents give
sentences picked for a new type, ordinary ones in which only the new types are labelled, fully labelled ones,
and the first model's errors as corrections. `--foreign` adds 1,000 sentences of another domain.
"""

import copy
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.updating import Bench, arguments
from ced.data.corpus import NA
from ced.data.loading import load_corpus
from ced.data.score import Score
from ced.data.tasks import Examples, labelled_split, labelled_task, oracle_task
from ced.methods.backbones import Backbone
from ced.methods.learner import Learner
from ced.methods.retain.harm import OwnLabelsCheck
from ced.training.loop import new_learner
from ced.training.opening import open_backbone
from ced.training.scoring import predict

_FIRST_SHARE, _PICKED, _FOREIGN, _LEAST_TEST_MENTIONS = 0.3, 5, 1000, 20
_CUTS = (5, 55, 555)
# In F1: what one type and all old types may lose in an update, and how far two deals may end apart.
MAX_TYPE_LOSS, MAX_OLD_LOSS, MAX_GAP = 5, 1, 3


class Batch(NamedTuple):
    kind: str
    backbone: Backbone
    sentences: np.ndarray
    # The rows whose label is given. Every other row of the sentences is unlabelled.
    stated: np.ndarray


def first_model(bench: Bench, sentences: np.ndarray) -> Learner:
    task = oracle_task(bench.corpus, [], bench.corpus.classes(bench.old_types))
    train = task.train[np.isin(bench.corpus.spans[task.train.rows, 0], sentences)]
    learner = new_learner(bench.backbone, bench.plan.settings)
    bench.learn(learner, replace(task, train=train, whole_split=len(train)), seed=0)
    return learner


def label_sets(bench: Bench, first: Learner, pool: np.ndarray, rng: np.random.Generator) -> Iterator[Batch]:
    corpus, train = bench.corpus, labelled_split(bench.corpus, "train", first.types)
    sentence_of, names = (
        corpus.spans[train.rows, 0],
        np.array([None, *corpus.types])[corpus.labels[train.rows]],
    )
    for name in bench.new_types:
        picked = rng.permutation(np.intersect1d(sentence_of[names == name], pool))[:_PICKED]
        yield Batch("picked", bench.backbone, picked, train.rows[names == name])
        pool = np.setdiff1d(pool, picked)
    is_new = np.isin(corpus.labels[train.rows], [1 + corpus.types.index(name) for name in bench.new_types])
    is_error = predict(first.detector, bench.backbone.source(first), train) != train.labels
    partly, fully, corrected = np.array_split(rng.permutation(pool), 3)
    yield Batch("partly labelled", bench.backbone, partly, train.rows[is_new])
    yield Batch("fully labelled", bench.backbone, fully, train.rows)
    yield Batch("corrections", bench.backbone, corrected, train.rows[is_error & ~is_new])


def dealt(sets: list[Batch], rng: np.random.Generator) -> list[Batch]:
    """Each set in batches of 5, 50, 500 and the rest. The picked sentences come first."""
    batches = []
    for own in sets:
        cuts = [cut for cut in _CUTS if cut < len(own.sentences)]
        batches += [own._replace(sentences=part) for part in np.split(rng.permutation(own.sentences), cuts)]
    order = rng.permutation(len(batches))
    return sorted((batches[n] for n in order), key=lambda batch: batch.kind != "picked")


def learn(bench: Bench, learner: Learner, batch: Batch) -> None:
    corpus = batch.backbone.corpus
    rows = np.flatnonzero(np.isin(corpus.spans[:, 0], batch.sentences))
    stated = np.intersect1d(rows, batch.stated)
    names = [corpus.types[label - 1] for label in np.unique(corpus.labels[stated]) if label != NA]
    new = corpus.classes([name for name in names if name not in learner.types], learner.types)
    task = labelled_task(corpus, learner.types, new)
    labels = labelled_split(corpus, "train", [*learner.types, *new]).labels
    train = Examples(rows, labels[rows] * np.isin(rows, stated))
    denied = stated[labels[stated] == NA] if batch.kind == "corrections" else stated[:0]
    bench.learn(learner, replace(task, train=train, certain=stated, denied=denied), 0, batch.backbone)


def run(bench: Bench, first: Learner, batches: list[Batch]) -> tuple[float, float, list[float], float]:
    """The final F1 of old and new types, each type's loss in each update, and the old types' worst."""
    learner, before, losses, old_loss = copy.deepcopy(first), bench.by_type(first), list[float](), 0.0
    for batch in batches:
        check, started = OwnLabelsCheck(learner), time.perf_counter()
        learn(bench, learner, batch)
        seconds, after = time.perf_counter() - started, bench.by_type(learner)
        own = {
            name: was.f1 - after[name].f1 for name, was in before.items() if was.gold >= _LEAST_TEST_MENTIONS
        }
        was, now = (Score.total(scores[name] for name in bench.old_types).f1 for scores in (before, after))
        losses, old_loss, before = [*losses, *own.values()], max(old_loss, was - now), after
        for loss in check.losses():
            print(f"    `ced learn` would refuse the next update, for {loss.type or 'the old types'}.")
        if batch.kind != "picked":
            worst = max(own, key=own.__getitem__)
            print(
                f"    {len(batch.sentences):4} {batch.kind:15} {seconds:4.1f} s: old {now:.1f}, "
                f"new {bench.totals(after)[1]:.1f}, worst type {-own[worst]:+.1f} ({worst})",
                flush=True,
            )
    return *bench.totals(before), losses, old_loss


def foreign_set(bench: Bench, path: Path, rng: np.random.Generator) -> Batch:
    corpus = load_corpus(path, "tags" if bench.corpus.tags else "content_words")
    rows = np.array(corpus.rows["train"])
    sentences = rng.permutation(np.unique(corpus.spans[rows, 0]))[:_FOREIGN]
    return Batch("foreign", open_backbone(bench.plan, corpus), sentences, rows[corpus.labels[rows] != NA])


def main() -> None:
    parser = arguments()
    parser.add_argument("--foreign", type=Path)
    bench = Bench(given := parser.parse_args())
    documents = np.random.default_rng(0).random(bench.corpus.training_documents) < _FIRST_SHARE
    seen = bench.corpus.spans[bench.corpus.rows["train"], 0][
        documents[bench.corpus.training_document_numbers]
    ]
    first, pool = first_model(bench, seen), np.setdiff1d(bench.training_sentences, seen)
    print(f"The first model: old types {bench.f1(first)[0]:.1f}. {len(pool):,} sentences are left.")

    losses, old_losses, gaps = [], [], []
    for draw in range(bench.draws):
        rng = np.random.default_rng(draw)
        sets = list(label_sets(bench, first, pool, rng))
        sets += [foreign_set(bench, given.foreign, rng)] if given.foreign else []
        ends = []
        for deal in (1, 2):
            old, new, own, old_loss = run(bench, first, dealt(sets, rng))
            print(f"Draw {draw}, deal {deal}: old types {old:.2f}, new types {new:.2f}", flush=True)
            losses += own
            old_losses.append(old_loss)
            ends.append((old, new))
        gaps.append(np.ptp(ends, axis=0).max())
    over = sum(loss > MAX_TYPE_LOSS for loss in losses)
    print(f"A type lost over {MAX_TYPE_LOSS} in {over} of {len(losses):,} cases, at most {max(losses):.1f}.")
    print(f"The old types lost at most {max(old_losses):.2f}. Two deals ended at most {max(gaps):.2f} apart.")
    sys.exit(int(over > 0 or max(old_losses) > MAX_OLD_LOSS or max(gaps) > MAX_GAP))


if __name__ == "__main__":
    main()
