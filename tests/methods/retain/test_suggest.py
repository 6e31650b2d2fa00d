import json
import random

import pytest
from typer.testing import CliRunner

import ced
from ced.cli import app
from ced.deployment.update.suggestion import Doubt, pick
from tests.methods.retain.sentences import found
from tests.mini import FILLERS, GROUPS, TRIGGERS

TEXTS = [
    f"{before} {word} {after} ."
    for words in TRIGGERS.values()
    for word in words
    for before, after in zip(FILLERS[:2], FILLERS[2:4], strict=True)
]


@pytest.fixture(scope="module")
def unsure(train):
    return train("retain", {"tasks.groups": GROUPS[:2], "train.min_steps": 0, "train.epochs": 3})


def test_the_picks_are_distinct_sentences_that_learn_reads(unsure, tmp_path):
    done = CliRunner().invoke(app, ["suggest", str(unsure), "--count", "6"], input="\n".join(TEXTS * 2))
    picks = [json.loads(line) for line in done.stdout.splitlines()]
    assert len({record["text"] for record in picks} & set(TEXTS)) == len(picks) == 6
    assert [[m["event_type"] for m in record["event_mentions"]] for record in picks] == found(unsure, *picks)
    (tmp_path / "picks.jsonl").write_text(done.stdout)
    learnt = ced.learn(unsure, tmp_path / "picks.jsonl", out=tmp_path / "model", fully_labelled=True)
    assert sum(learnt["mentions"].values()) + learnt["no_events"] == 3 * 6


def test_picks_for_one_type_are_about_it_alone(unsure):
    picks = ced.suggest(unsure, TEXTS, type="Meet", count=3)
    assert {m["event_type"] for r in picks for m in r["in_doubt"] + r["event_mentions"]} == {"Meet"}


def test_mistakes_are_named(unsure):
    with pytest.raises(ced.UserError, match=r"no type 'meet'.*Meet"):
        ced.suggest(unsure, TEXTS, type="meet")
    with pytest.raises(ced.UserError, match="the count cannot be 0"):
        ced.suggest(unsure, TEXTS, count=0)


def test_a_word_that_was_picked_gives_way_to_another():
    same, other = [Doubt("met", "Meet", 0.25)], [Doubt("paid", "Pay", 0.2)]
    assert pick([("a", same), ("b", same), ("c", other), ("sure", [])], 9) == ["a", "c", "b"]


def test_the_lazy_search_picks_what_a_plain_one_does():
    rng = random.Random(0)
    sentences = {n: [Doubt(word, "T", rng.random()) for word in rng.sample(FILLERS, 2)] for n in range(60)}
    plain, seen = [], []
    for _ in range(12):
        worth = {n: sum(d.size / 2 ** seen.count(d.word) for d in own) for n, own in sentences.items()}
        plain.append(max(worth.keys() - plain, key=worth.get))
        seen += [doubt.word for doubt in sentences[plain[-1]]]
    assert pick(sentences.items(), 12) == plain
