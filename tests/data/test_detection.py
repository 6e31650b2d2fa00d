"""A file has one format, whatever keys of their own its records have."""

import json

import pandas as pd
import pytest

import ced
from benchmarks.corpus_writers import WRITERS
from tests.data.reading import read, saved
from tests.methods.retain.sentences import few
from tests.mini import window, write_lines
from tests.support import read_json, read_lines

TEXT = "Crews shut roads"
READ = [(TEXT, "shut=Closure"), ("Rain fell",)]
DOCUMENTS = {"a": [(TEXT.split(), [(1, 2, "Closure")])], "b": [(["Rain", "fell"], [])]}
DOCCANO = {"text": TEXT, "label": [[6, 10, "Closure"]]}
OWN_KEYS = {
    "events": [],
    "tokens": 3,
    "data": {"desk": "night"},
    "label": None,
    "labels": ["news"],
    "entities": ["Leeds"],
    "annotations": ["checked"],
    "content": ["a summary"],
    "sentences": 1,
    "candidates": [],
    "answer": "yes",
    "spans": [],
    "annotation_id": 4,
    "type": "article",
    "tags": ["news"],
}


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("CoNLL BIO", "brat")])
def test_a_users_own_key_changes_nothing(tmp_path, name):
    file = WRITERS[name](tmp_path / "a", DOCUMENTS)
    if name == "spreadsheet":
        records = json.loads(pd.read_csv(file).to_json(orient="records"))
    else:
        records = read_json(file) if name == "Label Studio" else read_lines(file)
    for key, value in OWN_KEYS.items():
        for those in ({0}, {1}, {0, 1}):
            changed = [{key: value} | own if n in those else own for n, own in enumerate(records)]
            assert read(write_lines(tmp_path / "b.json", changed)) == (READ, []), (key, those)


def test_two_formats_that_fit_are_refused_by_name_until_one_is_chosen(tmp_path):
    file = write_lines(tmp_path / "a.json", [DOCCANO | {"spans": [{"start": 0, "end": 5, "label": "Org"}]}])
    with pytest.raises(ced.UserError, match=r"a\.json: .*data\.format=prodigy or data\.format=doccano"):
        ced.check(file)
    for name, found in (("doccano", "Closure"), ("prodigy", "Org")):
        assert list(ced.check(file, [f"data.format={name}"])["types"]) == [found]


def test_a_record_of_another_format_is_never_taken_for_one_without_events(tmp_path):
    file = write_lines(tmp_path / "a.json", [DOCCANO, window(TEXT, (1, 2, "A"))])
    with pytest.raises(ced.UserError, match=r"a\.json:2: .*TextEE.*doccano"):
        read(file, format="doccano")


@pytest.mark.parametrize(("name", "wrong"), [("brat", "conll"), ("CoNLL BIO", "maven"), ("doccano", "brat")])
def test_a_format_that_the_file_cannot_have_is_refused(tmp_path, name, wrong):
    with pytest.raises(ced.UserError, match=f"data.format is {wrong}"):
        read(WRITERS[name](tmp_path / "a", DOCUMENTS), format=wrong)


def test_every_command_takes_the_format_and_it_is_no_part_of_a_runs_identity(
    train, mini_settings, corpus, tmp_path
):
    for split in ("train", "dev", "test"):
        records = read_lines(corpus / f"{split}.jsonl")
        write_lines(tmp_path / "c" / f"{split}.jsonl", [DOCCANO | record for record in records])
    both, chosen = tmp_path / "c", {"data.format": "textee"}
    settings = {"data.path": both, "train.epochs": 1} | chosen
    run = train("finetune", settings)
    train("finetune", {"train.epochs": 1}, out=run)  # It is the same run as on the plain files.
    sweep = {"base": mini_settings | settings, "grid": {"seed": [1, 2]}}
    assert len(ced.sweep(sweep, out=tmp_path / "sweep", dry_run=True)["trials"]) == 2
    assert ced.evaluate(run, both, chosen)["gold"] == ced.evaluate(run, corpus)["gold"] > 0
    new = [DOCCANO | record for record in few("Hire")]
    assert ced.learn(run, new, chosen, out=tmp_path / "new", check=both)["mentions"] == {"Hire": len(new)}
    with pytest.raises(ced.UserError, match=r"data\.format=textee"):
        ced.evaluate(run, both)


def test_doccanos_old_annotations_name_their_types_by_number(tmp_path):
    spans = [{"label": 13, "start_offset": 6, "end_offset": 10, "user": user} for user in (1, 2)]
    records = [{"text": TEXT, "annotations": spans}, {"text": "Rain fell", "annotations": []}]
    assert read(write_lines(tmp_path / "a.json", records)) == ([(TEXT, "shut=13"), READ[1]], [])


@pytest.mark.parametrize(
    "header",
    [
        "text,sentence,trigger,type,note",
        "sentence,text,trigger,type,note",
        "text,sentence,trigger,type,start",
    ],
)
def test_of_two_columns_of_text_the_one_with_the_triggers_is_read(tmp_path, header):
    text = f"{header}\nBulletin 1,{TEXT},shut,Closure,6\nBulletin 2,Rain fell,,,\n"
    assert read(saved(tmp_path / "a.csv", text)) == (READ, [])


def test_a_row_of_parquet_with_empty_cells_has_no_event(tmp_path):
    columns = {"text": [TEXT, "Rain fell"], "trigger": ["shut", None], "type": ["Closure", None]}
    pd.DataFrame(columns | {"label": [None, "checked"]}).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == (READ, [])
