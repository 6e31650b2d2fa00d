"""Articles as people hold them, and answers that do not wait."""

import io
import json
import math
import subprocess
import sys
import time
from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import ced
from ced.cli import app
from ced.deployment.predict.inputs import read_documents
from tests.data.reading import saved
from tests.mini import write_lines

ARTICLE = "Rain, late.\ntown bombed rain."
CSV = f'id,Body,desk\n7,"{ARTICLE}",night\n8,,day\n'
ROWS = [
    {"document": "7", "id": "7", "desk": "night", "text": ARTICLE},
    {"document": "8", "id": "8", "desk": "day", "text": ""},
]


def predict(model, *arguments, **options):
    return CliRunner().invoke(app, ["predict", str(model), *map(str, arguments)], **options)


def lines(shown):
    return list(map(json.loads, shown.stdout.splitlines()))


@pytest.mark.parametrize(
    ("name", "text", "field"),
    [
        ("a.csv", CSV, "body"),
        ("a.csv", "Articles\n\n" + CSV.replace("Body", "Text"), None),
        ("a.tsv", f'id\ttext\tdesk\n7\t"{ARTICLE}"\tnight\n\n8\t\tday', None),
        (
            "a.jsonl",
            json.dumps({"id": "7", "b": ARTICLE, "desk": "night"}) + '\n\n{"id":"8",\n"desk":"day","b":""}',
            "b",
        ),
    ],
)
def test_a_row_is_a_document_whose_other_fields_pass_through(tmp_path, name, text, field):
    assert list(read_documents(saved(tmp_path / name, text), field)) == ROWS


def test_a_table_comes_from_standard_input_too(trained):
    first, second = lines(predict(trained(), "--text-field", "Body", input=CSV))
    assert (first["id"], first["events"][-1]["start"], second["events"]) == ("7", ARTICLE.index("bombed"), [])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.jsonl", "a", "folder/a.txt", "-"])
def test_text_that_is_full_of_nul_bytes_is_refused(tmp_path, name, encoding):
    content = "town bombed rain.\n".encode(encoding)
    saved(tmp_path / name, content.decode())
    with pytest.raises(ced.UserError, match=r":1: .*NUL"):
        list(read_documents(io.BytesIO(content) if name == "-" else tmp_path / name.partition("/")[0]))


@pytest.mark.parametrize("text", ["Война началась", "اندلعت الحرب", "สงครามเริ่มขึ้น"])
def test_utf_16_with_few_nul_bytes_is_refused_too(text):
    with pytest.raises(ced.UserError, match="UTF-16"):
        list(read_documents(io.BytesIO(text.encode("utf-16-le"))))


def test_a_stray_nul_is_only_a_space(trained):
    (found,) = lines(predict(trained(), input="town\0bombed rain."))
    assert [event["trigger"] for event in found["events"]] == ["bombed"]


def test_a_value_that_json_cannot_hold_passes_through_as_null_or_a_string(trained, tmp_path):
    columns = {"a": [math.nan], "b": [[1.5, -math.inf]], "c": [{"d": math.inf}], "e": [date(2020, 1, 2)]}
    pq.write_table(pa.table({"text": ["rain"], **columns}), tmp_path / "a.parquet")
    found = json.loads(predict(trained(), tmp_path / "a.parquet").stdout, parse_constant=pytest.fail)
    assert [found[name] for name in columns] == [None, [1.5, None], {"d": None}, "2020-01-02"]


def test_a_date_that_python_cannot_hold_is_refused(tmp_path):
    table = pa.table({"text": ["rain"], "seen": pa.array([2**62], pa.timestamp("us"))})
    pq.write_table(table, tmp_path / "a.parquet")
    with pytest.raises(ced.UserError, match=r"a\.parquet"):
        list(read_documents(tmp_path / "a.parquet"))


def test_a_table_beside_articles_is_no_corpus(tmp_path):
    saved(tmp_path / "notes.csv", "name,desk\na,night\n")
    saved(tmp_path / "a.md", ARTICLE)
    assert list(read_documents(tmp_path)) == [{"document": "a", "text": ARTICLE}]


def test_a_field_with_one_of_our_names_is_kept_under_another():
    (document,) = read_documents([{"body": "a", "text": "title", "events": 3}], "body")
    assert document == {"input_text": "title", "input_events": 3, "text": "a"}


@pytest.mark.parametrize(
    ("name", "text", "field", "message"),
    [
        ("a.csv", CSV, None, "no column called text, and begins with .*Body"),
        ("a.csv", CSV, "story", "no column called 'story'"),
        ("a.jsonl", '{"body": "a"}', None, r"a.jsonl:1: .*Its fields are \['body'\]"),
        ("a.docx", "PK", None, "this kind of file is not read"),
    ],
)
def test_a_text_that_cannot_be_found_is_not_guessed(tmp_path, name, text, field, message):
    with pytest.raises(ced.UserError, match=message):
        list(read_documents(saved(tmp_path / name, text), field))


