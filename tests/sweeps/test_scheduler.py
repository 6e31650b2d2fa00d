import os
from types import SimpleNamespace

import pytest

import ced
from ced.config.schema import Settings
from ced.console import progress_bar
from ced.sweeps.cluster.tuner import Schedule, _Overseer
from ced.sweeps.eta import Eta
from ced.sweeps.scheduler import Halving
from ced.sweeps.spec import Asha
from tests.support import read_json, snapshot
from tests.sweeps.harness import assert_as_if_unbroken


def plan(identity, seed=0, tasks="ABCDE", data="hash", shots=None):
    settings = Settings().replace({"seed": seed, "tasks.shots": shots})
    return SimpleNamespace(identity=identity, task_types=tasks, data_hash=data, settings=settings)


def test_the_better_half_of_those_so_far_goes_on():
    halving = Halving(Asha())
    arrivals = [50, 40, 45, 44, 50, 60]
    stops = [halving.stops(plan(number), [score]) for number, score in enumerate(arrivals)]
    assert stops == [False, True, False, True, False, False]


@pytest.mark.parametrize(
    ("settings", "rungs"), [({}, [1, 2, 4]), ({"reduction": 3}, [1, 3]), ({"first_task": 2}, [2, 4])]
)
def test_trials_are_compared_at_the_rungs_and_never_after_the_last_task(settings, rungs):
    halving = Halving(Asha(**settings))
    halving.record(plan("best", tasks="ABCDEFGH"), [90] * 8)
    assert [n for n in range(1, 9) if halving.stops(plan("poor", tasks="ABCDEFGH"), [10] * n)] == rungs


@pytest.mark.parametrize("other", [{"seed": 1}, {"tasks": "EDCBA"}, {"data": "other"}, {"shots": 5}])
def test_only_trials_of_one_order_seed_and_corpus_compete(other):
    halving = Halving(Asha())
    halving.record(plan("easy", **other), [90])
    assert not halving.stops(plan("hard"), [10])


def test_a_trial_that_reports_again_counts_once():
    halving = Halving(Asha())
    halving.record(plan("best"), [90])
    assert all(halving.stops(plan("retried"), [10]) for _ in range(3))


def test_a_resumed_trial_is_a_rival_and_is_not_judged_again():
    resumed, late = (SimpleNamespace(plan=plan(name), is_included=False) for name in ("resumed", "late"))
    stopped, halving = [], Halving(Asha())
    folder = SimpleNamespace(record_stop=lambda identity, scores: stopped.append(identity))
    search, pace = SimpleNamespace(unproposed=0), Eta()
    pace.expect([resumed, late])
    schedule = Schedule([], search, list, halving, lambda: 2, None, SimpleNamespace(tell=lambda news: None))
    overseer = _Overseer(SimpleNamespace(folder=folder), schedule, pace, progress_bar())
    report = {"hostname": "node", "time_this_iter_s": 1}
    halving.record(plan("best"), [70])
    assert not overseer("", report | {"config": {"trial": resumed}, "resumed": [50]})
    assert overseer("", report | {"config": {"trial": late}, "dev_f1": [40]})
    assert stopped == ["late"]


def test_a_stopped_trial_is_marked_is_not_ranked_and_can_be_finished(sweep_file, sweeps, train, tmp_path):
    out, one_at_a_time = tmp_path / "out", f"resources.cpu={len(os.sched_getaffinity(0))}"

    def grid(rates):
        lines = ("scheduler: asha", f"grid: {{train.learning_rate: {rates}, seed: [1, 2]}}")
        return sweep_file(*lines, method="sharpseq", **{"wandb.mode": "offline"})

    # The first sweep's scores must count in the second, which has a driver of its own.
    for seed, trial in enumerate(ced.sweep(grid([0.01]), out=out, dry_run=True)["trials"], start=1):
        train("sharpseq", {"seed": seed}, out=trial["folder"])
    (out / "sweep.json").write_text('{"format": 1}')
    file = grid([0.01, 1e-7])
    sweeps.start(file, out, one_at_a_time)
    assert "ASHA stopped 2 trial(s)" in sweeps.end()
    assert_as_if_unbroken(out, train, [1, 2])
    assert [len(read_json(path)["tasks"]) for path in out.rglob("progress.json")] == [1, 1]

    before = snapshot(out)
    summary = ced.sweep(file, out=out)
    assert snapshot(out) == before
    assert [trial["status"] for trial in summary["trials"]] == ["finished"] * 2 + ["stopped"] * 2
    assert [setting["values"] for setting in summary["ranking"]] == [{"train.learning_rate": 0.01}]

    best = max(summary["trials"][:2], key=lambda trial: trial["dev_f1"][-1])
    assert summary["best_model"] == f"{best['folder']}/model"

    sweeps.start(file, out, one_at_a_time, "scheduler=none")
    sweeps.end()
    assert len(ced.sweep(file, out=out)["ranking"]) == 2
    assert not list(out.glob("stopped/*"))
