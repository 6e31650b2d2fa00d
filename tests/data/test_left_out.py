"""A type that tasks.groups leaves out has no effect on the others."""

import pytest

import ced
from benchmarks.corpus_writers import WRITERS
from ced.data.loading import load_corpus
from ced.data.readers.flaws import Findings, ReadOptions
from ced.training import plan
from ced.training import run as running
from tests import mini
from tests.mini import maven_document, write_lines
from tests.support import read_json, read_lines, same_weights

WORDS = ["Steam", "scalded", "cooks", "."]
GROUPS = {"tasks.groups": [list(mini.TRIGGERS)[:2], list(mini.TRIGGERS)[2:]], "train.epochs": 1}


def load(folder, rule):
    return load_corpus(folder, rule, Findings(options=ReadOptions(types=frozenset({"Injure"}))))


@pytest.mark.parametrize("rule", ["tags", "content_words", "all_words"])
@pytest.mark.parametrize("name", ["TextEE", "MAVEN", "doccano", "brat"])
def test_the_corpus_is_the_same_as_without_the_type(tmp_path, name, rule):
    others = [(0, 4, "Clause"), (1, 2, "Verb"), (0, 124, "Section")]
    for folder, more in (("plain", []), ("more", others)):
        (tmp_path / folder).mkdir()
        for split in ("train", "dev", "test"):
            WRITERS[name](tmp_path / folder / split, {"d": [(WORDS * 31, [(1, 2, "Injure"), *more])]})
    assert load(tmp_path / "more", rule).data_hash == load_corpus(tmp_path / "plain", rule).data_hash


@pytest.mark.parametrize(
    ("negatives", "spans"), [([(0, 1)], [[0, 1], [1, 2], [3, 4]]), ([], [[0, 1], [1, 2], [2, 3], [3, 4]])]
)
def test_where_negatives_are_listed_a_trigger_of_the_type_becomes_one(tmp_path, negatives, spans):
    triggers = [(1, 2, "Injure"), (1, 2, "Verb"), (3, 4, "Quit"), (0, 4, "Clause")]
    for split in ("train", "dev", "test"):
        write_lines(
            tmp_path / f"{split}.json",
            [maven_document("Steam scalded cooks quitting", *triggers, negatives=negatives)],
        )
    corpus = load(tmp_path, "auto")
    rows = [row for row in corpus.rows["train"] if corpus.spans[row, 0] == 1]
    assert (corpus.spans[rows, 1:].tolist(), corpus.labels[rows].sum()) == (spans, 1)


@pytest.fixture
def with_clauses(corpus, tmp_path):
    for split in ("train", "dev", "test"):
        records = read_lines(corpus / f"{split}.jsonl")
        for record in records:
            clause = {"event_type": "Clause", "trigger": {"start": 0, "end": len(record["tokens"])}}
            record["event_mentions"].insert(0, clause)
        write_lines(tmp_path / "clauses" / f"{split}.jsonl", records)
    return tmp_path / "clauses"


def test_a_run_and_its_scores_are_the_same_as_without_the_type(train, corpus, with_clauses):
    settings = GROUPS | {"data.candidates": "tags"}
    run = train("finetune", settings | {"data.path": with_clauses})
    assert same_weights(run, train("finetune", settings))
    for mode in ("text", "candidates"):
        plain, found = (ced.evaluate(run, own, mode=mode, threshold=0) for own in (corpus, with_clauses))
        assert (found["by_type"], found["unknown_types"]) == (plain["by_type"], {"Clause": plain["gold"]})


def test_a_misspelt_group_is_told_the_nearest_type(train):
    with pytest.raises(ced.UserError, match="'Attack'"):
        train("finetune", {"tasks.groups": [["Atack"]]})


def test_a_run_that_an_earlier_reader_began_resumes_as_it_was_read(
    train, stop_at, with_clauses, tmp_path, caplog
):
    settings, out = GROUPS | {"data.path": with_clauses}, tmp_path / "run"
    stop_at(running, "learning_task", call=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "ReadOptions", lambda *_: ReadOptions(version=1))
        with pytest.raises(KeyboardInterrupt):
            train("finetune", settings, out=out)
    begun, (first_task,) = read_json(out / "run.json"), read_json(out / "progress.json")["tasks"]
    result = read_json(train("finetune", settings, out=out) / "result.json")
    assert (result["tasks"][0], result["data_hash"]) == (first_task, begun["data_hash"])
    assert "--out" in caplog.text
    assert read_json(train("finetune", settings) / "run.json")["data_hash"] != begun["data_hash"]
