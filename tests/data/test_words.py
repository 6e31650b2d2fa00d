import pytest
from hypothesis import given
from hypothesis import strategies as st

from ced.data import words
from ced.data.conventions import Conventions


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
