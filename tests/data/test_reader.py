import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ced import UserError
from ced.data.readers.reader import read_sentences
from ced.data.sentence import Sentence, Trigger, WordSpan
from tests.mini import maven_document, window, write_lines

TEXT = "Crews shut down roads ."
CLOSURE = (1, 3, "Closure")


def read(folder, *records):
    return read_sentences(write_lines(folder / "train.json", records))


def test_maven_offsets_count_from_their_sentence(tmp_path):
    assert read(tmp_path, maven_document(TEXT, CLOSURE, negatives=[(3, 4)])) == [
        Sentence("d1", ("Rain", "fell", "."), (), ()),
        Sentence("d1", tuple(TEXT.split()), (Trigger(WordSpan(1, 3), "Closure"),), (WordSpan(3, 4),)),
    ]


@pytest.mark.parametrize(
    "extra",
    [{"wnd_id": "d1_1", "text": "Crews shut down roads."}, {"sent_id": "d1-1", "pieces": ["Crew", "##s"]}],
    ids=["TextEE", "OneIE"],
)
def test_windows_list_no_negatives(tmp_path, extra):
    expected = Sentence("d1", tuple(TEXT.split()), (Trigger(WordSpan(1, 3), "Closure"),), None)
    assert read(tmp_path, window(TEXT, CLOSURE) | extra) == [expected]


@pytest.mark.parametrize("write", [window, maven_document])
def test_two_triggers_and_two_types_on_one_span_survive(tmp_path, write, caplog):
    triggers = [CLOSURE, (1, 3, "Protest"), (3, 4, "Route")]
    sentence = read(tmp_path, write(TEXT, *triggers))[-1]
    assert [(*span, name) for span, name in sentence.triggers] == triggers
    assert "1 span(s) have a second type" in caplog.text


def test_a_trigger_with_a_gap_keeps_its_offsets_and_is_counted(tmp_path, caplog):
    gapped = window("Crews shut it down", (1, 4, "Closure"))
    gapped["event_mentions"][0]["trigger"]["text"] = "shut down"
    hyphenated = window("a dust - up", (1, 4, "Quarrel"))
    hyphenated["event_mentions"][0]["trigger"]["text"] = "Dust-up"
    sentences = read(tmp_path, window(TEXT, CLOSURE), gapped, hyphenated)
    assert [sentence.triggers[0].span for sentence in sentences] == [(1, 3), (1, 4), (1, 4)]
    assert re.search(r"1 trigger\(s\) quote other words .*\(line 2\)", caplog.text)


def test_offsets_that_are_wrong_throughout_are_refused(tmp_path):
    inclusive = window(TEXT, CLOSURE)
    inclusive["event_mentions"][0]["trigger"]["end"] = 2
    with pytest.raises(UserError, match=r"train.json:1: 4 of 4 triggers .* end exclusive"):
        read(tmp_path, *[inclusive] * 4)


@pytest.mark.parametrize(
    "save",
    [
        lambda lines: "\ufeff" + "\n".join(lines),
        lambda lines: "\r\n".join(lines) + "\r\n",
        lambda lines: "\n\n" + "\n  \n".join(lines) + "\n\n",
        lambda lines: json.dumps([json.loads(line) for line in lines], indent=2),
        lambda lines: "```json\n[" + ",\n".join(lines) + "]\n```\n",
        lambda lines: (
            "\n".join(lines).replace('"start": 1', '"start": 1.0').replace('"end": 2', '"end": "2"')
        ),
    ],
    ids=["byte-order mark", "CRLF", "blank lines", "array", "fenced", "numbers"],
)
def test_files_as_people_save_them(tmp_path, save):
    records = [
        window("Équipes ferment 道路", (1, 2, "Fermeture")),
        window(["a\u2028b", "shut"], (1, 2, "No")),
    ]
    saved = tmp_path / "saved.json"
    saved.write_bytes(save([json.dumps(record, ensure_ascii=False) for record in records]).encode())
    assert read_sentences(saved) == read(tmp_path, *records)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"doc_id": "d", "tokens": ["a"', "not valid JSON"),
        ('"text"', "not a JSON object"),
        ('{"sentence": "a"}', "match no known format"),
        ('{"doc_id": "d", "tokens": ["a"]}', "'event_mentions' is missing"),
        ('{"doc_id": "d", "tokens": "a b", "event_mentions": []}', "Make it a list"),
        ('{"doc_id": "d", "tokens": ["a", 1], "event_mentions": []}', "each of its items a string"),
        ('{"doc_id": "d", "tokens": ["\\ud83d"], "event_mentions": []}', "half a character"),
        (json.dumps(window(TEXT, (4, 9, "A"))), "outside its sentence of 5 tokens"),
        (json.dumps(window(TEXT, (2, 2, "A"))), "is empty or outside"),
        (json.dumps(window(TEXT, (1, 2, " "))), "'event_type' is empty"),
        ('{"a":' * 100_000, "nests too deeply"),
    ],
    ids=lambda value: value[:25],
)
def test_a_broken_line_is_named(tmp_path, line, message):
    path = tmp_path / "train.json"
    good = json.dumps(window(TEXT, CLOSURE))
    path.write_text(f"{good}\n\n{line}\n{good}\n")
    with pytest.raises(UserError, match=f"train.json:3: .*{message}"):
        read_sentences(path)


def test_a_sentence_that_mavens_document_lacks_is_named(tmp_path):
    document = maven_document(TEXT, CLOSURE)
    document["events"][0]["mention"][0]["sent_id"] = -1
    with pytest.raises(UserError, match=r"train.json:1: 'sent_id' is -1"):
        read(tmp_path, document)


def test_another_encoding_is_named(tmp_path):
    path = tmp_path / "train.json"
    path.write_bytes(b"\n" + json.dumps(window("café"), ensure_ascii=False).encode("latin-1"))
    with pytest.raises(UserError, match=r"train.json:2: .*Save the file as UTF-8"):
        read_sentences(path)


@given(words=st.lists(st.text(), min_size=1, max_size=8), data=st.data())
def test_any_words_and_span_come_back(tmp_path_factory, words, data):
    start = data.draw(st.integers(0, len(words) - 1))
    end = data.draw(st.integers(start + 1, len(words)))
    (sentence,) = read(tmp_path_factory.getbasetemp(), window(words, (start, end, "T")))
    assert (list(sentence.words), sentence.triggers) == (words, (((start, end), "T"),))
