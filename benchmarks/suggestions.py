"""`ced suggest` against random picks, at equal numbers of labelled sentences.

    python -m benchmarks.suggestions CORPUS OUT [key=value ...] [--split dev|test]

The corpus's own labels stand in for the person who labels the picks.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch

from benchmarks.updating import Bench, arguments
from ced.data.corpus import NA
from ced.data.sentence import WordSpan
from ced.data.tasks import Examples, TaskData, few_shot_task, labelled_split, labelled_task
from ced.deployment.predict.classifier import Prediction
from ced.deployment.update.suggestion import doubts, pick
from ced.methods.confidence import calibrate, confidence_of
from ced.methods.learner import Learner
from ced.models.source import infer
from ced.training.loop import new_learner

# Each sentence's number, with the model's answers for its candidates.
Answers = dict[int, list[Prediction]]
Picker = Callable[[Answers, int, str | None], list[int]]


def answers(bench: Bench, learner: Learner, pool: np.ndarray) -> Answers:
    """As `ced suggest` has them, but from the cached features."""
    rows = np.flatnonzero(np.isin(bench.corpus.spans[:, 0], pool))
    passes = bench.backbone.source(learner).passes(rows)
    chances = infer(learner.detector, passes, len(rows), lambda output: output.logits.softmax(dim=1))
    best = 1 + chances[:, 1:].argmax(dim=1)
    scores = confidence_of(learner)(chances[torch.arange(len(rows)), best].cpu().numpy(), best.cpu().numpy())
    found: Answers = {}
    names = [None, *learner.types]
    columns = (bench.corpus.spans[rows], chances.argmax(dim=1), best, scores)
    for (number, *span), label, likeliest, score in zip(*(own.tolist() for own in columns), strict=True):
        found.setdefault(number, []).append(
            Prediction(WordSpan(*span), names[label], 0, names[likeliest], score)
        )
    return found


def pickers(bench: Bench, seed: int) -> dict[str, Picker]:
    rng = np.random.default_rng(seed)

    def suggested(found: Answers, count: int, only: str | None) -> list[int]:
        return pick(
            ((n, doubts(bench.corpus.sentences[n].words, own, only)) for n, own in found.items()), count
        )

    def at_random(found: Answers, count: int, only: str | None) -> list[int]:
        return rng.permutation(list(found))[:count].tolist()

    def among_hits(found: Answers, count: int, only: str | None) -> list[int]:
        hits = {n: own for n, own in found.items() if any(p.type and only in (None, p.type) for p in own)}
        return at_random(hits, count, only)

    return {"suggested": suggested, "random": at_random, "random with a predicted event": among_hits}


def labelled(bench: Bench, types: list[str], sentences: list[int], only: str | None) -> TaskData:
    """These sentences, with one type's labels or fully labelled."""
    task = labelled_task(bench.corpus, types, ())
    train = task.train[np.isin(bench.corpus.spans[task.train.rows, 0], sentences)]
    if only is None:
        return replace(task, train=train, certain=train.rows)
    labels = np.where(train.labels == 1 + types.index(only), train.labels, NA)
    return replace(task, train=Examples(train.rows, labels))


def for_one_type(bench: Bench, seed: int, count: int = 20) -> Iterator[tuple[str, float]]:
    """Each new type has five sentences, and then gets `count` more."""
    start, seen = bench.load(bench.first_model), []
    for name in bench.new_types:
        bench.learn(start, task := few_shot_task(bench.corpus, start.types, (name,), 5, seed), seed)
        seen += bench.corpus.spans[task.train.rows, 0].tolist()
    yield "before", bench.f1(start)[1]
    found = answers(bench, start, np.setdiff1d(bench.training_sentences, seen))
    for title, picker in pickers(bench, seed).items():
        learner = start
        for name in bench.new_types:
            if picks := picker(found, count, name):
                learner = bench.after(learner, labelled(bench, learner.types, picks, name), seed)
        yield title, bench.f1(learner)[1]


def for_all_types(
    bench: Bench, seed: int, known: int = 1000, count: int = 300
) -> Iterator[tuple[str, float]]:
    """A model of the old types has learnt `known` sentences, and then gets `count` more."""
    first, pool = np.split(np.random.default_rng(seed).permutation(bench.training_sentences), [known])
    task, start = (
        labelled_task(bench.corpus, [], tuple(bench.old_types)),
        new_learner(bench.backbone, bench.plan.settings),
    )
    bench.learn(
        start, replace(task, train=task.train[np.isin(bench.corpus.spans[task.train.rows, 0], first)]), seed
    )
    if bench.split == "test":
        calibrate(start, bench.backbone.source(start), labelled_split(bench.corpus, "dev", start.types))
    yield "before", bench.f1(start)[0]
    found = answers(bench, start, pool)
    for title, picker in pickers(bench, seed).items():
        task = labelled(bench, start.types, picker(found, count, None), None)
        yield title, bench.f1(bench.after(start, task, seed))[0]


def main() -> None:
    bench = Bench(arguments().parse_args())
    for measure in (for_one_type, for_all_types):
        draws = [dict(measure(bench, seed)) for seed in range(bench.draws)]
        print(measure.__doc__)
        for title in draws[0]:
            scores = [draw[title] for draw in draws]
            print(f"  {title}: {np.mean(scores):.2f} ({', '.join(f'{s:.1f}' for s in scores)})", flush=True)


if __name__ == "__main__":
    main()
