import logging
import random

import pytest

from ced import UserError
from ced.data.loading import load_corpus
from tests.mini import maven_document, window, write_lines

TEXT = "The crews shut down 3 roads ."
CLOSURE = (2, 4, "Closure")


def documents(prefix, count):
    return [maven_document(TEXT, CLOSURE, negatives=[(5, 6)], document=f"{prefix}{n}") for n in range(count)]


def document_ids(corpus, split):
    return {corpus.sentences[index].document for index in corpus.spans[corpus.rows[split], 0]}


def write_splits(folder, record, names=("train", "dev", "test")):
    for name in names:
        write_lines(folder / f"{name}.json", [record])
    return folder


def test_official_maven_gets_the_published_split(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    write_lines(tmp_path / "train.jsonl", documents("t", 2913))
    write_lines(tmp_path / "valid.jsonl", documents("v", 3))
    write_lines(tmp_path / "test.jsonl", [{"id": "x", "content": [{"tokens": ["a"]}], "candidates": []}])
    corpus = load_corpus(tmp_path)

    dev = {f"t{index}" for index in [*random.Random(2147483647).sample(range(1, 2913), 413), 8]}
    assert document_ids(corpus, "dev") == set(corpus.held_out_documents["dev"]) == dev
    assert (len(dev), len(document_ids(corpus, "train") - dev)) == (414, 2499)
    assert document_ids(corpus, "test") == {"v0", "v1", "v2"}
    assert "test.jsonl: it has no labels" in caplog.text
    assert "valid.jsonl serves as the test split" in caplog.text


@pytest.mark.parametrize("name", ["dev.json", "val.json", "Valid.jsonl", "dev.oneie.json"])
def test_names_for_dev_beside_a_labelled_test_file(tmp_path, name):
    write_lines(tmp_path / "train.json", documents("t", 2))
    write_lines(tmp_path / "test.json", documents("x", 1))
    write_lines(tmp_path / name, documents("v", 1))
    corpus = load_corpus(tmp_path)
    assert (document_ids(corpus, "dev"), document_ids(corpus, "test")) == ({"v0"}, {"x0"})


def test_one_file_is_split_by_document(tmp_path):
    corpus = load_corpus(write_lines(tmp_path / "all.jsonl", documents("d", 50)))
    train, dev, test = (document_ids(corpus, split) for split in corpus.rows)
    assert (len(train), len(dev), len(test), len(train | dev | test)) == (37, 6, 7, 50)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["dev", "test"], "no training file"),
        (["train", "train.old", "dev", "test"], "could both be the train split"),
        (["train", "dev", "val", "test"], "could both be the dev split"),
        (["train"], "too few documents"),
    ],
)
def test_unclear_folders_are_refused(tmp_path, names, message):
    with pytest.raises(UserError, match=message):
        load_corpus(write_splits(tmp_path, window(TEXT, CLOSURE), names))


@pytest.mark.parametrize(
    ("record", "rule", "spans"),
    [
        (window(TEXT, CLOSURE), "auto", [[1, 2], [2, 4], [5, 6]]),
        (window(TEXT, CLOSURE), "all_words", [[0, 1], [1, 2], [2, 4], [4, 5], [5, 6], [6, 7]]),
        (maven_document(TEXT, CLOSURE, negatives=[(0, 2), (2, 4)]), "auto", [[0, 2], [2, 4]]),
    ],
)
def test_candidates(tmp_path, record, rule, spans):
    corpus = load_corpus(write_splits(tmp_path, record), rule)
    rows = corpus.rows["train"]
    assert corpus.spans[rows, 1:].tolist() == spans
    assert corpus.labels[rows].tolist() == [span == [2, 4] for span in spans]


def test_the_rule_and_the_counts_are_said(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    write_splits(tmp_path, window(TEXT, CLOSURE))
    write_lines(tmp_path / "train.json", [window(TEXT, CLOSURE, (5, 6, "Route"))])
    load_corpus(tmp_path)
    assert "every other word with a letter" in caplog.text
    assert "train 1 sentences, 2 mentions, 1 negatives" in caplog.text
    assert "dev split lacks 1 type(s): Route" in caplog.text


def test_a_new_label_changes_the_data_hash_but_needs_no_new_features(tmp_path):
    first = load_corpus(write_splits(tmp_path / "a", window(TEXT, CLOSURE)))
    relabelled = load_corpus(write_splits(tmp_path / "b", window(TEXT, (2, 4, "Strike"))))
    reworded = load_corpus(write_splits(tmp_path / "c", window(TEXT.replace("3", "4"), CLOSURE)))
    assert len({first.data_hash, relabelled.data_hash, reworded.data_hash}) == 3
    assert first.text_hash == relabelled.text_hash != reworded.text_hash


def test_the_demo_corpus_is_sound_and_ambiguous(caplog):
    corpus = load_corpus(None)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert len({sentence.words for sentence in corpus.sentences}) == len(corpus.sentences)
    labels_of_word = {}
    for (sentence, start, end), label in zip(corpus.spans, corpus.labels, strict=True):
        labels_of_word.setdefault(corpus.sentences[sentence].words[start:end], set()).add(label)
    assert sum(len(labels) > 1 for labels in labels_of_word.values()) >= 30
