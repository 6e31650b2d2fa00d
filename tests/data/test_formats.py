"""One corpus in every format, and what is particular to each."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ced
from benchmarks.corpus_writers import WRITERS
from ced import UserError
from ced.data.groups import choose_groups, published_groups
from ced.data.loading import load_corpus
from ced.data.readers.flaws import Findings
from ced.data.readers.reader import read_sentences
from tests.mini import window, write_lines

WORDS = [
    "Crews",
    "shut",
    "down",
    "roads",
    "fermé",
    "cafe\u0301",
    "Привет",
    "नमस्ते",
    "路",
    "😀",
    "#",
    "3.5",
    "O",
]
TYPES = ["Closure", "Life:Be-Born", "Action.Closure", "Réunion", "O"]


def as_written(sentences):
    documents = {}
    for sentence in sentences:
        triggers = [(*span, name) for span, name in sentence.triggers]
        documents.setdefault(sentence.document, []).append((list(sentence.words), triggers))
    return documents


def flaws_of(path):
    findings = Findings()
    return as_written(read_sentences(path, findings)), [(flaw.line, flaw.kind) for flaw in findings.flaws]


@st.composite
def sentences(draw, longest):
    words, triggers = [], []
    for part in draw(
        st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=longest), min_size=1, max_size=5)
    ):
        if name := draw(st.sampled_from([None, *TYPES])):
            triggers.append((len(words), len(words) + len(part), name))
        words += part
    return words, triggers


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=30)  # For each format.
@given(data=st.data())
def test_any_corpus_comes_back_from_every_format(tmp_path_factory, name, data):
    document = st.lists(sentences(longest=1 if name == "DyGIE++" else 3), min_size=1, max_size=3)
    documents = data.draw(st.dictionaries(st.sampled_from(["a", "b 2", "é"]), document, min_size=1))
    for number, own in enumerate(documents.values()):  # The labels of two equal texts would add up.
        own.append(([str(number)], []))
    found, flaws = flaws_of(WRITERS[name](tmp_path_factory.mktemp("c") / "train", documents))
    assert (found, flaws) == (documents, [])


def write_corpus(folder, name):
    folder.mkdir()
    for split in ("train", "val", "test"):
        sentence = (["Crews", "fermé", "the", split, "roads", "."], [(1, 2, "Closure"), (4, 5, "Route")])
        WRITERS[name](folder / split, {split: [(["Rain", "fell", "."], []), sentence]})
    return folder


@pytest.mark.parametrize("name", WRITERS)
def test_a_folder_of_splits_is_the_same_corpus_in_every_format_and_however_it_is_saved(tmp_path, name):
    expected = load_corpus(write_corpus(tmp_path / "plain", "TextEE")).data_hash
    folder = write_corpus(tmp_path / "other", name)
    assert (load_corpus(folder).data_hash, ced.check(folder)["formats"]) == (expected, [name])
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n \r\n")
    assert load_corpus(folder).data_hash == expected


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("CoNLL BIO", "Hugging Face")])
def test_two_types_on_one_span_survive_and_are_counted(tmp_path, name):
    documents = {"d": [(["Crews", "shut", "roads"], [(1, 2, "Closure"), (1, 2, "Protest"), (2, 3, "Route")])]}
    found, flaws = flaws_of(WRITERS[name](tmp_path / "train", documents))
    assert (found, [kind for _, kind in flaws]) == (documents, ["retyped"])


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=30)  # For each format.
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_with_a_message(tmp_path_factory, name, data):
    folder = write_corpus(tmp_path_factory.mktemp("c") / "corpus", name)
    file = data.draw(st.sampled_from(sorted(path for path in folder.rglob("*train*") if path.is_file())))
    content = file.read_bytes()
    start = data.draw(st.integers(0, len(content)))
    noise = data.draw(
        st.sampled_from([b"", b"-1", b"99", b"null", b"[]", b'"', b"\n", b"\t", b"\xff", b"{}"])
    )
    file.write_bytes(content[:start] + noise + content[start + data.draw(st.integers(0, 6)) :])

    def outcome(read):
        try:
            return read()
        except UserError:
            return False

    assert outcome(lambda: ced.check(folder)["usable"]) == outcome(lambda: bool(load_corpus(folder)))


def conll(tmp_path, text):
    (tmp_path / "train.txt").write_text(text.replace("|", "\n"))
    return as_written(read_sentences(tmp_path / "train.txt"))


@pytest.mark.parametrize(
    "tags",
    ["B-A I-A B-A O B-B-c", "I-A I-A B-A O I-B-c", "B-A E-A S-A O S-B-c", "B-A L-A U-A O U-B-c"],
    ids=["IOB2", "IOB1", "IOBES", "BILOU"],
)
@pytest.mark.parametrize(
    "row",
    ["{word} {tag}", "{word}\tNN  x\t{tag} ", "1{number}  {word}  {tag}", "d1 {number} {word} NN {tag}"],
)
def test_conll_schemes_and_columns(tmp_path, tags, row):
    words = ["#", "shut", "#down", "1", "{"]
    rows = [
        row.format(number=n, word=w, tag=t) for n, w, t in zip(range(1, 6), words, tags.split(), strict=True)
    ]
    (found,) = conll(tmp_path, "# a comment|# text = a B-A|" + "|".join(rows)).values()
    assert found == [(words, [(0, 2, "A"), (2, 3, "A"), (4, 5, "B-c")])]


def test_conll_documents(tmp_path):
    found = conll(tmp_path, "a O||b O||-DOCSTART- -X- O||c O||d O|-DOCSTART- O|New York\tO")
    assert [[words for words, _ in document] for document in found.values()] == [
        [["a"]],
        [["b"]],
        [["c"], ["d"]],
        [["New York"]],
    ]


@pytest.mark.parametrize(
    ("line", "message"), [("shut", "has no tag"), ("shut Closure", "is no tag"), ("shut B-", "is no tag")]
)
def test_a_conll_line_without_a_tag_is_named(tmp_path, line, message):
    with pytest.raises(UserError, match=f"train.txt:2: .*{message}"):
        conll(tmp_path, f"Crews O|{line}|down B-Closure")


def brat(tmp_path, text, *lines):
    (tmp_path / "d.txt").write_bytes(text.encode())
    (tmp_path / "d.ann").write_text("\n".join(lines), "utf-8")
    documents, flaws = flaws_of(tmp_path)
    return documents["d"], flaws


def test_brat_splits_raw_text_and_takes_only_what_events_point_to(tmp_path):
    lines = [
        "E1\tClosure:T1 Agent:T2",
        "T1\tClosure 17 26\tshut down",
        "T2\tOrg 11 16\tCrews",
        "E2\tClosure:T1",
    ]
    lines += ["A1\tNegated E1", "R1\tPart Arg1:T2 Arg2:T1", "#1\tAnnotatorNotes T1\ta note", "*\tAlias T1 T2"]
    assert brat(tmp_path, "Rain fell. Crews shut down roads.", *lines) == (
        [(["Rain", "fell", "."], []), (["Crews", "shut", "down", "roads", "."], [(1, 3, "Closure")])],
        [],
    )


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("a\r\nb\r\n", 6),
        ("a\r\nb\r\n", 4),
        ("\ufeffa\n", 3),
        ("\ufeffa\n", 2),
        ("😀😀\n", 3),
        ("😀😀\r\n", 5),
    ],
)
def test_brat_offsets_are_counted_as_the_quotes_show(tmp_path, text, start):
    found, flaws = brat(tmp_path, f"{text}shut it", f"T1\tA {start} {start + 4}\tshut", "E1\tA:T1")
    assert (found[-1], flaws) == ((["shut", "it"], [(0, 1, "A")]), [])


@pytest.mark.parametrize(
    ("text", "mark", "words", "span", "flaws"),
    [
        ("shut it down", "0 4;8 12\tshut down", ["shut", "it", "down"], (0, 3), [(1, "gapped")]),
        ("they reshut", "7 11\tshut", ["they", "re", "shut"], (2, 3), [(1, "inside_word")]),
        ("we shut\ndown", "3 12", ["we", "shut", "down"], (1, 3), []),
        ("we shut it", "2 8\t shut ", ["we", "shut", "it"], (1, 2), []),
        ("we shut it", "3 7\topened", ["we", "shut", "it"], (1, 2), [(1, "misquoted")]),
    ],
)
def test_brat_triggers_that_do_not_fit_the_words(tmp_path, text, mark, words, span, flaws):
    assert brat(tmp_path, text, f"T1\tA {mark}", "E1\tA:T1") == ([(words, [(*span, "A")])], flaws)


def test_brat_without_events_and_texts_without_marks_are_counted(tmp_path):
    (tmp_path / "unmarked.txt").write_text("Rain fell.")
    found, flaws = brat(tmp_path, "we shut", "T1 A 3 7 shut")
    assert (found, flaws) == ([(["we", "shut"], [(1, 2, "A")])], [(1, "no_events"), (1, "unpaired")])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("E2\tA:T9", "there is no T9"),
        ("T1\tA 0 2\twe", "T1 is also on line 2"),
        ("shut down", "no line of brat's"),
        ("T2\tA 3 99\topened", "outside its text of 7 characters"),
        ("T2\tA 2 3", "hold no word"),
    ],
)
def test_a_broken_brat_line_is_named(tmp_path, line, message):
    with pytest.raises(UserError, match=f"d.ann:3: .*{message}"):
        brat(tmp_path, "we shut", "E1\tA:T1", "T1\tA 3 7\tshut", line, "E3\tA:T2" * line.startswith("T2"))


def test_brat_folders_whose_splits_are_unclear_are_refused(tmp_path):
    folder = write_corpus(tmp_path / "c", "brat")
    (folder / "val" / "val.ann").write_text("T1\tOrg 0 4\tRain")
    with pytest.raises(UserError, match="val has no E line"):
        load_corpus(folder)
    for file in list((folder / "train").iterdir()):
        file.rename(folder / file.name)
    with pytest.raises(UserError, match=r"brat.*test/"):
        load_corpus(folder)


def test_an_array_that_is_cut_between_records_is_refused(tmp_path):
    (tmp_path / "train.json").write_text(json.dumps([window("a"), window("b")])[:-1] + ",")
    with pytest.raises(UserError, match="may be cut short"):
        read_sentences(tmp_path / "train.json")


def test_omnievent_lists_negatives_and_reads_chinese_by_character(tmp_path):
    event = {"type": "A", "triggers": [{"trigger_word": "关闭", "position": [3, 5]}]}
    record = {
        "id": 7,
        "text": "道路被关闭 roads.",
        "events": [event],
        "negative_triggers": [{"position": [6, 11]}],
    }
    (sentence,) = read_sentences(write_lines(tmp_path / "train.jsonl", [record]))
    assert (sentence.document, sentence.words) == ("7", (*"道路被关闭", "roads", "."))
    assert (sentence.triggers, sentence.negatives) == ((((3, 5), "A"),), ((5, 6),))


@pytest.mark.parametrize(
    "record", [{"id": "d", "text": "a", "candidates": []}, {"doc_key": "d", "sentences": [["a"]]}]
)
def test_records_without_labels_are_marked(tmp_path, record):
    (sentence,) = read_sentences(write_lines(tmp_path / "test.json", [record]))
    assert not sentence.labelled


@pytest.mark.parametrize(
    ("events", "message"), [([[], [[[0, "A"]]]], "sentence: 1 to 2, counted from"), ([[]], "1 lists for 2")]
)
def test_dygie_counts_from_the_documents_start(tmp_path, events, message):
    record = {"doc_key": "d", "sentences": [["a"], ["b", "c"]], "events": events}
    with pytest.raises(UserError, match=message):
        read_sentences(write_lines(tmp_path / "train.json", [record]))


def test_aces_published_groups_fit_dygies_spelling(tmp_path):
    groups = tuple(tuple(name.replace(":", ".") for name in group) for group in published_groups("ace05"))
    for split in ("train", "dev", "test"):
        write_lines(tmp_path / f"{split}.json", [window("a", (0, 1, n)) for group in groups for n in group])
    assert choose_groups(load_corpus(tmp_path), "ace05") == groups


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


@pytest.mark.parametrize(
    ("within", "beyond", "message"),
    [
        ({"x": nested(99)}, {"x": nested(100)}, "over 100 levels"),
        ({"x": "a" * 9_999_000}, {"x": "a" * 10_000_000}, "longer than 10,000,000 characters"),
        (
            window("a " * 101, (0, 100, "A")),
            window("a " * 101, (0, 101, "A")),
            "101 words, and the limit is 100",
        ),
    ],
    ids=["nesting", "length", "trigger"],
)
def test_the_limits_on_a_record(tmp_path, within, beyond, message):
    path = write_lines(tmp_path / "train.json", [window("a") | within, window("a") | beyond])
    with pytest.raises(UserError, match=f"train.json:2: .*{message}"):
        read_sentences(path)


def test_the_limit_on_types(tmp_path, monkeypatch):
    monkeypatch.setattr("ced.data.loading.MAX_TYPES", 20)
    records = [window("a", (0, 1, f"id-{n}"), document=str(n)) for n in range(21)]
    with pytest.raises(UserError, match=r"all\.json has 21 event types"):
        load_corpus(write_lines(tmp_path / "all.json", records))
