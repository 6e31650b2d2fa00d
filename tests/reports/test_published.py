from statistics import fmean

import pytest

from ced.data.groups import published_groups
from ced.reports.published import published_scores
from ced.reports.row_names import preset_values
from tests.reports.reader import columns, prose, table

PAPERS = {"encoder.name": "google-bert/bert-large-cased", "encoder.layers": [24]}
SIZES = {"train": (66_900, 278_000), "dev": (11_093, 45_000), "test": (18_904, 79_699)}


def counts(sizes):
    return {split: {"mentions": m, "negatives": n} for split, (m, n) in sizes.items()}


@pytest.fixture
def rerun(add):
    def write(values, dev=60, scores=(55,) * 5, **changes):
        changes = {"groups": published_groups("maven"), "counts": counts(SIZES)} | changes
        add(PAPERS | values, dev, scores, **changes)

    return write


def test_each_paper_has_its_own_table_with_the_rerun_under_its_row(rerun, runs):
    rerun({"method": "kt"})
    rows = columns(table(runs, name="published"), "table", "method", "source", "task 5")
    assert [("SharpSeq paper" in row[0], *row[1:]) for row in rows if row[1].lower() == "kt"] == [
        (True, "KT", "paper", "54.87"),
        (True, "kt", "here", "55.00"),
        (False, "KT", "paper", "39.34"),
        (False, "kt", "here", "55.00"),
    ]


def test_an_ablation_is_set_against_its_own_row_and_another_memory_against_none(rerun, runs):
    rerun({"method": "esco", "memory.size": 35}, dev=62)
    rerun({"method": "esco", "calibration.enabled": False})
    names = [row["method"] for row in table(runs, name="published") if "ESCO paper" in row["table"]]
    assert names[-5:] == [
        "ESCO",
        "joint",
        "ESCO, no calibration",
        "esco calibration.enabled=false",
        "esco memory.size=35",
    ]


@pytest.mark.parametrize(
    ("method", "key", "value", "follows"),
    [
        ("sharpseq", "sam.rho", 0.1, "SharpSeq"),
        ("sharpseq", "sam.mode", "shared", "SharpSeq"),
        ("sharpseq", "train.epochs", 30, "SharpSeq"),
        ("esco", "separation.weight", 0.5, "ESCO"),
        ("sharpseq", "sam.mode", "none", None),
        ("sharpseq", "sam.rho", 0, None),
        ("kt", "sam.mode", "shared", None),
        ("kt", "encoder.tuning", "lora", None),
        ("kt", "encoder.neighbours", True, None),
        ("kt", "train.negative_share", 0.25, None),
        ("esco", "separation.weight", 0, None),
        ("esco", "separation.margin", 1, None),
    ],
)
def test_tuning_reruns_a_papers_row_and_another_method_does_not(rerun, runs, method, key, value, follows):
    rerun({"method": method, key: value})
    paper = "ESCO paper" if method == "esco" else "SharpSeq paper"
    rows = columns(
        [row for row in table(runs, name="published") if paper in row["table"]], "method", "source"
    )
    if follows:
        assert rows[rows.index((follows, "paper")) + 1] == (method, "here")
    else:
        assert [row for row in rows if row[1] == "here"] == [(f"{method} {key}={str(value).lower()}", "here")]
        assert rows[-1][1] == "here"


def test_ace_matches_in_either_spelling_and_its_split_is_doubted(rerun, runs):
    groups = tuple(tuple(name.replace(":", ".") for name in group) for group in published_groups("ace05"))
    sizes = {"train": (4202, 1), "dev": (450, 1), "test": (403, 1)}
    rerun({}, groups=groups, counts=counts(sizes), candidates="all_words")
    assert ("SharpSeq", "62.60") in columns(table(runs, name="published"), "method", "task 5")
    assert "splits of ACE 2005 are not published" in prose(runs)


@pytest.mark.parametrize(
    ("values", "changes", "reason"),
    [
        ({}, {"counts": counts(SIZES | {"test": (4095, 79_699)})}, "4,095 mentions in test, not 18,904"),
        ({}, {"candidates": "content_words"}, "the candidates are content_words"),
        ({"tasks.negatives": "silver"}, {}, "the negatives are silver"),
        ({"encoder.name": "bert-base-cased"}, {}, "five orders with bert-large-cased"),
        ({}, {"scores": [55] * 4}, "five orders with bert-large-cased"),
    ],
)
def test_nothing_is_shown_beside_another_protocol(rerun, runs, values, changes, reason):
    rerun(values, **changes)
    assert reason in prose(runs, only=["published"])
    assert table(runs, name="published") == []


def test_other_types_are_not_held_against_the_papers(add, runs):
    add(PAPERS, 60, [55] * 5)
    assert "paper" not in prose(runs).replace("the papers' protocol", "")


def test_the_shipped_scores_name_real_settings_and_agree_with_themselves():
    for row in (row for paper in published_scores()["papers"] for row in paper["rows"]):
        assert row.get("changes", {}).keys() < preset_values(row["method"]).keys()
        for scores in (row["maven"], row["ace05"]):
            assert len(scores["f1"]) in (1, 5)
            assert fmean(scores.get("by_order", scores["f1"][-1:])) == pytest.approx(
                scores["f1"][-1], abs=0.011
            )
