import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ced
from ced.data import words
from ced.data.conventions import Conventions
from ced.data.invisible import visible
from ced.deployment.predict.label_studio import task_of_suggestion
from tests.data.reading import read
from tests.mini import window, write_lines


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Steam scalded.the cook", "Steam scalded . the cook"),
        ("Result:scalded cook", "Result : scalded cook"),
        ("the war’s end", "the war ’ s end"),
        ("l'attaque _failed_", "l ' attaque _ failed _"),
        ("the U.S.attacked", "the U.S . attacked"),
        ("a Ph.D in snake_case 3.5", "a Ph.D in snake_case 3.5"),
    ],
)
def test_words_that_a_mark_glues_together_are_parted(text, expected):
    ((stretches, found),) = words.sentences_of(text)
    assert found == [text[start:end] for start, end in stretches] == expected.split()


def sentences(text):
    return [text[own[0][0] : own[-1][1]] for own, _ in words.sentences_of(text)]


@pytest.mark.parametrize(
    "text",
    [
        "a pot fell. |it hurt 3 men in 2019. |they left (at last). |nobody came",
        'he said "stop." |she left. |éric stayed.',
        "the firm hired Anna. |police came.",
        "dr. lee saw e. coli, e.g. the kind in fig. two, at approx. noon. |she left.",
        "A pot fell.|It hurt Anna.|A man left the FBI.|We did not.|I stayed.",
        "Rain fell in May.|Crews left.",
        "a pot fell.|crews left at noon.|we stayed on.|nobody came",
        "A POT FELL.|CREWS LEFT THE U.S.NAVY AT WWW.EXAMPLE.COM.",
        "A pot fell. |then Acme ltd. the maker left. |he saw Calif. the next day.",
        "read config.yaml or notes.md at site.info, about.me and bbc.co.uk with np.array or os.path.join",
        "We saw E. coli, e.g. the usual kind, in Lactis subsp. cremoris and sp. nov. too.",
        "It rose 3.5% at www.Example.com, Amazon.Com and https://a.org/news.Today or in Report.Final.docx.",
        "Mr.Smith of St.Louis has a Ph.D and wrote to john.Smith@mail.org about ASP.NET and Node.Js.",
        "open notes.txt or example.org... then call System.Out.print() with v1.2.",
        "p53 binds in S. typh. cells.",
    ],
)
def test_sentences_end_where_a_reader_would_end_them(text):
    assert sentences(text.replace("|", "")) == [own.strip() for own in text.split("|")]


SPACES = [c for c in map(chr, range(0x3001)) if unicodedata.category(c) == "Zs"]


@pytest.mark.parametrize("space", [*SPACES, *"\u200b\ufeff\u180e\u2800\u3164\x01\x7f"], ids=ascii)
def test_every_space_parts_words(space):
    assert list(words.sentences_of(f"Steam{space}scalded{space}2.")) == list(
        words.sentences_of("Steam scalded 2.")
    )


@pytest.mark.parametrize("hidden", "\xad\u200c\u200d\u200e\u200f\u202a\u2060\u2066\ufe0f", ids=ascii)
def test_a_hidden_character_is_no_part_of_a_word(hidden, tmp_path):
    text = f"{hidden}Steam {hidden}scal{hidden}ded{hidden} him."
    ((stretches, found),) = words.sentences_of(text)
    assert (found, stretches[1]) == (["Steam", "scalded", "him", "."], (8, 16))
    row = {"text": text, "trigger": "scalded", "type": "Injure"}
    for record in (row, {"text": text, "label": [[7, 17, "Injure"]]}):
        assert read(write_lines(tmp_path / "a.json", [record])) == (
            [("Steam scalded him .", "scalded=Injure")],
            [],
        )
    mention = {"event_type": "Injure", "trigger": {"start": 1, "end": 2}, "score": 1}
    sentence = {"doc_id": "d", "text": text, "tokens": found, "event_mentions": [mention], "in_doubt": []}
    value = task_of_suggestion(sentence, "model")["predictions"][0]["result"][0]["value"]
    assert (value["start"], value["end"]) == (8, 16)


@pytest.mark.parametrize("word", ["می\u200cرود", "👩\u200d🚒", "❤\ufe0f", "1\ufe0f\u20e3"], ids=ascii)
def test_a_joiner_that_spells_a_word_stays(word):
    assert [found for _, found in words.sentences_of(f"a {word}")] == [["a", word]]


@given(
    st.text(
        st.sampled_from("aB. \n_'\"1\xad\u200d\u202f\ufe0f\u20e3\u0301道😀") | st.characters(codec="utf-8")
    )
)
def test_the_words_of_any_text_can_be_found_in_it_in_order(text):
    shown, end = visible(text), 0
    for _, found in words.sentences_of(text):
        for word in found:
            end = shown.index(word, end) + len(word)
    assert not shown[end:].strip()


def test_a_million_underscores_are_one_word():
    """Matching that is quadratic would take about an hour here."""
    text = "a" + "_" * 1_000_000 + "b"
    assert sentences(text) == [text]


def test_a_phrase_that_was_stored_glued_is_still_a_candidate():
    conventions = Conventions(phrases=(("coup", "d'état"),))
    ((_, found),) = conventions.sentences("a coup d'état")
    assert (1, 5) in conventions.candidates(found)


@pytest.mark.parametrize(
    ("tokens", "trigger", "candidate"),
    [("物 价 上 涨 了 。", (3, 4), "涨"), ("物价 上涨 了 。", (1, 2), "上涨")],
)
def test_raw_chinese_is_split_as_the_corpus_that_listed_its_candidates(
    train, tmp_path, tokens, trigger, candidate
):
    records = [window(tokens, (*trigger, "Rise"), document=str(number)) for number in range(7)]
    settings = {"data.path": write_lines(tmp_path / "a.jsonl", records), "data.candidates": "all_words"}
    detector = ced.load(train("finetune", settings | {"tasks.groups": 1}))
    assert candidate in [event["trigger"] for event in detector("物价上涨了。", threshold=0)["events"]]
