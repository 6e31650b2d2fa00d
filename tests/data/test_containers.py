"""Any container with any format gives the corpus of the plain folder."""

import bz2
import gzip
import io
import json
import lzma
import os
import shutil
import tarfile
from pathlib import Path

import pytest

import ced
from benchmarks.corpus_writers import WRITERS
from ced.data.loading import load_corpus
from ced.deployment.predict.evaluation import sentences_to_score
from ced.deployment.predict.inputs import read_documents
from tests.data.reading import read, saved, summary, workbook, zipped

SPLITS = ("train", "dev", "test")
LINE = json.dumps({"text": "Men quit", "label": [[4, 8, "Quit"]]}) + "\n"
HEADER = ["text", "trigger", "type"]


def write_corpus(folder, name):
    folder.mkdir()
    for split in SPLITS:
        documents = {
            f"{split} {word}": [
                (["Rain", word, split, "."], []),
                (["Men", "quit", split, word], [(1, 2, "Quit")]),
            ]
            for word in ("came", "went")
        }
        WRITERS[name](folder / split, documents)
    return folder


def compressed(module, suffix):
    def pack(folder):
        for file in [own for own in folder.rglob("*") if own.is_file()]:
            file.with_name(file.name + suffix).write_bytes(module.compress(file.read_bytes()))
            file.unlink()
        return folder

    return pack


def zip_from_a_mac(folder):
    members = {f"my corpus/{f.relative_to(folder)}": f.read_bytes() for f in folder.rglob("*") if f.is_file()}
    forks = {f"__MACOSX/{'/._'.join(name.rsplit('/', 1))}": b"\0\5\26\7" for name in members}
    return zipped(
        folder.with_suffix(".ZIP"), members | forks | {"my corpus/.DS_Store": b"\0", "my corpus/": b""}
    )


def zip_from_windows(folder):
    members = {
        "\\".join(f.relative_to(folder).parts): f.read_bytes() for f in folder.rglob("*") if f.is_file()
    }
    return zipped(folder.with_suffix(".zip"), members)


def zip_for_each_split(folder):
    for own in list(folder.iterdir()):
        zipped(folder / "z" / f"{own.name}.zip", own if own.is_dir() else {own.name: own.read_bytes()})
    return folder / "z"


def in_subfolders(folder):
    saved(folder.parent / "repo" / "labels.json", '{"Quit": 1}')
    saved(folder.parent / "repo" / "train.py", "import torch\n")
    shutil.move(folder, folder.parent / "repo" / "training_data")
    return folder.parent / "repo"


