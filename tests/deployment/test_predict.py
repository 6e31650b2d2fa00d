import itertools
import json
import zipfile

import pytest
from typer.testing import CliRunner

import ced
from ced.cli import app
from ced.data.sentence import WordSpan
from ced.deployment.predict import classifier, events
from ced.deployment.predict.classifier import Prediction
from tests.mini import GROUPS, TO_CONVERGENCE, maven_document, window, write_lines
from tests.support import python, read_lines

FAMILIES = ["retain", "esco"]


def found(model, *texts):
    return [[(e["type"], e["trigger"], e["start"]) for e in d["events"]] for d in ced.predict(model, texts)]


@pytest.mark.parametrize("method", FAMILIES)
def test_offsets_count_characters_of_the_text_as_given(trained, method):
    texts = ["  nurse\tpaid  crews. 😀\ncrews shut  down roads.", "", "the .", "town bombed rain."]
    documents = list(ced.predict(trained(method), texts))
    assert [document["text"] for document in documents] == texts
    named = [[(e["type"], e["trigger"], e["start"], e["end"]) for e in d["events"]] for d in documents]
    assert named == [
        [("Pay", "paid", 8, 12), ("Close", "shut  down", 29, 39)],
        [],
        [],
        [("Attack", "bombed", 5, 11)],
    ]
    assert all(0.2 < event["score"] <= 1 for document in documents for event in document["events"])


@pytest.mark.parametrize("method", FAMILIES)
def test_a_text_far_past_the_encoders_window_is_read_to_its_end(trained, monkeypatch, method):
    monkeypatch.setattr("ced.data.words._MAX_WORDS", 90)
    monkeypatch.setattr(classifier, "_WORDS_PER_ROUND", 100)
    (every,) = found(trained(method), "rain town bombed " * 100)
    assert [start for name, _, start in every if name == "Attack"] == list(range(10, 1700, 17))


def test_documents_come_out_while_the_input_still_flows(trained, monkeypatch):
    monkeypatch.setattr("ced.deployment.predict.documents._CHARACTERS_PER_BATCH", 300)
    numbers = itertools.count()
    endless = (f"crews met {number}" for number in numbers)
    first = list(itertools.islice(ced.predict(trained(), endless), 25))
    assert [document["text"] for document in first] == [f"crews met {number}" for number in range(25)]
    assert next(numbers) <= 40


def test_of_two_overlapping_events_the_longer_stays_and_then_the_surer():
    spans = [(0, 1, "A", 0.99), (0, 2, "B", 0.6), (1, 3, "C", 0.7), (3, 4, "D", 0.5), (3, 6, None, 0.9)]
    verdicts = [Prediction(WordSpan(start, end), name, score) for start, end, name, score in spans]
    assert [verdict.type for verdict in events.without_overlaps(verdicts)] == ["A", "C", "D"]


def test_the_command_reads_standard_input_and_loads_neither_ray_nor_wandb(trained):
    script = "import sys, ced.cli\ntry: ced.cli.app()\nfinally: print({'ray', 'wandb'} & set(sys.modules))"
    done = python("-c", script, "predict", trained() / "model", "-", input="crews met.\n\nrain.")
    *lines, loaded = done.stdout.splitlines()
    assert (done.returncode, loaded) == (0, "set()")
    assert list(map(json.loads, lines)) == list(ced.predict(trained(), ["crews met.", "", "rain."]))


def test_a_file_as_windows_saves_it_and_one_in_another_encoding(trained, tmp_path):
    file = tmp_path / "a=b.txt"
    file.write_bytes("\ufeffcafé met\r\nrain\u2028paid\r\n".encode())
    shown = CliRunner().invoke(app, ["predict", str(trained()), str(file), "train.device=cpu"])
    assert [json.loads(line)["text"] for line in shown.stdout.splitlines()] == ["café met", "rain\u2028paid"]
    file.write_bytes("rain\ncafé".encode("latin-1"))
    with pytest.raises(ced.UserError, match=r"a=b.txt:2: this is not UTF-8"):
        list(ced.predict(trained(), file))


@pytest.mark.parametrize(
    ("source", "message"), [("crews met", "a text or a path"), ([None], "is no text"), (["\ud83d"], "half a")]
)
def test_what_is_no_list_of_texts_is_refused(trained, source, message):
    with pytest.raises(ced.UserError, match=message):
        list(ced.predict(trained(), source))


