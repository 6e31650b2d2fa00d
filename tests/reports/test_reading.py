"""Sweeps in every state, damaged files, and the folders that real runs leave."""

import json
import shutil

import pytest

import ced
from benchmarks.synthetic_runs import manifest, write_begun, write_listing, write_run
from ced.sweeps.analysis import summarize
from ced.sweeps.storage.sweep_folder import SweepFolder
from tests.reports.reader import columns, prose, table
from tests.support import ROOT, read_json, snapshot
from tests.sweeps.harness import eventually


@pytest.fixture
def sweep(tmp_path):
    """Two orders of each ρ. The higher ρ, the better its first order, but only 0.1 and 0.2 have a second."""
    folder, trials = tmp_path / "sweep", {}
    states = {0.1: "finished", 0.2: "uploaded", 0.3: "running", 0.4: "stopped", 0.5: "failed", 0.6: "pending"}
    for rho, second in (states | {0.7: "pending"}).items():
        for order, state in enumerate(["finished" if rho in states else "pending", second]):
            run = manifest(values := {"sam.rho": rho, "tasks.order": order})
            trials[identity := run["identity"]] = values
            write_listing(folder, trials)
            place = folder / "trials" / identity
            if state in ("finished", "uploaded"):
                write_run(place / "upload" if state == "uploaded" else place, run, 100 * rho, 50 + order)
            elif state != "pending":
                write_begun(place, run)
            if state == "stopped":
                SweepFolder.at(folder).record_stop(identity, [12.5])
            elif state == "failed":
                SweepFolder.at(folder).record_error(identity, "loss/ed is nan\n\nTraceback")
    return folder


def test_each_run_without_a_result_is_shown_as_what_it_is(sweep):
    assert columns(table(sweep), "sam.rho", "runs", "lacks") == [
        ("0.2", "2", ""),
        ("0.1", "2", ""),
        ("0.6", "1", "1 queued"),
        ("0.5", "1", "1 failed"),
        ("0.4", "1", "1 stopped"),
        ("0.3", "1", "1 unfinished"),
    ]
    lacking = {row["trial"]: row["detail"] for row in table(sweep, name="unfinished")}
    assert len(lacking) == 6
    assert lacking["sam.rho=0.5 tasks.order=1"] == "loss/ed is nan"
    assert lacking["sam.rho=0.4 tasks.order=1"] == "by the race after task 1, at dev F1 12.50"
    assert "14 runs: 8 finished, 1 unfinished, 1 stopped, 1 failed, 3 queued." in prose(sweep)


def test_a_live_sweeps_trials_are_running_or_queued(sweep):
    folder = SweepFolder.at(sweep)
    begun = next(key for key in folder.stored_values() if folder.outcome(key)["status"] == "pending")
    with folder.storage.leased() as lease:
        lease.tell({"running": {begun: {"node": "gpu7", "task": 2}}})
        eventually(lambda: "running" in folder.storage.last_driver()[0], "the note")
        page = ced.report(sweep, only="unfinished")
    assert "it is learning task 2 on gpu7" in page
    assert "it waits for a free worker" in page


def test_the_choice_is_that_of_the_sweeps_own_ranking(sweep):
    folder = SweepFolder.at(sweep)
    trials = [folder.outcome(key) | {"values": values} for key, values in folder.manifest()["trials"].items()]
    best = summarize(trials)["ranking"][0]
    assert f"sam.rho={best['values']['sam.rho']}, with test F1 {best['test_f1']:.2f}" in prose(sweep)


def test_a_running_sweep_is_read_without_its_lease_and_left_as_it_is(sweep, monkeypatch):
    monkeypatch.setattr("ced.lease._BEAT_SECONDS", 3600)
    with SweepFolder.at(sweep).storage.leased():
        before = snapshot(sweep)
        assert len(table(sweep)) == 6
        assert snapshot(sweep) == before


def test_a_trial_that_finished_in_another_folder_is_not_missing(sweep, runs):
    write_run(runs / "elsewhere", manifest({"sam.rho": 0.6, "tasks.order": 1}), 60, 51)
    assert columns(table(sweep, runs), "sam.rho", "runs", "lacks")[0] == ("0.6", "2", "")


def test_a_sweep_with_no_result_yet_gets_a_page(tmp_path):
    run = manifest({})
    write_listing(tmp_path, {run["identity"]: {"sam.rho": 0.05}, "other": {"sam.rho": 0.1}})
    write_begun(tmp_path / "trials" / run["identity"], run)
    page = ced.report(tmp_path, format="html")
    assert "none is chosen" in page
    assert "2 runs: 1 unfinished, 1 queued." in page


@pytest.mark.parametrize(
    "damage",
    [{"format": 2}, {"test_f1": [1]}, {"dev_f1": [1, 2, float("nan")]}, {"config": {"new": 1}}, None],
)
def test_a_damaged_result_is_listed_and_alone_is_an_error(add, runs, damage):
    broken, _ = add("kt", 50, [40, 42])
    file = broken / "result.json"
    file.write_text(json.dumps(read_json(file) | damage) if damage else file.read_text()[:99])
    assert columns(table(runs), "task 3", "lacks") == [("42.00", "1 unreadable")]
    with pytest.raises(ced.UserError, match=str(broken)):
        ced.report(broken)


@pytest.mark.parametrize("content", [None, b"{oops"])
def test_a_lost_file_costs_only_its_part(add, runs, content):
    (run,) = add("kt", 50, [40])
    for name in ("predictions.jsonl", "history.jsonl", "representations.safetensors"):
        (run / name).write_bytes(content) if content else (run / name).unlink()
    page = ced.report(runs, format="html", only=["scores", "losses", "features", "confusions"])
    assert page.count("is damaged." if content else "is missing.") == 3
    assert "40.00" in page


def test_a_link_back_up_is_followed_once(add, runs):
    add("kt", 50, [40])
    (runs / "loop").symlink_to(runs)
    assert columns(table(runs), "runs") == [("1",)]


def test_folders_of_the_first_format_are_read():
    stored = ROOT / "tests" / "fixtures" / "format-1"
    assert ("retain", "98.41") in columns(table(stored), "method", "task 2")
    assert ("98.33", "") in columns(table(stored), "macro F1", "rare F1")  # Its types are equally frequent.
    assert [r["rare_f1"] for r in ced.results(stored, rare_below=25)] == [pytest.approx(6200 / 63)]
    assert "with 1 of 3 task(s) done" in prose(stored)


def test_real_runs_give_every_part_that_two_runs_can(train, tmp_path, caplog):
    for method in ("sharpseq", "finetune"):
        shutil.move(train(method, {"train.epochs": 3}), tmp_path / method)
    page = ced.report(tmp_path, format="html")
    assert not [record for record in caplog.records if "left out" in record.message]
    assert page.count("<img") == 4  # The test split is too small for the feature picture.

    rows = {row["method"]: row for row in table(tmp_path)}
    for method, row in rows.items():
        result = read_json(tmp_path / method / "result.json")
        assert [row[f"task {n}"] for n in (1, 2, 3)] == [f"{f1:.2f}" for f1 in result["test_f1"]]
    best = read_json(tmp_path / next(iter(rows)) / "result.json")["tasks"][-1]["test"]
    words = prose(tmp_path, only=["confusions"]).partition("A gives ")[2].replace(",", "").split()
    wrong, missed, invented = [int(word) for word in words if word.isdigit()][:3]
    assert (wrong + missed, wrong + invented) == (
        best["gold"] - best["correct"],
        best["predicted"] - best["correct"],
    )
