"""Ordinary files that are easy to misread, or to refuse."""

import pytest
from typer.testing import CliRunner

import ced
from ced.cli import app
from ced.deployment.predict.inputs import read_documents
from tests.data.reading import read, saved
from tests.mini import window, write_lines

BRAT = "T1\tInjure 6 13\tscalded\nE1\tInjure:T1\n"


@pytest.mark.parametrize(
    ("text", "sentences", "flaws"),
    [
        (
            "1\tSteam\tO|2\t \tO|3\tscalded\tB-Injure||1\tPots\tO|2\tfell\tO",
            [("Steam scalded", "scalded=Injure"), ("Pots fell",)],
            [(2, "columns")],
        ),
        ("Steam\tO| \tO|scalded\tB-Injure", [("Steam scalded", "scalded=Injure")], [(2, "columns")]),
        (
            "Men _ O|gave up _ B-Quit|Old Town _ O",
            [("Men gave up Old Town", "gave up=Quit")],
            [(2, "columns"), (3, "columns")],
        ),
        (
            "Men O|gunned B-Attack,B-Die|down I-Attack;I-Die",
            [("Men gunned down", "gunned down=Attack", "gunned down=Die")],
            [(1, "retyped")],
        ),
        ("Men\tO|gave\tQUIT|up\tQUIT|fast\tO", [("Men gave up fast", "gave up=QUIT")], []),
        ("Word\tTag|Men\tO|quit\tQUIT", [("Men quit", "quit=QUIT")], []),
        ("Bee -X- _ O|showed -X- _ B-New Product|it -X- _ O", [("Bee showed it", "showed=New Product")], []),
        ("Men B-NP O|quit B-VP B-Quit", [("Men quit", "quit=Quit")], [(1, "doubt")]),
        ("N Men O|N quit B-Quit||V Go O|N home O", [("N N", "N=Quit"), ("V N",)], [(1, "doubt")]),
    ],
    ids=[
        "blank word",
        "blank first word",
        "word with a space",
        "joined tags",
        "IO",
        "header",
        "type with a space",
        "two tags",
        "word second",
    ],
)
def test_conll_is_read_as_meant_or_the_doubt_is_a_flaw(tmp_path, text, sentences, flaws):
    assert read(saved(tmp_path / "a.conll", text.replace("|", "\n"))) == (sentences, flaws)


@pytest.mark.parametrize("tags", ["O B I", "O b-Quit i-Quit", "O 1 2", "O B_Quit I_Quit"])
def test_what_is_no_types_name_is_not_taken_for_one(tmp_path, tags):
    lines = (f"{word} {tag}\n" for word, tag in zip(["Men", "gave", "up"], tags.split(), strict=True))
    with pytest.raises(ced.UserError, match=r"a.conll:2: .* is no tag"):
        read(saved(tmp_path / "a.conll", "".join(lines)))


def test_check_shows_how_the_file_was_read(tmp_path):
    file = saved(tmp_path / "a.tsv", "1\tSteam\tO\n2\tscalded\tINJURE\n")
    shown = CliRunner().invoke(app, ["check", str(file)]).stdout
    for part in ("word is taken from column 2", "no B- or I-", "Steam scalded ('scalded' is INJURE)"):
        assert part in shown


def test_one_docstart_at_the_top_does_not_keep_a_file_from_being_split(tmp_path):
    sentences = "".join(f"Steam O\nscalded B-Injure\nn{n} O\n\n" for n in range(14))
    splits = ced.check(saved(tmp_path / "all.conll", f"-DOCSTART- O\n{sentences}"))["splits"]
    assert [split["documents"] for split in splits.values()] == [10, 2, 2]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "Steam scalded the cook.\nHe left.\n"),
        ("a.xml", "<doc><event>scalded</event></doc>"),
        ("a.docx", "PK"),
        ("a.jsonl", '{"sentence": "Steam scalded him.", "verbs": [1]}'),
    ],
)
def test_an_unknown_format_is_named_with_the_known_ones(tmp_path, name, text):
    with pytest.raises(ced.UserError, match=r"format.*Label Studio"):
        read(saved(tmp_path / name, text))


def document(folder, name, marks=BRAT, suffix=".ann"):
    saved(folder / f"{name}.txt", f"Steam scalded {folder.name} {name}.")
    saved(folder / f"{name}{suffix}", marks)


