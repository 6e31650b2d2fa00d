from hypothesis import given
from hypothesis import strategies as st

from ced.data import words


@given(st.text("abZ  "), st.sampled_from(["", " ."]))
def test_plain_words_are_split_as_icu_splits_them(text, ending):
    text += ending
    assert list(words.split_sentences(text)) == list(words._split_by_icu(text))
