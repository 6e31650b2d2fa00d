"""Whatever names a split, be it a column or a file, no test record is trained on and no label is dropped."""

import csv
import json
import re

import pytest

from ced.data.readers.flaws import Findings, ReadOptions
from ced.data.splits import read_splits
from ced.deployment.predict.evaluation import sentences_to_score
from ced.errors import UserError
from tests.data.reading import saved, summary, texts, workbook
from tests.mini import write_lines

NAMES = {"Ann": "Train", "Bob": "TEST ", "Cat": "validation", "Dan": "training"}
DIVIDED = {"train": ["Ann", "Dan"], "dev": ["Cat"], "test": ["Bob"]}


def row(who):
    return {"text": f"{who} quit", "trigger": "quit", "type": "Quit"}


def doccano(who):
    return {"text": f"{who} quit", "label": [[4, 8, "Quit"]]}


def task(who, own):
    region = {"type": "labels", "value": {"start": 4, "end": 8, "text": "quit", "labels": ["Quit"]}}
    return {"data": {"text": f"{who} quit"} | own, "annotations": [{"result": [region]}]}


RECORDS = {
    "rows": lambda who, own: [row(who) | own],
    "words": lambda who, own: [
        own | {"sentence_id": who, "word": word, "tag": tag} for word, tag in ((who, "O"), ("quit", "B-Quit"))
    ],
    "lists": lambda who, own: [{"tokens": [who, "quit"], "ner_tags": ["O", "B-Quit"]} | own],
    "meta": lambda who, own: [doccano(who) | {"meta": own}],
    "tasks": lambda who, own: [task(who, own)],
}


def write(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [list(records[0]), *([str(cell) for cell in own.values()] for own in records)]
    if path.suffix == ".xlsx":
        workbook(path, Labels=rows)
    elif path.suffix == ".parquet":
        parquet = pytest.importorskip("pyarrow.parquet")
        parquet.write_table(pytest.importorskip("pyarrow").Table.from_pylist(records), path)
    elif path.suffix == ".json":
        saved(path, json.dumps(records))
    elif path.suffix == ".jsonl":
        write_lines(path, records)
    else:
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t").writerows(rows)
    return path


def table(path, **names):
    return write(path, [row(who) | {"split": name} for who, name in names.items()])


def people(path, **options):
    splits, _ = read_splits(path, Findings(options=ReadOptions(**options)), fills=False)
    return {role: [sentence.words[0] for sentence in own] for role, own in splits.items() if own}


def require_divided(path):
    assert people(path) == DIVIDED
    assert [own.text for own in sentences_to_score(path, None)[0]] == texts(path) == ["Bob quit"]


def document(folder, name, who, suffix):
    if suffix == ".ann":
        saved(folder / f"{name}.txt", f"{who} quit")
    content = "T1\tQuit 4 8\tquit\nE1\tQuit:T1\n" if suffix == ".ann" else f"{who} O\nquit B-Quit\n"
    saved(folder / f"{name}{suffix}", content)


@pytest.mark.parametrize(
    ("kind", "suffix"),
    [
        *((k, s) for k in ("rows", "words", "lists") for s in ("csv", "tsv", "xlsx", "jsonl", "parquet")),
        *(("meta", "jsonl"), ("tasks", "json"), ("tasks", "parquet")),
    ],
)
def test_a_column_gives_the_splits_to_every_command(tmp_path, kind, suffix):
    records = [own for who, name in NAMES.items() for own in RECORDS[kind](who, {"Split": name})]
    require_divided(write(tmp_path / f"labels.{suffix}", records))
    require_divided(tmp_path)


@pytest.mark.parametrize("key", ["set", "SUBSET", "Partition"])
def test_the_column_has_other_names_and_empty_rows_still_part_sentences(tmp_path, key):
    lines = "".join(f"{name}\t{who}\tO\n{name}\tquit\tB-Quit\n\n" for who, name in NAMES.items())
    require_divided(saved(tmp_path / "a.tsv", f"{key}\tword\ttag\n{lines}"))


def test_the_first_reader_ignores_the_column(tmp_path):
    assert people(table(tmp_path / "a.csv", **NAMES), version=1) == {"train": list(NAMES)}


def test_a_column_of_other_values_is_the_users_own(tmp_path):
    path = table(tmp_path / "a.csv", Ann="news", Bob="bomb test", Cat="")
    assert (people(path), len(texts(path))) == ({"train": ["Ann", "Bob", "Cat"]}, 3)


def test_texts_without_labels_are_all_predicted_on(tmp_path):
    records = [{"text": who, "split": name} for who, name in NAMES.items()]
    assert texts(write(tmp_path / "a.jsonl", records)) == list(NAMES)


@pytest.mark.parametrize(
    "first", [{}, {"split": None}, {"split": "holdout"}, {"split": "dev", "set": "test"}]
)
def test_a_record_that_names_no_one_split_is_refused(tmp_path, first):
    path = write_lines(tmp_path / "a.jsonl", [doccano("Ann") | first, doccano("Bob") | {"split": "test"}])
    with pytest.raises(UserError, match=r"a\.jsonl:1: .*'split'"):
        people(path)


def test_a_training_file_gives_the_splits_that_have_no_file(tmp_path):
    table(tmp_path / "train.csv", Ann="train", Cat="dev", Dan="train")
    table(tmp_path / "test.csv", Bob="train")
    require_divided(tmp_path)


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({"train.csv": ["train", "test"], "test.csv": ["test"]}, "train.csv:3"),
        ({"train.csv": ["train"], "test.csv": ["test", "dev"]}, "test.csv:3"),
        ({"a.csv": ["test", "test"]}, "a.csv:2"),
        ({"a.csv": ["train", "test"], "b.csv": [""]}, "b.csv"),
    ],
)
def test_a_column_that_does_not_fit_the_files_is_refused(tmp_path, files, place):
    for name, values in files.items():
        table(tmp_path / name, **dict(zip(NAMES, values, strict=False)))
    with pytest.raises(UserError, match=re.escape(place)):
        people(tmp_path)


