"""Offsets that miss the words that their span quotes."""

import pytest

import ced
from ced.data.readers.reader import read_sentences
from tests.data.reading import read
from tests.mini import write_lines


def task(tmp_path, text, *spans):
    regions = [{"start": start, "end": end, "text": quote, "labels": ["A"]} for start, end, quote in spans]
    record = {"data": {"text": text}, "annotations": [{"result": [{"value": own} for own in regions]}]}
    return write_lines(tmp_path / "a.json", [record])


@pytest.mark.parametrize(
    ("text", "spans", "places", "flaws"),
    [
        ("a\nb\nc\nd\nhit a hit", [(12, 15, "hit")], [(4, 0)], []),
        ("😀😀 hit and ran", [(5, 8, "hit"), (11, 14, "ran")], [(0, 2), (0, 4)], []),
        ("Men hit a post and were hit", [(6, 9, "hit")], [(0, 1)], ["moved"]),
        ("Men were hit", [(12, 15, "hit")], [(0, 2)], ["moved"]),
        ("A white van hit", [(4, 7, "hit")], [(0, 3)], ["moved"]),
        ("Men hit it", [(4, 6, "hit")], [(0, 1)], ["moved"]),
        ("hit the hit", [(4, 7, "hit")], [(0, 1)], ["misquoted"]),
    ],
    ids=["CRLF", "two ways", "trimmed", "past the end", "whole word", "inclusive end", "ambiguous"],
)
def test_a_trigger_is_its_quoted_words(tmp_path, text, spans, places, flaws):
    sentences = read_sentences(file := task(tmp_path, text, *spans))
    assert [(n, span.start) for n, own in enumerate(sentences) for span, _ in own.triggers] == places
    assert [kind for _, kind in read(file)[1]] == flaws


@pytest.mark.parametrize("quote", ["hit", None])
@pytest.mark.parametrize("start", [2**63, -(2**63) - 1, 10**30])
def test_an_offset_of_any_size_is_refused_with_its_line(tmp_path, start, quote):
    with pytest.raises(ced.UserError, match=r"a\.json:1: the span"):
        read(task(tmp_path, "😀 Men hit\n", (start, start + 3, quote)))
