"""The figures of a search: its curve, its ranges, and which axes mattered."""

import math
import random

import pytest

import ced
from benchmarks.synthetic_runs import manifest, write_begun, write_listing, write_run
from ced.sweeps.storage.sweep_folder import SweepFolder
from tests.reports.reader import parts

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


def test_the_axis_that_decides_the_score_gets_the_importance(runs):
    write_draws(runs, 24, by_rho)
    (figure,) = parts(runs, "importance")
    (panel,) = figure.canvas.axes
    shares = {
        text.get_text(): bar.get_width()
        for text, bar in zip(panel.get_yticklabels(), panel.patches, strict=True)
    }
    assert shares == pytest.approx({"sam.rho": 100, "loss.nu": 0, "memory.size": 0}, abs=5)
    assert "over the 24 settings of sharpseq" in figure.caption


@pytest.mark.parametrize(
    ("count", "score", "reason"),
    [
        (11, by_rho, "has 11 finished settings, and an estimate needs 12"),
        (24, lambda values: random.Random(values["sam.rho"]).gauss(60, 1), "predict under 20%"),
        (12, lambda values: 60, "predict under 20%"),
    ],
)
def test_too_few_settings_or_mere_noise_give_no_importance(runs, count, score, reason):
    write_draws(runs, count, score)
    page = ced.report(runs, format="html", only="importance")
    assert reason in page
    assert "<img" not in page


def test_a_damaged_range_names_the_file(runs):
    write_listing(runs, {"a": {}}, ranges={"sam.rho": 3})
    with pytest.raises(ced.UserError, match=r"sweep\.json: .*ranges"):
        ced.report(runs)
