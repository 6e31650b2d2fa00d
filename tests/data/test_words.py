import pytest
from hypothesis import given
from hypothesis import strategies as st

import ced
from ced.data import words
from ced.data.conventions import Conventions
from tests.mini import window, write_lines


@given(st.text("abZ  "), st.sampled_from(["", " ."]))
def test_plain_words_are_split_as_icu_splits_them(text, ending):
    text += ending
    assert list(words.split_sentences(text)) == list(words._split_by_icu(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Steam scalded.The cook", "Steam scalded . The cook"),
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