def test_a_corpus_is_predicted_sentence_by_sentence(trained, phrased):
    documents = list(ced.predict(trained(), phrased))
    lines = read_lines(phrased / "test.jsonl")
    assert [(d["document"], d["text"]) for d in documents] == [
        (s["doc_id"], " ".join(s["tokens"])) for s in lines
    ]
    assert documents[-1]["events"][0]["trigger"] == "shut down"


def test_a_corpus_gives_its_text_as_it_is_and_needs_no_labels(trained, tmp_path):
    text = "Rain, late.\r\n\r\ntown bombed rain."
    records = [
        {"text": text},
        {"doc_id": 7, "tokens": ["a", "."]},
        {"doc_key": "k", "sentences": [["a"], ["b"]]},
    ]
    write_lines(tmp_path / "json" / "test.jsonl", records)
    (tmp_path / "d.txt").write_bytes(text.encode())
    (tmp_path / "d.ann").touch()
    first, *rest = ced.predict(trained(), tmp_path / "json")
    assert (first["text"], first["events"][-1]["start"]) == (text, text.index("bombed"))
    assert [(d["document"], d.get("sentence"), d["text"]) for d in rest] == [
        (7, None, "a ."),
        ("k", 0, "a"),
        ("k", 1, "b"),
    ]
    assert list(ced.predict(trained(), tmp_path)) == [{"document": "d"} | first]


@pytest.fixture(scope="module")
def maven(corpus, tmp_path_factory):
    """The mini corpus as MAVEN is released: with numbered types, and a test file without labels."""
    folder = tmp_path_factory.mktemp("maven")
    for ours, theirs in (("train", "train"), ("test", "valid")):
        records = []
        for line in read_lines(corpus / f"{ours}.jsonl"):
            ((start, name),) = [(m["trigger"]["start"], m["event_type"]) for m in line["event_mentions"]]
            negatives = [(n, n + 1) for n in range(4) if n != start]
            record = maven_document(
                " ".join(line["tokens"]),
                (start, start + 1, name),
                negatives=negatives,
                document=line["doc_id"],
            )
            record["events"][0]["type_id"] = 100 + len(name)
            records.append(record)
        write_lines(folder / f"{theirs}.jsonl", records)
    candidates = [{"id": f"c{n}", "sent_id": 1, "offset": [n, n + 1]} for n in (2, 0, 1)]
    content = [{"tokens": ["rain"]}, {"tokens": ["crews", "met", "bombed", "."]}]
    tests = [
        {"id": "x", "content": content, "candidates": candidates},
        {"id": "y", "content": [], "candidates": []},
    ]
    write_lines(folder / "test.jsonl", tests)
    return folder


def test_mavens_unlabelled_test_file_is_predicted_and_submitted_but_not_scored(
    train, trained, maven, tmp_path
):
    run = train("retain", TO_CONVERGENCE | {"data.path": maven, "tasks.groups": GROUPS[:2]})
    test, out = maven / "test.jsonl", tmp_path / "results.zip"
    assert [event["type"] for event in list(ced.predict(run, test))[1]["events"]] == ["Meet", "Attack"]

    assert CliRunner().invoke(app, ["predict", str(run), str(test), "--submission", str(out)]).exit_code == 0
    predictions = [{"id": "c2", "type_id": 106}, {"id": "c0", "type_id": 0}, {"id": "c1", "type_id": 104}]
    assert list(map(json.loads, zipfile.Path(out, "results.jsonl").read_text().splitlines())) == [
        {"id": "x", "predictions": predictions},
        {"id": "y", "predictions": []},
    ]

    with pytest.raises(ced.UserError, match=r"test\.jsonl has no labels"):
        ced.evaluate(run, test)
    scored = ced.evaluate(run, maven)
    assert (scored["origin"], scored["mode"], scored["candidates"]) == (
        str(maven / "valid.jsonl"),
        "candidates",
        "listed",
    )
    for model, file, place, message in [
        (trained(), test, out, "no MAVEN type_id"),
        (run, write_lines(tmp_path / "w.json", [window("a")]), out, "w.json:1: a submission is for"),
        (run, test, test, "cannot take the submission"),
    ]:
        with pytest.raises(ced.UserError, match=message):
            ced.write_submission(model, file, out=place)
