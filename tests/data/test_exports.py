"""What labelling tools, spreadsheets and Hugging Face export."""

import csv
import json

import pytest

import ced
from tests.data.reading import read, saved
from tests.mini import write_lines

TEXT = "Crews shut down roads"
CLOSED = (TEXT, "shut down=Closure")
REGION = {"start": 6, "end": 15, "text": "shut down", "labels": ["Closure"]}


def annotation(*regions, **more):
    return {"result": [{"type": "labels", "from_name": "label", "value": own} for own in regions], **more}


@pytest.mark.parametrize(
    "record",
    [
        {"id": 1, "data": {"text": TEXT}, "annotations": [annotation(REGION)], "predictions": [annotation()]},
        {
            "data": {"url": "a longer value than the text itself", "body": TEXT},
            "completions": [annotation(REGION)],
        },
        {
            "id": 1,
            "content": TEXT,
            "ner": [REGION],
            "annotation_id": 3,
            "created_at": "2024-01-01T10:00:00.000000Z",
        },
        {"id": 1, "text": TEXT, "label": [[6, 15, "Closure"]], "Comments": []},
        {"data": TEXT, "labels": [[6, 15, "Closure"]]},
        {
            "text": TEXT,
            "entities": [{"start_offset": 6, "end_offset": 15, "label": "Closure"}],
            "relations": [],
        },
        {
            "text": TEXT,
            "tokens": [{"id": 0}],
            "spans": [{"start": 6, "end": 15, "label": "Closure"}],
            "answer": "accept",
        },
        {"tokens": TEXT.split(), "ner_tags": ["O", "B-Closure", "I-Closure", "O"], "pos_tags": [1, 2, 3, 4]},
        {"Text": TEXT, "Trigger": "shut down", "Event type": "Closure", "start": None},
    ],
)
def test_each_shape_of_record(tmp_path, record):
    assert read(write_lines(tmp_path / "a.json", [record])) == ([CLOSED], [])


def test_label_studios_tasks_that_nobody_labelled_are_no_negatives(tmp_path):
    other = REGION | {"labels": ["Protest"]}
    annotations = [
        [annotation(other, was_cancelled=True), annotation(REGION)],
        [annotation(was_cancelled=True)],
        [],
        [annotation()],
        [annotation(REGION, updated_at="2024-02"), annotation(other, updated_at="2024-01")],
        [annotation(REGION, ground_truth=True), annotation(other, updated_at="2024-01")],
        [{"result": [{"type": "choices", "value": {"choices": ["hard"]}}, *annotation(REGION)["result"]]}],
    ]
    texts = [f"{TEXT} {n}" for n in range(len(annotations))]
    tasks = [
        {"data": {"text": text}, "annotations": own} for text, own in zip(texts, annotations, strict=True)
    ]
    assert read(write_lines(tmp_path / "a.json", tasks)) == (
        [(texts[0], CLOSED[1]), (texts[3],), *((text, CLOSED[1]) for text in texts[4:])],
        [(2, "unreviewed"), (3, "unreviewed"), (5, "conflict"), (6, "conflict")],
    )


def test_label_studios_csv(tmp_path):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        rows = [
            ["annotation_id", "id", "label", "text"],
            [1, 1, json.dumps([REGION]), TEXT],
            [2, 2, "", "Rain"],
        ]
        csv.writer(file).writerows(rows)
    assert read(tmp_path / "a.csv") == ([CLOSED, ("Rain",)], [])


def test_what_prodigy_did_not_accept_is_left_out(tmp_path):
    span = {"start": 6, "end": 15, "label": "Closure"}
    records = [
        {"text": f"{TEXT} {answer}", "spans": [span], "answer": answer} for answer in ("reject", "ignore")
    ]
    records.append({"text": TEXT, "spans": [span], "answer": "Accept"})
    records.append({"text": "Rain", "answer": "accept"})
    found = read(write_lines(tmp_path / "a.jsonl", records))
    assert found == ([CLOSED, ("Rain",)], [(1, "unreviewed"), (2, "unreviewed")])


@pytest.mark.parametrize(
    ("before", "start"), [("😀😀 ", 3), ("😀😀 ", 5), ("a\r\nb\r\n", 6), ("a\r\nb\r\n", 4)]
)
def test_offsets_without_a_quote_are_counted_so_that_they_fit_words(tmp_path, before, start):
    record = {"text": before + TEXT, "label": [[start + 6, start + 15, "Closure"]]}
    sentences, flaws = read(write_lines(tmp_path / "a.jsonl", [record]))
    assert (sentences[-1][1:], flaws) == (CLOSED[1:], [])


