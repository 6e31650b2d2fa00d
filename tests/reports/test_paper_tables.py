"""The columns, bold values, captions and labels of a paper's tables."""

import re

import pytest

import ced


@pytest.fixture
def rivals(add, runs):
    add("sharpseq", 60, [50], backward_transfer=-9.0, seconds=90.0)
    add("kt", 50, [45], backward_transfer=-2.0, seconds=10.0)
    add("joint", 70, [71], seconds=1.0)
    return runs


def latex(folder, **options):
    return ced.report(folder, format="latex", **{"only": "scores"} | options)


def body(text):
    lines = text.partition("\\toprule\n")[2].partition("\\bottomrule")[0].splitlines()
    return [line.removesuffix(r" \\").split(" & ") for line in lines if line != r"\midrule"]


def test_only_the_best_of_each_column_is_bold_and_never_the_joint_run(rivals):
    assert body(latex(rivals, columns=["seconds", "task 3", "BWT", "macro F1"])) == [
        ["Method", "Seconds", "Task 3", "BWT", "Macro F1"],
        ["sharpseq", "90.0", r"\textbf{50.00}", "$-$9.00", "50.00"],
        ["kt", r"\textbf{10.0}", "45.00", r"\textbf{$-$2.00}", "50.00"],
        ["joint", "1.0", "71.00", "--", "50.00"],
    ]
    assert "| kt | 45.00 | **-2.00** |" in ced.report(rivals, format="markdown", columns="task3,bwt")


def test_a_caption_explains_the_shown_columns_and_gives_no_advice(rivals):
    text = latex(rivals, columns="task3,bwt")
    (caption,) = re.findall(r"\\caption\{(.*)\}\n\\label\{tab:scores\}", text)
    assert "BWT (backward transfer)" in caption
    assert not re.search("Macro|Seconds|forward|=", caption)
    assert "scores.forward_transfer=true" in ced.report(rivals)


def test_a_narrow_table_takes_one_column_and_the_usual_one_takes_two(add, runs):
    add("kt", 50, [40, 42])
    assert r"\begin{table}" in latex(runs, columns="task3")
    assert r"\begin{table*}" in latex(runs)
    headings = re.findall(r"\{c\}\{(.*?)\}", latex(runs))
    assert headings == ["Task 1", "Task 2", "Task 3", "Macro F1", "Rare F1", "BWT"]


def test_rows_whose_settings_have_no_column_are_named_by_them(add, runs):
    add({"sam.rho": 0.1}, 51, [40])
    add({"sam.rho": 0.2}, 50, [40])
    assert [row[0] for row in body(latex(runs, columns="task3"))[1:]] == [
        "sharpseq sam.rho=0.1",
        "sharpseq sam.rho=0.2",
    ]


def test_each_table_has_its_own_label(add, runs):
    add("kt", 50, [40])
    add("kt", 50, [40], data_hash="d2")
    assert re.findall(r"\\label\{(.*)\}", latex(runs)) == ["tab:scores", "tab:scores-2"]
    with pytest.raises(ced.UserError, match="this report has 2"):
        latex(runs, label="tab:main")


def test_rows_of_one_name_that_differ_in_many_values_keep_their_columns(add, runs):
    add({"sam.rho": 0.1, "loss.nu": 0.9, "generator.components": 2}, 51, [40])
    add({"sam.rho": 0.2, "loss.nu": 0.8, "generator.components": 8}, 50, [40])
    rows = body(latex(runs, names=["Ours: sharpseq"]))[1:]
    assert [row[:4] for row in rows] == [["Ours", "0.9", "2", "0.1"], ["Ours", "0.8", "8", "0.2"]]