CONTAINERS = {
    "gzip": compressed(gzip, ".gz"),
    "bzip2": compressed(bz2, ".bz2"),
    "xz": compressed(lzma, ".xz"),
    "mac": zip_from_a_mac,
    "windows": zip_from_windows,
    "zips": zip_for_each_split,
    "gzip in a zip": lambda folder: zipped(folder.with_suffix(".zip"), compressed(gzip, ".gz")(folder)),
    "tar": lambda folder: Path(shutil.make_archive(folder, "gztar", folder)),
    "subfolders": in_subfolders,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_command_reads_any_format_in_any_container(tmp_path, name):
    def as_read(path):
        corpus = load_corpus(path)
        texts = [own["text"] for own in read_documents(path)]
        return corpus.data_hash, corpus.documents_hash, len(sentences_to_score(path, None)[0]), texts

    plain = as_read(write_corpus(tmp_path / "plain", name))
    assert "Men quit test went" in plain[-1][-1]
    for number, (kind, pack) in enumerate(CONTAINERS.items()):
        (tmp_path / str(number)).mkdir()
        packed = pack(write_corpus(tmp_path / str(number) / "corpus", name))
        assert as_read(packed) == plain, kind
        assert summary(packed)[1] == [("labels.json", "unused")] * (kind == "subfolders"), kind


def test_a_flaw_names_its_place_within_the_archive_and_nothing_is_unpacked(tmp_path):
    archive = zipped(tmp_path / "in" / "a.zip", {"../../train.jsonl": LINE + "{broken}\n"})
    with pytest.raises(ced.UserError, match=r"a\.zip/train\.jsonl:2: "):
        load_corpus(archive)
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [archive]


def test_a_path_may_lead_into_an_archive(tmp_path):
    archive = zipped(
        tmp_path / "a.zip", {"en/train.jsonl": LINE, "fr/train.jsonl": LINE.replace("Quit", "Part")}
    )
    with pytest.raises(ced.UserError, match=r"2 corpora.*a\.zip/en"):
        ced.check(archive)
    assert list(ced.check(archive / "fr")["types"]) == ["Part"]


def test_a_packed_split_fits_plain_ones_but_not_in_a_run_of_the_first_reader(tmp_path):
    saved(tmp_path / "train.jsonl", LINE)
    for split in ("train", "test"):
        (tmp_path / f"{split}.jsonl.gz").write_bytes(gzip.compress(LINE.replace("Men", "Two").encode()))
    saved(tmp_path / "dev.zip", "locked")
    unused = [("dev.zip", "unused"), ("train.jsonl.gz", "unused")]
    assert summary(tmp_path) == ({"train": (1, 1, 1), "test": (1, 1, 1)}, unused)
    assert list(summary(tmp_path, version=1)[0]) == ["train"]


def tarred(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize("kind", ["gz", "zip", "tgz", "many in a zip", "zip in a zip", "xlsx"])
def test_the_limit_on_what_is_unpacked(tmp_path, monkeypatch, kind):
    monkeypatch.setattr("ced.data.readers.containers.MAX_UNPACKED_BYTES", 50_000)
    large = (LINE * 2000).encode()
    path = tmp_path / "a.zip"
    if kind == "gz":
        (path := tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(large))
    elif kind == "tgz":
        path = tarred(tmp_path / "a.tgz", {"a.jsonl": large})
    elif kind == "xlsx":
        path = workbook(tmp_path / "a.xlsx", a=[HEADER] * 2000)
    elif kind == "many in a zip":
        zipped(path, {f"{n}.jsonl.gz": gzip.compress((LINE * 200).encode()) for n in range(10)})
    elif kind == "zip in a zip":
        zipped(path, {"b.zip": zipped(tmp_path / "b.zip", {"a.jsonl": large}).read_bytes()})
    else:
        zipped(path, {"a.jsonl": large})
    with pytest.raises(ced.UserError, match=f"{path.name} unpacks to over 50,000 bytes"):
        load_corpus(path)


@pytest.mark.parametrize("name", ["a.zip", "a.jsonl.gz", "a.tgz", "a.xlsx"])
def test_a_damaged_container_is_read_whole_or_refused(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(gzip.compress(LINE.encode()))
    {"a.zip": zipped, "a.tgz": tarred}.get(name, lambda *_: None)(path, {"a.jsonl": LINE.encode()})
    if name == "a.xlsx":
        workbook(path, a=[HEADER, ["Men quit", "quit", "Quit"]])
    whole, refusals = path.read_bytes(), []
    for place in range(0, len(whole), 1 + len(whole) // 150):
        for content in (whole[:place], whole[:place] + b"\xff" + whole[place + 1 :]):
            path.write_bytes(content)
            try:
                assert read(path)[0] == [("Men quit", "quit=Quit")]
            except ced.UserError as error:
                refusals.append(str(error))
    assert refusals
    assert all(name in message for message in refusals)


@pytest.mark.parametrize("name", ["train.parquet", "train.jsonl", "train.zip", "train.jsonl.gz"])
def test_a_clone_without_git_lfs_is_told_so(tmp_path, name):
    saved(tmp_path / name, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    with pytest.raises(ced.UserError, match="git lfs pull"):
        ced.check(tmp_path)


def test_a_workbook_as_people_fill_it_in(tmp_path):
    rows = [
        ["Labels of March", "as of\nMonday"],
        [],
        [None, "ID", "Text", "Trigger", "Type", "Start"],
        [None, 7, "Men quit,\nand left", "quit", "Quit", 4],
        [None, None, None, "left", 12, 14.0],
        [],
        [None, 8, 2024],
        [None, 9, "Dial 911", 911, "Call"],
    ]
    path = workbook(tmp_path / "a.xlsx", ["B1:F1", "B4:B5", "C4:C5"], March=rows)
    assert read(path) == (
        [("Men quit ,", "quit=Quit"), ("and left", "left=12"), ("2024",), ("Dial 911", "911=Call")],
        [],
    )
    assert [own["document"] for own in read_documents(path)] == ["7", "7", "8", "9"]
    with pytest.raises(ced.UserError, match=r"a\.xlsx/March:9: "):
        read(workbook(path, March=[*rows[:4], [], [], [], [], [None, 1, "Rain", "snow", "A"]]))


def test_the_sheets_of_a_workbook_are_splits_or_add_up(tmp_path):
    def sheet(*texts):
        return [HEADER, *([f"Men quit {text}", "quit", "Quit"] for text in texts)]

    notes = [["Mark each trigger."]]
    path = workbook(tmp_path / "a.xlsx", Notes=notes, Train=sheet(1, 2), Dev=sheet(3), Test=sheet(4))
    assert summary(path) == ({"train": (2, 2, 2), "dev": (1, 1, 1), "test": (1, 1, 1)}, [("Notes", "unused")])
    assert [own["text"] for own in read_documents(path)] == ["Men quit 4"]
    workbook(path, **{"Training notes": notes}, Zoe=sheet(1, 2), Ann=sheet(2, 3))
    assert summary(path) == ({"train": (3, 3, 3)}, [("Training notes", "unused")])
    assert read(path / "Ann")[0][0][0] == "Men quit 2"
    with pytest.raises(ced.UserError, match=r"a\.xlsx/Holdout"):
        ced.check(workbook(path, Data=sheet(1), Holdout=sheet(2)))
    with pytest.raises(ced.UserError, match=r"a\.xlsx/Notes: .*header"):
        ced.check(workbook(path, Notes=notes))


def test_a_workbook_of_libreoffice(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = ("".join(map(cell.format, row)) for row in (HEADER, ["Men quit", "quit", "Quit"]))
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<table:table table:name="a">{table}</table:table>',
    }
    assert read(zipped(tmp_path / "a.ods", members)) == ([("Men quit", "quit=Quit")], [])


def test_a_hidden_sheet_is_left_out_by_name(tmp_path):
    path = workbook(
        tmp_path / "a.xlsx",
        New=[HEADER, ["Men quit", "quit", "Quit"]],
        Old=[HEADER, ["Men quit", "Men", "A"]],
    )
    book = pytest.importorskip("openpyxl").load_workbook(path)
    book["Old"].sheet_state = "hidden"
    book.save(path)
    assert summary(path) == ({"train": (1, 1, 1)}, [("Old", "unused")])


def test_an_archive_of_one_file_is_that_file_and_a_pipe_is_no_corpus(tmp_path):
    assert summary(zipped(tmp_path / "a.zip", {"a/test.jsonl": LINE})) == ({"train": (1, 1, 1)}, [])
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ced.UserError, match="no corpus"):
        ced.check(tmp_path / "pipe")


def test_a_workbook_is_a_split_or_an_annotators_file_as_a_table_is(tmp_path):
    for split in SPLITS:
        workbook(tmp_path / "a" / f"{split}.xlsx", Sheet1=[HEADER, [f"Men quit {split}", "quit", "Quit"]])
    saved(tmp_path / "a" / "~$train.xlsx", "")
    assert summary(tmp_path / "a") == (dict.fromkeys(SPLITS, (1, 1, 1)), [])
    saved(tmp_path / "b" / "ann.jsonl", LINE)
    workbook(tmp_path / "b" / "ben.xlsx", Sheet1=[HEADER, ["Men quit", "Men", "Crowd"]])
    assert read(tmp_path / "b") == ([("Men quit", "Men=Crowd", "quit=Quit")], [])


def test_every_sheet_of_articles_is_predicted_on(tmp_path, caplog):
    path = workbook(tmp_path / "a.xlsx", May=[["Body"], ["Rain"]], Notes=[["x"]], June=[["body"], ["Snow"]])
    assert [own["text"] for own in read_documents(path, "body")] == ["Rain", "Snow"]
    assert "a.xlsx/Notes" in caplog.text
    with pytest.raises(ced.UserError, match="--text-field"):
        read_documents(path)
