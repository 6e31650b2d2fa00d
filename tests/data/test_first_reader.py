"""Unfinished runs of earlier releases need their corpus read as it was then, mistakes and all."""

import pytest

from tests.data.reading import read, saved
from tests.mini import write_lines

HIT = {"id": 1, "text": "Men hit it", "label": [[4, 7, "A"]]}


@pytest.mark.parametrize(
    ("record", "sentences"),
    [
        (HIT | {"label": []}, [("Men hit it",)]),
        (HIT | {"text": "Men ran", "events": []}, [("Men ran",), ("Men hit it", "hit=A")]),
        ({"text": "go. no\u202fway.Out", "label": []}, [("Men hit it", "hit=A"), ("go . no\u202fway.Out",)]),
        (
            {"text": "A hit", "l": [{"start": 0, "end": 1, "text": "hit", "labels": ["A"]}]},
            [("Men hit it", "hit=A"), ("A hit", "A=A")],
        ),
    ],
    ids=["last labels", "format by record", "words", "offsets"],
)
def test_records(tmp_path, record, sentences):
    assert read(write_lines(tmp_path / "a.json", [HIT, record]), version=1)[0] == sentences


def test_a_column_of_ids(tmp_path):
    assert read(saved(tmp_path / "a.conll", "w1 Men O\nw2 hit B-A\n"), version=1)[0] == [("w1 w2", "w2=A")]


def test_a_markdown_fence(tmp_path):
    path = saved(tmp_path / "a.tsv", "text\ttrigger\ttype\nMen hit it\thit\tA\n```\n")
    assert read(path, version=1)[0] == [("Men hit it", "hit=A"), ("` ` `",)]
