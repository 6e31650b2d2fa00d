"""The labels of a text add up over passes, annotators and files."""

import pytest

import ced
from tests.data.reading import read, saved
from tests.mini import window, write_lines

TEXT = "Steam scalded cooks who quit"
SCALDED, QUIT = [6, 13, "Injure"], [24, 28, "Quit"]
BOTH = (TEXT, "scalded=Injure", "quit=Quit")


def doccano(*spans, **more):
    return {"text": TEXT, "label": list(spans), **more}


def prodigy(*spans, answer="accept"):
    found = [dict(zip(("start", "end", "label"), span, strict=True)) for span in spans]
    return {"text": TEXT, "_input_hash": 7, "spans": found, "answer": answer}


def studio(*spans):
    return {"result": [{"value": {"start": a, "end": b, "labels": [name]}} for a, b, name in spans]}


@pytest.mark.parametrize(
    "records",
    [
        [prodigy(SCALDED), prodigy(QUIT), prodigy()],
        [prodigy([0, 5, "Quit"], answer="reject"), prodigy(SCALDED), prodigy(QUIT), prodigy(answer="ignore")],
        [prodigy(SCALDED, QUIT), prodigy(SCALDED, [0, 5, "Quit"], answer="reject")],
        [doccano(SCALDED, id=1), doccano(SCALDED, QUIT, id=1), doccano(id=1)],
        [doccano(SCALDED, id=1), doccano(QUIT, id=2), doccano(id=3)],
        [doccano(SCALDED), doccano([5, 14, "Injure"], QUIT)],
        [doccano(SCALDED), doccano(QUIT, text=TEXT.replace(" ", "\xa0") + "\n")],
        [{"data": {"text": TEXT}, "annotations": [studio(SCALDED), studio(QUIT), studio()]}],
    ],
    ids=["passes", "binary", "rejected whole", "users", "other ids", "spaces", "other spaces", "annotations"],
)
def test_the_records_of_a_text_add_up(tmp_path, records):
    assert read(write_lines(tmp_path / "a.json", records)) == ([BOTH], [])


@pytest.mark.parametrize(
    ("records", "triggers"),
    [
        ([doccano(SCALDED, QUIT), doccano([6, 13, "Burn"])], ["scalded=Burn", "quit=Quit"]),
        ([doccano(SCALDED), doccano([6, 19, "Injure"])], ["scalded cooks=Injure"]),
        ([doccano(SCALDED), doccano([6, 13, "no event"])], []),
        ([doccano(SCALDED, QUIT), doccano(QUIT, fully_labelled=True)], ["quit=Quit"]),
        ([prodigy(SCALDED), prodigy(SCALDED, answer="reject")], []),
        ([prodigy(SCALDED, answer="reject"), prodigy(SCALDED)], ["scalded=Injure"]),
    ],
    ids=["type", "ends", "no event", "fully labelled", "rejected later", "accepted later"],
)
def test_a_conflict_is_a_flaw_and_the_later_record_holds(tmp_path, records, triggers):
    file = write_lines(tmp_path / "a.json", records)
    assert read(file) == ([(TEXT, *triggers)], [(2, "conflict")])


@pytest.mark.parametrize("folders", [[""], ["train", "dev", "test"]])
def test_a_file_for_each_annotator(tmp_path, folders):
    for folder in folders:
        write_lines(tmp_path / folder / "ann.jsonl", [doccano(SCALDED, id=1), doccano(id=2, text="Rain")])
        saved(tmp_path / folder / "ben.csv", f"id,text,trigger,type\n1,Snow,,\n2,{TEXT},quit,Quit\n")
    assert read(tmp_path / folders[0]) == ([BOTH, ("Rain",), ("Snow",)], [])
    report = ced.check(tmp_path)
    assert sum(split["documents"] for split in report["splits"].values()) == 3 * len(folders)


def test_a_flaw_names_the_file_of_its_own_annotator(tmp_path):
    write_lines(tmp_path / "ann.jsonl", [doccano(SCALDED)])
    other = write_lines(tmp_path / "ben.jsonl", [doccano(text="Rain"), doccano([24, 27, "Quit"])])
    (flaw,) = ced.check(tmp_path)["flaws"]
    assert (flaw["file"], flaw["line"], flaw["kind"]) == (str(other), 2, "inside_word")


@pytest.mark.parametrize("name", ["testset", "myTrainData", "eval", "holdout", "held-out", "tst", "devset"])
def test_a_file_whose_name_hints_at_a_split_is_not_joined_to_the_others(tmp_path, name):
    for own in ("corpus", name):
        write_lines(tmp_path / f"{own}.jsonl", [doccano(SCALDED, text=f"{TEXT} {own}")])
    with pytest.raises(ced.UserError, match=rf"{name}\.jsonl"):
        ced.check(tmp_path)


def test_no_file_of_a_folder_of_exports_is_silently_left_out(tmp_path):
    write_lines(tmp_path / "latest.jsonl", [doccano(SCALDED)])
    saved(tmp_path / "valerie.tsv", f"text\ttrigger\ttype\n{TEXT}\tquit\tQuit\n")
    for name in ("README.txt", "ben.zip", "cleo.conll", "more/dan.jsonl"):
        saved(tmp_path / name, "")
    assert read(tmp_path)[0] == [BOTH]
    unused = [(flaw["kind"], flaw["file"]) for flaw in ced.check(tmp_path)["flaws"]]
    assert unused == [("unused", str(tmp_path / name)) for name in ("ben.zip", "cleo.conll", "more")]


def test_tokens_and_raw_text_are_not_read_as_one(tmp_path):
    write_lines(tmp_path / "a.json", [window(TEXT, (1, 2, "Injure"))])
    write_lines(tmp_path / "b.json", [doccano(SCALDED)])
    with pytest.raises(ced.UserError, match=r"a\.json .*b\.json"):
        ced.check(tmp_path)


@pytest.mark.parametrize(
    ("labelled", "flaws"),
    [("x" * 8 + "-" * 16, [(9, "empty_tail")]), ("x" * 8 + "---", []), ("----x" * 5 + "-" * 8, [])],
)
def test_a_long_tail_without_labels_is_a_flaw(tmp_path, labelled, flaws):
    records = [doccano(*[SCALDED] * (own == "x"), text=f"{TEXT} {n}") for n, own in enumerate(labelled)]
    assert read(write_lines(tmp_path / "a.json", records))[1] == flaws