def test_a_folder_has_a_document_in_each_text_file_and_its_lines_may_be_wrapped(trained, tmp_path):
    for name in ("bomb test.txt", "2024/b.md", ".old/c.txt", "d.png"):
        saved(tmp_path / name, "Rain\r\n\r\ncrews shut\r\ndown roads.")
    documents = list(ced.predict(trained(), tmp_path))
    assert [document["document"] for document in documents] == ["2024/b", "bomb test"]
    assert [event["trigger"] for event in documents[0]["events"]] == ["shut\r\ndown"]


def test_paragraphs_are_documents_on_request(trained):
    text = "\ncrews shut\ndown roads.\n \n\ncrews met.\n"
    found = lines(predict(trained(), "--paragraphs", input=text))
    assert [[event["trigger"] for event in own["events"]] for own in found] == [["shut\ndown"], ["met"]]


def test_a_trigger_is_found_where_punctuation_has_no_space(trained):
    texts = ["town scalded nurse.", "town scalded.The nurse.", "river:scalded nurse."]
    assert [[e["trigger"] for e in d["events"]] for d in ced.predict(trained(), texts)] == [["scalded"]] * 3


@pytest.mark.parametrize(
    ("name", "header", "line", "bad"),
    [
        ("a.txt", b"", b"crews met\n", b"\xff\n"),
        ("a.jsonl", b"", b'{"text": "crews met"}\n', b"\xff\n"),
        ("a.jsonl", b"", b'{"text": "crews met"}\n', b'{"text": \n'),
        ("a.csv", b"id,text\n", b"1,crews met\n", b"1,a,b\n"),
    ],
)
def test_all_answers_before_an_error_are_written(trained, tmp_path, name, header, line, bad):
    (tmp_path / name).write_bytes(header + line * 1000 + bad + line)
    shown = predict(trained(), tmp_path / name)
    assert (shown.exit_code, len(lines(shown))) == (2, 1000)
    assert f"{name}:{1001 + bool(header)}: " in shown.stderr


def test_a_pipe_is_answered_while_it_stays_open(light):
    command = [sys.executable, "-m", "ced", "predict", light]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for word in ("bombed", "paid"):
            process.stdin.write(f"crews {word} rain.\n".encode())
            assert json.loads(process.stdout.readline())["events"][0]["trigger"] == word
        process.stdin.write(b"\xff\n")
        assert process.wait(60) == 2


def test_a_slow_iterator_is_answered_before_it_is_asked_again(trained):
    def texts():
        time.sleep(0.1)
        yield "crews met."
        pytest.fail("it was asked again")

    assert next(ced.predict(trained(), texts()))["text"] == "crews met."


@pytest.mark.parametrize("command", ["predict", "suggest"])
def test_pre_annotations_come_back_as_labels_once_they_are_submitted(trained, tmp_path, command):
    texts = "".join(f"😀 {n}  rain  crews shut  down roads, nurse {n} met town.\n" for n in range(3))
    shown = CliRunner().invoke(app, [command, str(trained()), "--format", "label-studio"], input=texts)
    tasks = json.loads(shown.stdout)
    values = [region["value"] for task in tasks for region in task["predictions"][0]["result"]]
    assert "met" in [value["text"] for value in values]
    submitted = [task | {"annotations": task["predictions"]} for task in tasks]
    report = ced.check(write_lines(tmp_path / "export.json", submitted))
    assert sum(split["mentions"] for split in report["splits"].values()) == len(values)
    assert report["flaws"] == []


@pytest.mark.parametrize(
    ("text", "documents"),
    [
        (CSV.replace("Body", "text"), ROWS),
        ('{"n": 1, "text": "Rain"}\n', [{"n": 1, "text": "Rain"}]),
        ("Call, text, or write\n", [{"text": "Call, text, or write"}]),
        ("text\n\n{a}\n", [{"text": "text"}, {"text": ""}, {"text": "{a}"}]),
        ("", []),
    ],
)
def test_a_stream_holds_records_if_it_opens_with_a_field_called_text(text, documents):
    assert list(read_documents(io.BytesIO(text.encode()))) == documents


def test_a_named_field_is_found_in_json_lines_of_any_suffix_and_in_a_task(tmp_path):
    text = '{"ID": 1, "body": "Rain"}\n{"data": {"body": "Snow"}}\n'
    documents = [{"document": 1, "ID": 1, "text": "Rain"}, {"text": "Snow"}]
    assert list(read_documents(saved(tmp_path / "a.txt", text), "body")) == documents


def test_an_article_may_have_a_field_that_corpora_have_too():
    article = {"text": "Rain", "tokens": 1, "content": ["news"]}
    assert list(read_documents([article])) == [article]


def test_empty_values_pass_through_and_an_empty_text_stops_nothing(tmp_path):
    frame = pd.DataFrame({"desk": [None, "day"], "text": ["Rain", None]})
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, tmp_path / "a.parquet"):
        assert list(read_documents(source)) == [{"desk": None, "text": "Rain"}, {"desk": "day", "text": ""}]
