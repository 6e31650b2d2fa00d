"""The figures of a search: its curve, its ranges, and which axes mattered."""

import math
import random

import numpy as np
import pytest

import ced
from benchmarks.synthetic_runs import manifest, write_begun, write_listing, write_run
from ced.sweeps.storage.sweep_folder import SweepFolder
from tests.reports.reader import columns, parts, prose, table

RANGES = {
    "sam.rho": {"kind": "loguniform", "low": 0.001, "high": 1},
    "loss.nu": {"kind": "uniform", "low": 0.5, "high": 0.9},
}


def write_search(folder, trials):
    """Each trial has its values, and its dev F1 or "stopped" or None. The first is a fixed baseline."""
    listed, stopped = {}, []
    for values, dev in trials:
        run = manifest(values)
        listed[identity := run["identity"]] = values
        if dev == "stopped":
            write_begun(folder / "trials" / identity, run)
            stopped.append(identity)
        elif dev is not None:
            write_run(folder / "trials" / identity, run, dev, 100 - dev)
    write_listing(folder, listed, search="tpe", ranges=RANGES, included=list(listed)[:1])
    for identity in stopped:
        SweepFolder.at(folder).record_stop(identity, [99.0])


def write_draws(folder, count, score):
    rng = random.Random(0)
    draws = [
        {
            "sam.rho": 10 ** rng.uniform(-3, 0),
            "loss.nu": rng.uniform(0.5, 0.9),
            "memory.size": rng.choice([5, 9]),
        }
        for _ in range(count)
    ]
    write_search(folder, [({"combiner.kind": "fixed"}, 99), *((values, score(values)) for values in draws)])
    return draws


def by_rho(values):
    return 60 + 5 * math.log10(values["sam.rho"])


def test_the_curve_is_the_best_complete_settings_mean_dev_f1_by_trials_run(runs):
    scores = {0.3: (40, 42), 0.2: (90, "stopped"), 0.1: (30, 32), 0.4: (50, 54), 0.5: (95, None)}
    trials = [
        ({"sam.rho": rho, "tasks.order": n}, dev) for rho in scores for n, dev in enumerate(scores[rho])
    ]
    write_search(runs, [({"method": "kt"}, 99), *trials])
    (line,) = parts(runs, "search")[0].canvas.axes[0].lines
    assert line.get_xydata().tolist() == [[2, 41], [6, 41], [8, 52], [9, 52]]
    (stop,) = runs.glob("stopped/*")
    SweepFolder.at(runs).record_stop(stop.stem, [])
    assert parts(runs, "search")[0].canvas.axes[0].lines[0].get_xdata().tolist() == [2, 5, 7, 8]


def test_ranges_are_scattered_at_their_values_and_scale_without_the_baseline(runs):
    draws = write_draws(runs, 5, by_rho)
    panels = {panel.get_xlabel(): panel for panel in parts(runs, "axes")[0].canvas.axes}
    scales = {key: (panel.get_xscale(), len(panel.lines)) for key, panel in panels.items()}
    assert scales == {"sam.rho": ("log", 0), "loss.nu": ("linear", 0), "memory.size": ("linear", 2)}
    points = sorted([values["sam.rho"], by_rho(values)] for values in draws)
    drawn = sorted(panels["sam.rho"].collections[0].get_offsets().tolist())
    assert drawn == [pytest.approx(point) for point in points]

    pairs = {(p.get_ylabel(), p.get_xlabel()): p for p in parts(runs, "pairs")[0].canvas.axes}
    dots = pairs["loss.nu", "sam.rho"].collections[0]
    assert dots.get_offsets()[:, 0].tolist() == [rho for rho, _ in points]
    assert dots.get_array().tolist() == pytest.approx([dev for _, dev in points])


def test_the_table_the_bars_and_the_status_give_the_same_effects_without_the_baseline(runs):
    draws = write_draws(
        runs, 24, lambda values: by_rho(values) + random.Random(values["sam.rho"]).gauss(0, 0.2)
    )
    rows, status = table(runs, name="effects"), ced.status(runs)["effects"]
    assert columns(rows, "axis", "settings")[0] == ("sam.rho", "24")
    assert float(rows[0]["change"]) == pytest.approx(np.ptp([*map(by_rho, draws)]), abs=0.5)
    assert [row["finding"] for row in rows] == ["best at the high edge", *["no visible effect"] * 2]
    changes = pytest.approx([float(row["change"]) for row in rows], abs=0.006)
    assert [own["change"] for own in status] == changes
    assert [bar.get_width() for bar in parts(runs, "importance")[0].canvas.axes[0].patches] == changes


def test_the_scores_of_dropped_settings_count_in_the_effects_and_the_cost(runs):
    trials = [
        ({"sam.rho": n / 20, "loss.nu": 0.5 + n * 7 % 12 / 40}, 60 + n if n > 7 else "stopped")
        for n in range(1, 13)
    ]
    write_search(runs, [({"method": "kt"}, 99), *trials])
    assert {row["settings"] for row in table(runs, name="effects")} == {"12"}
    assert {own["settings"] for own in ced.status(runs)["effects"]} == {12}
    totals = columns(table(runs, name="hyperparameters"), "settings", "trials", "finished trials", "hours")
    assert set(totals) == {("12", "12", "5", "0.017")}
    assert "7 unfinished settings" in parts(runs, "axes")[0].caption
    lines = parts(runs, "parallel")[0].canvas.axes[0].lines
    assert sorted(math.isnan(line.get_ydata()[-1]) for line in lines) == [False] * 5 + [True] * 7


def test_the_appendix_has_each_range_how_it_was_drawn_and_the_choice_in_every_format(runs):
    best = max(write_draws(runs, 5, by_rho), key=by_rho)
    rows = {row["hyperparameter"]: row for row in table(runs, name="hyperparameters")}
    assert columns(
        [rows["sam.rho"], rows["memory.size"], rows["train.epochs"]], "searched", "drawn", "chosen"
    ) == [
        ("0.001 to 1", "log-uniform, TPE", f"{best['sam.rho']:g}"),
        ("5, 9", "TPE", str(best["memory.size"])),
        ("", "fixed", "15"),
    ]
    for format in ("terminal", "markdown", "latex", "html"):
        text = prose(runs, format=format, only="hyperparameters")
        assert all(fact in text for fact in ("0.001 to 1", "5 trials", "0.017 hours"))


def test_a_damaged_range_names_the_file(runs):
    write_listing(runs, {"a": {}}, ranges={"sam.rho": 3})
    with pytest.raises(ced.UserError, match=r"sweep\.json: .*ranges"):
        ced.report(runs)