def test_hidden_copies_of_brat_documents_are_left_out_and_visible_ones_counted(tmp_path):
    document(tmp_path, "a")
    document(tmp_path / ".ipynb_checkpoints", "a-checkpoint", BRAT.replace("Injure", "Burn"))
    report = ced.check(tmp_path)
    assert (report["types"], report["flaws"]) == ({"Injure": {"train": 1}}, [])
    for suffix in (".txt", ".ann"):
        saved(tmp_path / f"a copy{suffix}", (tmp_path / f"a{suffix}").read_text())
    assert [flaw["kind"] for flaw in ced.check(tmp_path)["flaws"]] == ["duplicate"]


@pytest.mark.parametrize(
    ("suffix", "marks"), [(".ann", "T1\tThing 0 5\tSteam"), (".ann", ""), (".a1", "T1\tThing 0 5\tSteam")]
)
def test_bionlp_is_brat_and_a_blind_test_folder_is_left_out(tmp_path, suffix, marks):
    for split, name in [("train", "a"), ("train", "b"), ("devel", "c")]:
        document(tmp_path / split, name, BRAT.replace("T1", "T2"), ".a2")
        document(tmp_path / split, name, "T1\tThing 0 5\tSteam", ".a1")
    document(tmp_path / "test", "z", marks, suffix)
    report = ced.check(tmp_path)
    assert report["types"] == {"Injure": {"train": 1, "dev": 1, "test": 1}}
    assert "taken from" in report["splits"]["test"]["origin"]
    assert [own["file"] for own in report["readings"] + report["flaws"]] == [str(tmp_path / "test")]


@pytest.mark.parametrize(
    "names", [("news.train", "news.dev", "news.test"), ("e.train", "e.testa", "e.testb")]
)
def test_a_suffix_can_name_the_split(tmp_path, names):
    files = [saved(tmp_path / name, f"{name} O\nscalded B-Injure\n") for name in names]
    assert [split["origin"] for split in ced.check(tmp_path)["splits"].values()] == list(map(str, files))


def test_a_split_that_ced_drew_empty_is_blamed_on_ced(tmp_path):
    for number in range(7):
        document(tmp_path, f"d{number}", "" if number else BRAT)
    report = ced.check(tmp_path)
    assert (report["splits"]["train"]["documents"], report["types"]) == (7, {"Injure": {"train": 1}})
    assert "ced drew documents from train" in report["not_split"]
    with pytest.raises(ced.UserError, match="ced drew documents from train"):
        ced.train(None, {"data.path": tmp_path}, out=tmp_path / "run")


def test_dygies_trigger_may_be_a_span(tmp_path):
    record = {
        "doc_key": "d",
        "sentences": [["Rain"], ["Men", "gave", "up"]],
        "events": [[], [[[2, 3, "Quit"]]]],
    }
    assert read(write_lines(tmp_path / "a.json", [record])) == (
        [("Rain",), ("Men gave up", "gave up=Quit")],
        [],
    )


def test_names_that_print_alike_are_one_type_and_those_that_nearly_do_are_a_flaw(tmp_path):
    names = ["Br\u00fblure", "Bru\u0302lure", "Br\u00fblure\u200b", "Injure", "INJURE", "Attack, Die"]
    report = ced.check(write_lines(tmp_path / "a.json", [window("Steam scalded", (1, 2, n)) for n in names]))
    counts = {name: own["train"] for name, own in report["types"].items()}
    assert counts == {"Br\u00fblure": 3, "Injure": 1, "INJURE": 1, "Attack, Die": 1}
    assert [(flaw["line"], flaw["detail"]) for flaw in report["flaws"]] == [
        (5, "'INJURE' and 'Injure' are two types"),
        (6, "'Attack, Die' is one type"),
    ]


@pytest.mark.parametrize(
    ("text", "sentences", "flaws"),
    [
        ("1 Men O|2  O|3 quit B-Quit", [("Men quit", "quit=Quit")], [(2, "columns")]),
        ("Men O|shot B-Attack#B-Die", [("Men shot", "shot=Attack", "shot=Die")], [(1, "retyped")]),
        ("Men O|wrote B-Phone/E-Mail", [("Men wrote", "wrote=Phone/E-Mail")], []),
        ("#riot RIOT|here O||A O|riot RIOT", [("#riot here", "#riot=RIOT"), ("A riot", "riot=RIOT")], []),
        ("Oh O|a X|b X|c X|d X", [("Oh a b c d", "a b c d=X")], [(1, "doubt")]),
    ],
    ids=["numbered blank word", "other joint", "no joint", "hashtag", "few O"],
)
def test_rarer_shapes_of_conll(tmp_path, text, sentences, flaws):
    assert read(saved(tmp_path / "a.conll", text.replace("|", "\n"))) == (sentences, flaws)


