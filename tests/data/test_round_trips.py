"""RAMS, predicting on whatever training reads, and training on corrected predictions."""

import pytest

import ced
from tests.data.reading import read, saved, summary, texts
from tests.mini import write_lines


def rams(*triggers):
    return {
        "doc_key": "d",
        "sentences": [["Rain", "."], ["Men", "gave", "up"]],
        "evt_triggers": list(triggers),
    }


def test_rams_counts_from_the_documents_start_and_includes_the_end(tmp_path):
    path = write_lines(
        tmp_path / "a.jsonlines", [rams(), rams([3, 4, [["quit.n/a", 1.0]]], [0, 0, [["rain", 1]]])]
    )
    assert read(path)[0][2:] == [("Rain .", "Rain=rain"), ("Men gave up", "gave up=quit.n/a")]
    assert texts(path)[:2] == ["Rain .", "Men gave up"]


@pytest.mark.parametrize(
    "trigger", [[1, 2, [["a", 1]]], [4, 5, [["a", 1]]], [5, 5, [["a", 1]]], [3, 3, []], [3]]
)
def test_a_trigger_of_rams_lies_within_one_sentence(tmp_path, trigger):
    with pytest.raises(ced.UserError, match=r"a\.json:1: the trigger"):
        read(write_lines(tmp_path / "a.json", [rams(trigger)]))


REGION = {"start": 4, "end": 8, "text": "quit", "labels": ["Quit"]}


@pytest.mark.parametrize(
    "record",
    [
        {
            "doc_id": "d",
            "tokens": ["Men", "quit"],
            "sentences": [[[["Men", 0, 3]], "Men quit"]],
            "event_mentions": [],
        },
        {"words": ["Men", "quit"], "labels": ["O", "B-Quit"]},
        {"data": "Men quit", "label": [[4, 8, "Quit"]]},
        {
            "data": {"body": "Men quit", "by": "Someone else"},
            "annotations": [{"result": [{"value": REGION}]}],
        },
        {"body": "Men quit", "label": [REGION], "annotation_id": 1},
        {"Sentence": "Men quit", "Trigger": "quit", "Type": "Quit"},
    ],
    ids=["WikiEvents", "words", "old doccano", "Label Studio", "JSON-MIN", "row"],
)
def test_predict_finds_the_text_of_whatever_train_reads(tmp_path, record):
    path = write_lines(tmp_path / "a.json", [record])
    assert texts(path) == [own[0] for own in read(path)[0]] == ["Men quit"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "Men O\nquit B-Quit\n"),
        ("a.tsv", "text\tlabel\nMen\tO\nquit\tB-Quit\n"),
        ("a.csv", "Sentence;Trigger;Type\nMen quit;quit;Quit\n"),
        ("a.txt", '{"tokens": ["Men", "quit"], "tags": ["O", "B-Quit"]}'),
    ],
)
def test_predict_takes_no_labelled_file_for_plain_text(tmp_path, name, text):
    assert texts(saved(tmp_path / name, text)) == ["Men quit"]
    assert texts(saved(tmp_path / "b.txt", "Crash on I-95\n")) == ["Crash on I-95"]


def test_corrected_predictions(tmp_path):
    quit = {"type": "Quit", "trigger": "quit", "start": 4, "end": 8, "score": 0.9}
    records = [
        {"document": "a", "sentence": 0, "id": "a", "text": "Rain", "events": []},
        {
            "document": "a",
            "sentence": 1,
            "text": "Men quit and left",
            "events": [quit, {"type": "Go", "trigger": "left"}],
        },
        {"text": "Two quit and left", "desk": "night", "events": [quit | {"trigger": "left"}]},
    ]
    path = write_lines(tmp_path / "a.jsonl", records)
    sentences = [("Rain",), ("Men quit and left", "quit=Quit", "left=Go"), ("Two quit and left", "left=Quit")]
    assert read(path) == (sentences, [(3, "moved")])
    assert summary(path)[0] == {"train": (2, 3, 3)}
    assert read(write_lines(path, [{"text": "Rain", "events": []}])) == ([("Rain",)], [])
    for event in ({"type": "Go", "trigger": "flew"}, {"trigger": "quit"}, {"score": 1}):
        with pytest.raises(ced.UserError, match=r"a\.jsonl:1: "):
            read(write_lines(path, [{"text": "Men quit", "events": [quit, event]}]))