def test_numbered_tags_take_their_names_from_parquet_or_a_dataset(tmp_path):
    datasets = pytest.importorskip("datasets")
    tags = datasets.Sequence(datasets.ClassLabel(names=["O", "B-Closure", "I-Closure"]))
    table = datasets.Dataset.from_list([{"tokens": TEXT.split(), "ner_tags": [0, 1, 2, 0]}])
    table = table.cast_column("ner_tags", tags)
    for split in ("train", "validation", "test"):
        table.to_parquet(file := tmp_path / f"{split}-00000-of-00001.parquet")
    assert read(file) == ([CLOSED], [])
    splits = datasets.DatasetDict(train=table, validation=table, test=table.with_format("numpy"))
    for corpus in (tmp_path, splits):
        assert ced.check(corpus)["types"] == {"Closure": {"train": 1, "dev": 1, "test": 1}}
    with pytest.raises(ced.UserError, match="'ner_tags' holds numbers"):
        read(write_lines(tmp_path / "a.jsonl", table.to_list()))
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(ced.UserError, match="no whole Parquet file"):
        read(file)


SHEET = f'text,trigger,type\n{TEXT},shut down,Closure\n"Rain, again",,\n{TEXT},roads,Route\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", SHEET),
        ("a.CSV", "\ufeff" + SHEET.replace("\n", "\r\n")),
        ("a.csv", SHEET.replace("\n", "\r")),
        ("a.csv", "sep=;\n" + SHEET.replace(",", ";").replace("Rain;", "Rain,")),
        ("a.tsv", SHEET.replace(",", "\t").replace("Rain\t", "Rain,")),
        ("a.txt", SHEET.replace(",", "|").replace("Rain|", "Rain,")),
        ("a.csv", "Labels of March,,\n\n" + SHEET.replace("\n", "\n,,\n")),
        (
            "a.csv",
            SHEET.replace("text,trigger,type", " Text , TRIGGER,Event Type,,").replace(
                "shut down,C", " Shut  down , C"
            ),
        ),
        ("a.csv", SHEET.replace(",,\n", ",N/A,-\ntext,trigger,type\n")),
        (
            "a.csv",
            f',type,start,end,text\n0,Closure,6.0,15.0,{TEXT}\n1,,,,"Rain, again"\n2,Route,16,21,{TEXT}',
        ),
    ],
)
def test_a_spreadsheet_however_it_is_saved(tmp_path, name, text):
    assert read(saved(tmp_path / name, text)) == ([(*CLOSED, "roads=Route"), ("Rain , again",)], [])


def test_a_start_tells_two_places_apart_and_a_whole_word_wins(tmp_path):
    text = "text,trigger,type,start\nShot and shot,shot,Attack,9\nA warm war,war,Attack,\n"
    found = ced.check(saved(tmp_path / "a.csv", text))
    assert (found["types"], found["flaws"]) == ({"Attack": {"train": 2}}, [])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Shot and shot,shot,Attack,", "stands 2 times in its text, at 0, 9"),
        ("Rain,snow,Weather,", "'snow' is not in its text"),
        ("Rain,Rain,,", "a trigger and no type"),
        ("Rain,,Weather,", "a type and no trigger"),
        (",Rain,Weather,", "a type and no text"),
        ("Rain,Rain,Weather,one", "the start is 'one'"),
        ("Rain, again,Rain,Weather,0", "5 cells, and the header has 4"),
        ('"Rain,Rain,Weather,0', "must end with one"),
    ],
)
def test_a_row_that_is_unclear_is_named(tmp_path, row, message):
    with pytest.raises(ced.UserError, match=f"a.csv:4: .*{message}"):
        read(saved(tmp_path / "a.csv", f'text,trigger,type,start\n"Two\nlines",,,\n{row}\n'))


def test_a_table_without_the_columns_is_told_which_it_needs(tmp_path):
    with pytest.raises(ced.UserError, match=r"\.csv: .*header"):
        read(saved(tmp_path / "a.csv", "headline,category\nRain,Weather\n"))


def test_a_task_without_marks_takes_its_text_from_the_key_that_the_others_mark(tmp_path):
    note = "A note that is longer than either text"
    tasks = [
        {"data": {"body": "Rain", "note": note}, "annotations": [annotation()]},
        {"data": {"body": TEXT, "note": note}, "annotations": [annotation(REGION)]},
    ]
    assert read(write_lines(tmp_path / "a.json", tasks)) == ([("Rain",), CLOSED], [])


