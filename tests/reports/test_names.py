"""Users' names for rows, and values shown as they were typed."""

import pytest

import ced
from benchmarks.synthetic_runs import manifest, write_listing, write_run
from ced.console import show_value
from tests.reports.reader import columns, parts, prose, table


def names_in(*folders, names=()):
    return [record["name"] for record in ced.results(folders, names=names)]


def write_sweep(folder, settings, names):
    trials = {}
    for number, values in enumerate(settings):
        run = manifest(values)
        write_run(folder / "trials" / run["identity"], run, 60 - number, 40)
        trials[run["identity"]] = values
    write_listing(folder, trials, names=names)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (20 / 21, "20/21"),
        (-1 / 3, "-1/3"),
        (0.8, "0.8"),
        (2.0, "2"),
        (1e-8, "1e-08"),
        (0.9523809, "0.952381"),
        (float("nan"), "nan"),
    ],
)
def test_a_value_is_a_fraction_only_if_it_is_exactly_one_with_no_short_decimal(value, text):
    assert show_value(value) == text


def test_a_fraction_is_shown_in_tables_and_figures_and_stays_a_number_in_csv(add, runs):
    add({"loss.nu": 20 / 21}, 50, [40])
    add({"loss.nu": 0.8}, 49, [40])
    for format in ("terminal", "markdown", "latex", "html"):
        text = ced.report(runs, format=format, only="scores")
        assert ("20/21" in text, "0.952" in text) == (True, False)
    assert [text.get_text() for text in parts(runs, "axes")[0].canvas.axes[0].get_xticklabels()] == [
        "0.8",
        "20/21",
    ]
    assert columns(table(runs), "loss.nu") == [("0.952381",), ("0.8",)]


@pytest.mark.parametrize(
    "selector",
    [
        {"method": "elsewhere/mine.py"},
        {"options.weight": "2.0"},
        {"options": {"weight": 2}},
        {"loss.nu": "20/21"},
        {"loss.nu": 20 / 21},
        {"encoder.layers": ["0", "8"]},
        {"head.standardise": "True", "tasks.shots": None, "tasks.negatives": "oracle"},
        "mine.py loss.nu=0.952381 encoder.layers=[0, 8]",
    ],
)
def test_a_selector_compares_values_and_not_spellings(add, runs, selector):
    values = {"method": "/m/mine.py", "options.weight": 2, "loss.nu": 20 / 21, "loss.reweight": True}
    values |= {"encoder.layers": [0, 8], "head.standardise": True}
    write_run(runs / "mine", manifest(values) | {"method_hash": "m"}, 50, 40)
    add("kt", 60, [40])
    assert names_in(runs, names={"Ours": selector}) == ["Ours", "kt"]


def test_a_sweeps_names_order_its_rows_and_legends_but_do_not_choose_the_best(runs):
    names = {"Fine-tuning": {"method": "finetune"}, "Ours": {"method": "sharpseq"}}
    write_sweep(runs, [{"method": "kt"}, {"method": "sharpseq"}, {"method": "finetune"}], names)
    assert columns(table(runs), "row", "method", "name") == [
        ("1", "finetune", "Fine-tuning"),
        ("2", "sharpseq", "Ours"),
        ("3", "kt", "kt"),
    ]
    legend = parts(runs, "f1-by-task")[0].canvas.legends[0]
    assert [text.get_text() for text in legend.texts] == ["Fine-tuning", "Ours", "kt"]
    assert "Best on dev of 3 settings: kt," in prose(runs)
    assert names_in(runs, names=["KT: kt", "Ours: v2: sharpseq"]) == ["KT", "Ours: v2", "Fine-tuning"]


def test_rows_of_one_name_are_told_apart_and_the_most_specific_name_wins(runs):
    names = {"Ours": {"method": "sharpseq"}, "No SAM": {"method": "sharpseq", "sam.mode": "none"}}
    write_sweep(runs, [{"sam.mode": "none"}, {"sam.rho": 0.1}, {"sam.rho": 0.05}], names)
    assert names_in(runs) == ["Ours (sam.rho=0.1)", "Ours (sam.rho=0.05)", "No SAM"]


def test_a_sweeps_name_reaches_only_its_own_rows(add, runs):
    write_sweep(runs / "sweep", [{"sam.rho": 0.1}], {"Ours": {"method": "sharpseq"}})
    add({}, 70, [40])
    assert names_in(runs, runs / "sweep") == ["Ours", "sharpseq"]


def test_a_name_without_a_row_warns_from_a_sweep_and_is_refused_from_the_caller(runs, caplog):
    write_sweep(runs, [{"method": "kt"}], {"Ours": {"method": "bic"}})
    assert names_in(runs) == ["kt"]
    assert "the name 'Ours' fits no row, as none has method=bic" in caplog.text
    with pytest.raises(ced.UserError, match="'KT' fits no row"):
        ced.report(runs, names=["KT: kt sam.rho=0.05"])  # It has no SAM.


@pytest.mark.parametrize("names", [3, {"Ours": {}}, {"Ours": 3}, {"": "kt"}, {1: "kt"}, ["Ours: "]])
def test_malformed_names_are_refused(add, runs, names):
    add("kt", 50, [40])
    with pytest.raises(ced.UserError, match="Ours: method="):
        ced.report(runs, names=names)