def test_a_broken_row_is_listed_once(tmp_path):
    path = table(tmp_path / "a.csv", **NAMES)
    saved(path, path.read_text() + "a,b,c,d,e\n")
    assert summary(path)[1] == [("a.csv", "broken")]


@pytest.mark.parametrize("suffix", [".ann", ".conll", ".txt"])
def test_the_names_of_documents_give_their_splits(tmp_path, suffix):
    for name, who in {"train_1": "Ann", "train_2": "Dan", "dev_1": "Cat", "test_1": "Bob"}.items():
        document(tmp_path, name, who, suffix)
    require_divided(tmp_path)
    document(tmp_path, "test_7", "Eve", suffix)
    assert texts(tmp_path) == ["Bob quit", "Eve quit"]


@pytest.mark.parametrize(
    ("names", "suffix"), [("train_1 train_2 test_1 test_2", ".conll"), ("train_1 a b test_1", ".ann")]
)
def test_folds_and_documents_of_which_only_some_name_a_split_are_refused(tmp_path, names, suffix):
    for name, who in zip(names.split(), NAMES, strict=True):
        document(tmp_path, name, who, suffix)
    with pytest.raises(UserError, match="test_1"):
        people(tmp_path)


@pytest.mark.parametrize("suffix", ["csv", "json"])
@pytest.mark.parametrize(
    "name", ["train_results.json", "test_metrics.json", "train_log.csv", "train_x.jsonl"]
)
def test_a_by_product_is_no_split(tmp_path, name, suffix):
    write(tmp_path / f"train.{suffix}", [row("Ann")])
    write(tmp_path / name, [{"loss": 0.5}])
    assert summary(tmp_path) == ({"train": (1, 1, 1)}, [(name, "unused")])


def test_splits_in_a_folder_win_over_the_whole_that_they_were_cut_from(tmp_path):
    whole = write(tmp_path / "all.jsonl", list(map(doccano, NAMES)))
    for role, own in DIVIDED.items():
        write(tmp_path / "splits" / f"{role}.jsonl", list(map(doccano, own)))
    require_divided(tmp_path)
    assert people(tmp_path, version=1) == {"train": list(NAMES)}
    whole.rename(tmp_path / "march.jsonl")
    with pytest.raises(UserError, match=r"march\.jsonl.*splits"):
        people(tmp_path)


def test_lists_of_the_ids_in_each_split_are_refused(tmp_path):
    write(tmp_path / "all.jsonl", list(map(doccano, NAMES)))
    for role in ("train", "test"):
        saved(tmp_path / "splits" / f"{role}.txt", "1\n")
    with pytest.raises(UserError, match=r"splits .*all\.jsonl"):
        people(tmp_path)


def test_a_copy_in_another_form_is_only_named(tmp_path):
    write(tmp_path / "train" / "a.csv", [row("Ann")])
    document(tmp_path / "train", "a", "Ann", ".conll")
    assert summary(tmp_path) == ({"train": (1, 1, 1)}, [("a.conll", "unused")])


@pytest.mark.parametrize("names", ["train/a train/b", "a b", "train/a train/a", "train/a train/more/b"])
def test_no_labelled_file_displaces_another_in_a_split(tmp_path, names):
    first, second = names.split()
    saved(tmp_path / f"{first}.tsv", "Ann\tO\nquit\tB-Quit\n")
    document(tmp_path, second, "Bob", ".conll")
    with pytest.raises(UserError, match=r"(\.conll|more) .*a\.tsv"):
        people(tmp_path)
    assert people(tmp_path, version=1) == {"train": ["Ann"]}
