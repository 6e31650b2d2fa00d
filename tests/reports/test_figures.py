"""The numbers behind the figures, and their files."""

import json
from itertools import product

import numpy as np
import pytest
from matplotlib.text import Text

import ced
from ced.reports.contents import FIGURES
from ced.reports.figures.canvas import image
from tests.reports.reader import parts
from tests.support import read_json


def canvas(folder, name):
    (figure,) = parts(folder, name)
    return figure.canvas


def heights(panel):
    return [np.asarray(line.get_ydata()).tolist() for line in panel.lines]


def test_f1_by_task_has_means_bars_and_the_bound(add, runs):
    add("kt", 50, [40, 44])
    add("joint", 70, [71])
    figure = canvas(runs, "f1-by-task")
    (panel,) = figure.axes
    assert heights(panel) == [[44, 43, 42], [71, 71]]
    assert panel.collections[0].get_segments()[-1][:, 1] == pytest.approx([42 - 8**0.5, 42 + 8**0.5])
    assert [text.get_text() for text in figure.legends[0].texts] == ["kt", "joint"]


def test_of_many_settings_the_best_on_dev_is_named(add, runs):
    for size in range(1, 10):
        add({"memory.size": size}, 50 + size, [50 - size])
    labels = [text.get_text() for text in canvas(runs, "f1-by-task").legends[0].texts]
    assert labels == ["sharpseq memory.size=9", "8 other settings"]


def test_the_forgetting_matrix_is_the_mean_triangle(add, runs):
    add("kt", 50, [40, 44])
    (panel,) = canvas(runs, "forgetting").axes
    assert panel.collections[0].get_array().tolist() == [[42, None, None], [41, 42, None], [40, 41, 42]]


def test_a_grid_gives_its_marginal_means_and_a_heat_map(add, runs):
    for rho, nu, dev in [(0.1, 0.5, 10), (0.1, 0.9, 20), (0.02, 0.5, 30), (0.02, 0.9, 60)]:
        add({"sam.rho": rho, "loss.nu": nu}, dev, [dev + 1])
    drawn = {panel.get_xlabel(): heights(panel) for panel in canvas(runs, "axes").axes}
    assert drawn == {"sam.rho": [[45, 15], [46, 16]], "loss.nu": [[20, 40], [21, 41]]}
    (panel,) = canvas(runs, "pairs").axes
    assert (panel.get_ylabel(), panel.collections[0].get_array().tolist()) == (
        "loss.nu",
        [[30, 10], [60, 20]],
    )


def test_an_ablation_sets_each_change_against_the_base_alone(add, runs):
    add({}, 60, [60])
    add({"generator.kind": "none"}, 10, [10])
    add({"generator.components": 8}, 61, [61])
    drawn = {panel.get_xlabel(): heights(panel)[0] for panel in canvas(runs, "axes").axes}
    assert drawn == {"generator.kind": [60, 10], "generator.components": [60, 61]}
    assert parts(runs, "pairs") == []


def test_losses_break_between_tasks_and_nash_weights_are_named(add, runs):
    add("sharpseq", 50, [40])
    losses, weights = canvas(runs, "losses").axes
    assert heights(losses)[-1][:5] == pytest.approx([1, 1 / 2, 1 / 3, np.nan, 1 / 4], nan_ok=True)
    assert (weights.get_title(), weights.get_ylabel()) == ("sharpseq", "Nash weight")


def test_constant_weights_get_no_panel(add, runs):
    add("kt", 50, [40])
    assert [panel.get_ylabel() for panel in canvas(runs, "losses").axes] == ["Loss"]


def test_types_are_drawn_at_their_training_mentions_and_mean_f1(add, runs):
    add("kt", 50, [40, 44])
    points = canvas(runs, "types").axes[0].collections[0].get_offsets().tolist()
    assert sorted(points) == [[3 + 7 * number, 42] for number in range(6)]


def test_the_new_types_in_feature_space_are_the_last_tasks(add, runs):
    add({"tasks.order": 1}, 50, [40])
    labels = [text.get_text() for text in canvas(runs, "features").legends[0].texts]
    assert [label for label in labels if "new" in label] == ["Attack (new)", "Injure (new)"]
    assert labels[-2:] == ["No event", "Other types"]


def test_too_few_points_give_no_feature_picture(add, runs):
    add("kt", 50, [40], groups=(("Attack",), ("Meet",)))
    assert parts(runs, "features") == []


def test_a_marker_is_the_same_type_in_every_panel(add, runs):
    for method, worst in (("kt", "Attack"), ("bic", "Pay")):
        (folder,) = add(method, 50, [100])
        result = read_json(folder / "result.json")
        result["tasks"][-1]["test_by_type"][worst]["f1"] = 10 if method == "kt" else 20
        (folder / "result.json").write_text(json.dumps(result))
    figure = canvas(runs, "types")
    assert [text.get_text() for text in figure.legends[0].texts] == ["Attack", "Pay"]
    marks = {p.get_title(): [c.get_offsets().tolist() for c in p.collections[1:]] for p in figure.axes}
    assert marks == {"kt": [[[3, 10]], [[31, 100]]], "bic": [[[3, 100]], [[31, 20]]]}


def test_every_figure_fits_its_columns_with_text_of_seven_points_or_more(add, runs):
    for number, (rho, nu) in enumerate(product([0.01, 0.02, 0.05, 0.1], [10 / 11, 20 / 21, 30 / 31])):
        add({"sam.rho": rho, "loss.nu": nu}, 50 + number, [40])
    figures = [part for name in FIGURES for part in parts(runs, name)]
    assert len(figures) == len(FIGURES) - 1  # It was no search.
    for figure in figures:
        image(figure, "pdf")
        width, height = figure.canvas.get_size_inches()
        box = figure.canvas.get_tightbbox()
        columns = 2 if figure.title == "From settings to dev F1" else 1
        assert (width * 2.54, height < 8) == (pytest.approx(7.7 * columns), True)
        assert -0.02 < box.x0 < box.x1 < width + 0.02, figure.title
        assert min(text.get_fontsize() for text in figure.canvas.findobj(Text) if text.get_text()) >= 7


@pytest.mark.parametrize(("format", "start"), [("svg", b"<?xml"), ("pdf", b"%PDF"), ("png", b"\x89PNG")])
def test_a_figure_is_written_in_each_format_and_alike_each_time(add, runs, tmp_path, format, start):
    add("kt", 50, [40])
    for folder in "ab":
        ced.report(runs, only=["f1-by-task"], figures=tmp_path / folder, figure_format=format)
    first, second = (file.read_bytes() for file in tmp_path.glob(f"[ab]/f1-by-task.{format}"))
    assert first.startswith(start)
    assert first == second