def test_the_tag_says_which_of_two_fitting_texts_was_marked(tmp_path):
    result = [{"to_name": "title", "value": REGION}]
    task = {"data": {"title": TEXT, "body": f"{TEXT} today"}, "annotations": [{"result": result}]}
    assert read(write_lines(tmp_path / "a.json", [task])) == ([CLOSED], [])


def test_a_region_without_a_label_is_a_flaw_and_a_comment_on_a_trigger_is_none(tmp_path):
    comment = {"start": 6, "end": 15, "choices": ["unsure"]}
    regions = [REGION, comment, {"start": 0, "end": 5, "text": "Crews", "labels": []}]
    task = {"data": {"text": TEXT}, "annotations": [annotation(*regions)]}
    assert read(write_lines(tmp_path / "a.json", [task])) == ([CLOSED], [(1, "untyped")])


@pytest.mark.parametrize(
    ("text", "region", "message"),
    [
        (TEXT, {"start": 6, "end": 15, "taxonomy": [["Closure"]]}, "has no 'labels'"),
        ("/data/upload/1/article.txt", REGION, "text is the address"),
    ],
)
def test_a_task_whose_labels_cannot_be_used_is_no_negative(tmp_path, text, region, message):
    with pytest.raises(ced.UserError, match=message):
        read(
            write_lines(tmp_path / "a.json", [{"data": {"text": text}, "annotations": [annotation(region)]}])
        )


def test_label_studios_csv_in_other_spellings(tmp_path):
    def export(cell):
        with (tmp_path / "a.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                [["Annotation ID", "events", "text"], [1, cell, TEXT], [2, "", "Rain"]]
            )
        return tmp_path / "a.csv"

    assert read(export(f" {json.dumps([REGION])}")) == ([CLOSED, ("Rain",)], [])
    with pytest.raises(ced.UserError, match=r"a.csv:2: .* is not valid JSON"):
        read(export(repr([REGION])))


@pytest.mark.parametrize(
    "records",
    [
        [{"text": TEXT, "label": [[6, 15, "Closure"]]}, {"text": "Rain", "label": None}],
        [
            {"text": TEXT, "spans": [{"start": 6, "end": 15, "label": "Closure"}], "answer": "accept"},
            {"text": "Rain", "spans": None, "answer": "accept"},
        ],
        [{"text": TEXT, "events": [REGION], "annotation_id": 1}, {"text": "Rain", "annotation_id": 2}],
    ],
)
def test_a_text_without_spans_may_have_null_or_no_key_for_them(tmp_path, records):
    assert read(write_lines(tmp_path / "a.jsonl", records)) == ([CLOSED, ("Rain",)], [])


def test_parts_of_speech_are_not_taken_for_types(tmp_path):
    record = {"tokens": ["Men", "quit"], "tags": ["NNS", "VBD"], "labels": ["O", "B-Quit"]}
    assert read(write_lines(tmp_path / "a.jsonl", [record])) == ([("Men quit", "quit=Quit")], [])


@pytest.mark.parametrize(
    "text",
    [
        f"id,text,trigger,type\n1,{TEXT},shut down,Closure\n2,{TEXT},roads,Route\n",
        f"text,trigger,type\n{TEXT},shut down,Closure\n  Crews\u00a0shut  down roads ,roads,Route\n",
        f'text, trigger, type\n"{TEXT}", "shut down", "Closure"\n"{TEXT}", "roads", "Route"\n',
        f"text,trigger,type,start\n{TEXT},shut down,Closure,6\n{TEXT},roads,Route,16\n{TEXT},,,-1\n",
    ],
    ids=["row numbers", "stray spaces", "padded quotes", "offset -1"],
)
def test_the_rows_of_one_text_make_one_sentence(tmp_path, text):
    assert read(saved(tmp_path / "a.csv", text)) == ([(*CLOSED, "roads=Route")], [])


def test_quotes_in_a_tsv_without_quoting_belong_to_the_text(tmp_path):
    text = 'text\ttrigger\ttype\n"Stop" he said\tsaid\tSay\n"Rain ""fell"""\tfell\tRain\n'
    sentences = [('" Stop " he said', "said=Say"), ('Rain " fell "', "fell=Rain")]
    assert read(saved(tmp_path / "a.tsv", text)) == (sentences, [])
