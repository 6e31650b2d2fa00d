"""Viterbi against a search of all taggings, and the scorer against seqeval."""

import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ced.data.loading import load_corpus
from ced.data.tasks import labelled_split
from ced.models.decoding import Tagger
from ced.models.detector import Output
from ced.training.scoring import evaluate, score_by_type

# The tags are O, B-1, B-2, B-3, I-1 and I-3.
TAGGER = Tagger([0, 1, 1, 2, 3, 3], [False, False, True, False, False, True])


@given(
    st.integers(0, 10**6), st.lists(st.sampled_from([(0, 1)] * 4 + [(0, 2), (1, 1)]), min_size=1, max_size=5)
)
def test_the_tagging_is_the_likeliest_that_is_allowed(seed, steps):
    chances = np.random.default_rng(seed).dirichlet([0.5] * 6, len(steps))

    def is_allowed(tags):
        types = TAGGER.type_of_tag[list(tags)]
        return all(
            tag < TAGGER.openings or (n and steps[n] == (0, 1) and types[n - 1] == types[n])
            for n, tag in enumerate(tags)
        )

    allowed = filter(is_allowed, itertools.product(range(6), repeat=len(steps)))
    best = max(allowed, key=lambda tags: chances[range(len(steps)), tags].prod())
    assert TAGGER.decode(chances, np.cumsum(steps, axis=0)).tolist() == list(best)


def test_triggers_that_touch_stay_apart():
    assert TAGGER.triggers(np.array([1, 4, 1, 0, 3, 5, 5, 2])).tolist() == [[0, 2], [2, 3], [4, 7], [7, 8]]


def random_tags(rng, length):
    tags = ["O"]
    for _ in range(length):
        going_on = [] if tags[-1] == "O" else [f"I-{tags[-1][2:]}"] * 3
        tags.append(rng.choice(["O", "O", "B-Hire", "B-Pay", *going_on]))
    return tags[1:]


def test_the_scorer_agrees_with_seqeval_on_tagged_files(tmp_path):
    metrics, rng = pytest.importorskip("seqeval.metrics"), random.Random(0)
    gold = [random_tags(rng, 6) for _ in range(200)]
    guessed = [own[: (kept := rng.randrange(7))] + random_tags(rng, 6 - kept) for own in gold]
    for split in ("train", "dev", "test"):
        lines = ("".join(f"word {tag}\n" for tag in own) for own in gold)
        (tmp_path / f"{split}.conll").write_text("\n".join(lines))
    corpus = load_corpus(tmp_path, "tags")
    test = labelled_split(corpus, "test", corpus.classes(["Hire", "Pay"]))

    classes = ["O", "B-Hire", "B-Pay", "I-Hire", "I-Pay"]
    logits = 9 * torch.eye(5)[[classes.index(tag) for own in guessed for tag in own]]
    detector = torch.nn.Module()
    detector.forward, detector.preferences = lambda rows: Output(rows, rows), lambda output: output.logits
    found = evaluate(detector, SimpleNamespace(passes=lambda _: [logits], device="cpu"), test)

    expected = metrics.classification_report(gold, guessed, output_dict=True)
    scores = score_by_type(found.predicted, found.gold, ["Hire", "Pay"]) | {"micro avg": found.score}
    assert 30 < found.score.f1 < 80
    for name, score in scores.items():
        theirs = [100 * expected[name][key] for key in ("precision", "recall", "f1-score")]
        assert [score.precision, score.recall, score.f1] == pytest.approx(theirs)
        assert score.gold == expected[name]["support"]