@pytest.mark.parametrize(
    "ids",
    [
        "w1 w2 w1 w2",
        "s1_1 s1_2 s2_1 s2_2",
        "t-1 t-2 t-3 t-4",
        "0:3 4:8 0:2 3:7",
        "a9f 7c1 e40 b2d",
        "_ _ _ _",
    ],
)
def test_a_column_of_ids_is_not_taken_for_the_words(tmp_path, ids):
    text = "{} Men O\n{} quit B-Quit\n\n{} B52 O\n{} left O\n".format(*ids.split())
    assert read(saved(tmp_path / "a.conll", text)) == ([("Men quit", "quit=Quit"), ("B52 left",)], [])


def test_a_name_in_full_width_letters_is_the_same_type(tmp_path):
    records = [window("Men quit", (1, 2, name)) for name in ("\uff31\uff55\uff49\uff54", "Quit")]
    assert ced.check(write_lines(tmp_path / "a.json", records))["types"] == {"Quit": {"train": 2}}


def test_an_empty_tag_does_not_make_a_type_of_the_column_before(tmp_path):
    with pytest.raises(ced.UserError, match=r"a.tsv:2: 'all' has no tag"):
        read(saved(tmp_path / "a.tsv", "Men\tNNS\tO\nall\tDT\t\nquit\tVBD\tQUIT\n"))


@pytest.mark.parametrize("tag", ["B-Attack B-Die", "B-Attack__B-Die", "Attack-B"])
def test_a_type_with_a_prefix_left_in_it_is_a_flaw(tmp_path, tag):
    report = ced.check(saved(tmp_path / "a.conll", f"Men\tO\nshot\t{tag}\n"))
    assert [flaw["kind"] for flaw in report["flaws"]] == ["spelling"]


@pytest.mark.parametrize(
    ("suffix", "header", "labelled", "blind"),
    [
        (".conll", "", "Men O\nquit B-Quit\n{} O\n\n", "Men\nleft\n"),
        (".csv", "text,trigger,type\n", "Men quit {},quit,Quit\n", "id,text\n1,Men left\n"),
        (".jsonl", "", '{"text": "Men quit {}", "label": [[4, 8, "Quit"]]}\n', '{"text": "Men left"}'),
        (
            ".jsonl",
            "",
            '{"tokens": ["quit", "{}"], "tags": ["B-Quit", "O"]}\n',
            '{"tokens": ["Men", "left"]}',
        ),
    ],
)
def test_a_blind_test_file_is_left_out_and_can_be_predicted_on(tmp_path, suffix, header, labelled, blind):
    saved(tmp_path / f"train{suffix}", header + "".join(labelled.replace("{}", str(n)) for n in range(7)))
    test = saved(tmp_path / f"test{suffix}", blind)
    report = ced.check(tmp_path)
    assert (report["types"], report["flaws"]) == ({"Quit": {"train": 5, "dev": 1, "test": 1}}, [])
    assert [own["file"] for own in report["readings"] if "no labels" in own["reading"]] == [str(test)]
    assert [document["text"] for document in read_documents(tmp_path)] == ["Men left"]


TABLE = "text|trigger|type\nSteam scalded him.|scalded|Injure\nAll was calm.||\n"


@pytest.mark.parametrize(("name", "separator"), [("a.tsv", "\t"), ("a.csv", ","), ("a.md", "\t")])
@pytest.mark.parametrize(
    "pasted",
    ["```tsv\n{}```\n", "{}```", "Here it is:\n~~~\n{} ~~~~||\r\n\n", "```\n{0}```\n\n```csv\n{0}```"],
)
def test_a_table_in_markdown_fences_reads_as_the_table(tmp_path, name, separator, pasted):
    clean, fenced = (
        saved(tmp_path / folder / name, text.replace("|", separator))
        for folder, text in (("clean", TABLE), ("fenced", pasted.format(TABLE)))
    )
    assert read(fenced) == read(clean)
    assert list(read_documents(fenced, "text"))[-1] == list(read_documents(clean, "text"))[-1]


def test_prose_after_a_fenced_table_is_refused(tmp_path):
    path = saved(tmp_path / "a.tsv", f"```\n{TABLE}```\n\nTell me if you need more.\n".replace("|", "\t"))
    with pytest.raises(ced.UserError, match=r"a.tsv:7: .*fence"):
        read(path)
