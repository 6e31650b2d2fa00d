import pytest
from typer.testing import CliRunner

import ced
from ced.cli import app
from ced.sweeps.analysis import summarize
from tests.sweeps.harness import plan_trials


def cells(file, *overrides):
    return [
        trial["values"]
        for trial in ced.sweep(file, overrides, out=file.parent / "out", dry_run=True)["trials"]
    ]


def test_a_grid_is_the_product_of_its_axes(sweep_file):
    file = sweep_file("grid:", "  loss: {nu: [4/5, 0.9]}", "  encoder.layers: [1, [0, 2]]")
    assert cells(file) == [
        {"loss.nu": nu, "encoder.layers": layers} for nu in (0.8, 0.9) for layers in ([1], [0, 2])
    ]
    assert not (file.parent / "out").exists()


def test_cells_that_come_to_the_same_run_are_run_once(sweep_file):
    file = sweep_file("grid:", "  method: [kt, sharpseq]", "  loss.nu: [4/5, 0.8, 0.9]")
    assert cells(file) == [{"method": "kt"}, *({"method": "sharpseq", "loss.nu": nu} for nu in (0.8, 0.9))]


def test_one_at_a_time_runs_the_first_values_and_each_change_in_every_seed(sweep_file):
    file = sweep_file("one_at_a_time: true", "grid: {sam.rho: [1, 2, 3], memory.size: [4, 5], seed: [0, 1]}")
    assert [tuple(cell.values()) for cell in cells(file)] == [
        (*setting, seed) for setting in [(1, 4), (2, 4), (3, 4), (1, 5)] for seed in (0, 1)
    ]


def test_an_override_fixes_an_axis(sweep_file):
    file = sweep_file("grid:", "  sam.rho: [0.1, 0.2]", "  seed: [1, 2]")
    assert cells(file, "sam.rho=0.3") == [{"seed": 1}, {"seed": 2}]


def test_a_sample_keeps_every_seed_and_grows_by_adding(sweep_file):
    axes = [f"  {key}: {list(range(1, 41))}" for key in ("sam.rho", "generator.ratio", "separation.weight")]
    file = sweep_file("samples: 3", "grid:", *axes, "  seed: [1, 2]")
    small = cells(file)
    assert [cell["seed"] for cell in small] == [1, 2] * 3
    assert cells(file, "samples=5")[:6] == small
    with pytest.raises(ced.UserError, match="128,000 cells"):
        cells(file, "samples=null")


@pytest.mark.parametrize(
    ("method", "line", "message"),
    [
        ("sharpseq", "  separation.margin: [0, 0.1]", "separation.margin is ignored by sharpseq"),
        ("kt", "  sam.rho: [0.1, 0.2]", "sam.rho is ignored by kt, as sam.mode is none"),
        ("kt", "  loss.nu: [0.8, 0.9]", "ignored by kt"),
        ("finetune", "  generator.ratio: [1, 2]", "ignored by finetune"),
        ("joint", "  tasks.order: [0, 1]", "ignored by joint"),
        ("kt", "  wandb.project: [a, b]", "cannot change a result"),
        ("kt", "  memory.sise: [1, 2]", "Did you mean 'memory.size'"),
        ("kt", "  memory.size: [1, 2, 3, 4, -5]", "memory.size cannot be '-5'"),
        ("kt", "  memory.size: 5", "an axis is a list"),
        ("kt", "  memory.size: []", "an axis is a list"),
        ("kt", "  encoder.layers: [1, 9]", "has no layer 9"),
        ("kt", "  data.path: [nowhere]", "no corpus at"),
        ("kt", "sample: 3", "Did you mean 'samples'"),
        ("kt", "resources: {cpu: 0}", "resources.cpu cannot be '0'"),
    ],
)
def test_a_mistake_is_named_with_its_line(sweep_file, method, line, message):
    with pytest.raises(ced.UserError, match=f"sweep.yaml:4: .*{message}"):
        cells(sweep_file("grid:", "  seed: [1]", line, method=method), "samples=1")


@pytest.mark.parametrize(
    ("typed", "meant"), [("resources.gpus", "resources.gpu"), ("schedular", "scheduler")]
)
def test_a_mistyped_override_of_the_schedule_is_named(sweep_file, typed, meant):
    with pytest.raises(ced.UserError, match=f"Did you mean '{meant}'"):
        cells(sweep_file("grid: {seed: [1]}"), f"{typed}=1")


def test_a_dry_run_warns_of_what_would_do_nothing_here(sweep_file, caplog):
    cells(
        sweep_file("grid: {seed: [1]}", "scheduler: asha", "asha: {first_task: 3}", "resources: {cpu: 1e4}")
    )
    assert "will drop nothing" in caplog.text
    assert "cannot run a trial of 10000 CPU" in caplog.text


def test_what_acts_between_tasks_is_not_swept_over_one_task(sweep_file):
    with pytest.raises(ced.UserError, match="as there is one task"):
        cells(sweep_file("grid: {separation.margin: [0, 0.1]}"), "tasks.groups=1")


def test_an_errors_escape_codes_do_not_reach_the_terminal(monkeypatch):
    failed = {"name": "a", "values": {}, "status": "failed", "error": "Bad\x1b[2J\x1b]0;title\x07"}
    summary = {"folder": "out", "trials": [failed], **summarize([failed])}
    monkeypatch.setattr(ced, "sweep", lambda *_, **__: summary)
    assert r"a: Bad\x1b[2J\x1b]0;title\x07" in CliRunner().invoke(app, ["sweep", "any.yaml"]).stderr


def test_each_method_of_a_sweep_gets_its_own_options_and_no_others(sweep_file, method_file):
    method_file("options = {'a': 1}", name="first.py"), method_file("options = {'b': 1}", name="second.py")
    file = sweep_file("grid: {method: [first.py, second.py, kt], options.a: [2, 3]}")
    trials = plan_trials(file, ["options.b=4"])
    assert [trial.plan.manifest()["config"]["options"] for trial in trials] == [
        {"a": 2},
        {"a": 3},
        {"b": 4},
        {},
    ]
    with pytest.raises(ced.UserError, match="has no option 'c'"):
        cells(file, "options.c=1")
