from hypothesis import given
from hypothesis import strategies as st

from ced.data import words


@given(st.text("abZ  "))
def test_letters_and_spaces_are_split_as_icu_splits_them(text):
    assert list(words.split_sentences(text)) == list(words._split_by_icu(text))
