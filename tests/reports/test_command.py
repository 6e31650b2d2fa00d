import pytest
from typer.testing import CliRunner

from ced.cli import app
from tests.support import python, snapshot

LOADED = """
import sys, ced
ced.report(sys.argv[1], format="html")
print(sorted({"torch", "ray", "wandb", "transformers"}.intersection(sys.modules)))
"""


def report(*arguments):
    return CliRunner().invoke(app, ["report", *map(str, arguments)])


def test_it_prints_unless_given_a_file_whose_suffix_names_the_format(add, runs, tmp_path):
    add("kt", 50, [40.126])
    printed = report(runs, "--format", "markdown")
    assert "| 40.13 |" in printed.stdout
    written = report(runs, "--out", tmp_path / "new" / "report.md")
    assert (written.exit_code, written.stdout) == (0, "")
    assert (tmp_path / "new" / "report.md").read_text("utf-8") == printed.stdout


def test_a_papers_table_is_made_in_one_command(add, runs):
    add("kt", 50, [40])
    add("bic", 60, [41])
    options = [
        "--name",
        "KT: kt",
        "--name",
        "BiC: method=bic",
        "--columns",
        "task3,rare-f1",
        "--label",
        "t:1",
    ]
    text = report(runs, "--only", "scores", "--format", "latex", "--rare-below", 4, *options).stdout
    assert (
        "Method & Task 3 & Rare F1 \\\\\n\\midrule\nKT & 40.00 & 50.00 \\\\\nBiC & \\textbf{41.00} & 50.00"
        in text
    )
    assert "the 1 type with at most 3 training mentions" in text
    assert r"\label{t:1}" in text


def test_each_comparison_gets_its_own_figure(add, runs, tmp_path):
    add("kt", 50, [40])
    add("kt", 50, [40], data_hash="d2")
    assert report(runs, "--only", "forgetting", "--figures", tmp_path / "figures").exit_code == 0
    assert {file.name for file in (tmp_path / "figures").iterdir()} == {
        "1-forgetting.svg",
        "2-forgetting.svg",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent", "absent does not exist"),
        ("runs empty", "empty holds no run"),
        ("runs/0/result.json", "is a file"),
        ("s3://bucket/sweep", "aws s3 sync"),
        ("runs --format latx", "Did you mean 'latex'?"),
        ("runs --only score", "Did you mean 'scores'?"),
        ("runs --only losses", "losses is a figure"),
        ("runs --figures f --figure-format gif", "svg, pdf, png"),
        ("runs --figures runs/0/run.json", "Give --figures a folder"),
        ("runs --format csv --only scores --only tests", "one kind of table"),
        ("runs --name Ours", "does not name a row"),
        ("runs --columns bwd", "no column 'bwd'"),
        ("runs --only orders --only tests --columns mean", "Name that table with --only"),
        ("runs --caption Scores", "are for LaTeX"),
        ("runs --out t.tex --only scores --label a}b", "cannot be a label"),
        ("runs --rare-below 0", "1 or more"),
        ("runs --out plot.svg", "names no format"),
        ("runs --format csv --out empty", "cannot take a report"),
        ("runs --format csv --out runs/0/result.json", "cannot take a report"),
        ("runs --out runs/0/run.json/report.md", "cannot be written"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(add, tmp_path, monkeypatch, arguments, message):
    add("kt", 50, [40])
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    before = snapshot(tmp_path)
    refused = report(*arguments.split())
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert message in refused.stderr
    assert snapshot(tmp_path) == before


def test_a_whole_page_loads_no_torch_ray_or_wandb(add, runs):
    add("kt", 50, [40, 41, 43])
    assert python("-c", LOADED, runs, check=True).stdout == "[]\n"
