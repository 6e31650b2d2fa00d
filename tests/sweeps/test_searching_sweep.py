"""A real search through the command, watched with `ced status`, killed, and resumed."""

import os
import platform
import signal

from typer.testing import CliRunner

import ced
from ced.cli import app
from tests.support import read_json
from tests.sweeps.harness import eventually, search_of


def test_a_search_says_where_it_stands_and_resumes_as_if_unbroken(sweep_file, sweeps, tmp_path):
    out = tmp_path / "out"
    file = sweep_file(
        *("search: tpe", "samples: 6", "max_concurrent: 1", "include: [{method: joint}]"),
        "grid: {sam.rho: {loguniform: [0.01, 3]}}",
        "names: {Ours v1.2: {method: pausing.py}}",
        **sweeps.settings,
    )
    sweeps.arm("task 2")
    sweeps.start(file, out)
    sweeps.paused()

    def running():
        return [(own["node"], own["task"]) for own in ced.status(out)["trials"] if own["status"] == "running"]

    eventually(lambda: running() == [(platform.node(), 2)], "the driver's note")
    live = ced.status(out)
    assert [trial["status"] for trial in live["trials"]] == ["finished", "running", *["queued"] * 4]
    assert (live["state"], live["unproposed"], live["ranking"]) == ("running", 1, [])
    assert live["seconds_left"] is not None
    shown = CliRunner().invoke(app, ["status", str(out)]).stdout
    assert f"task 2 of 3, on {platform.node()}" in shown
    assert "7 trial(s): 1 running, 4 queued, 1 finished, 1 still to be proposed." in shown

    os.killpg(sweeps.driver.pid, signal.SIGKILL)
    sweeps.driver.wait()
    dead = ced.status(out)
    assert (dead["state"], dead["trials"][1]["status"]) == ("dead", "interrupted")

    sweeps.arm()
    sweeps.start(file, out, "samples=8")
    assert "Traceback" not in sweeps.end()
    ended = ced.status(out)
    assert (ended["state"], len(ended["ranking"]), len(ended["bounds"])) == ("ended", 8, 1)
    assert ended["best_model"] == ended["ranking"][0]["folders"][0] + "/model"
    assert read_json(out / "sweep.json")["names"] == {"Ours v1.2": {"method": "pausing.py"}}

    search, proposed = search_of(file, ["samples=8"]), []
    while waiting := search.trials[len(proposed) :] or search.propose():
        proposed.append(identity := waiting[0].plan.identity)
        search.record(identity, read_json(out / "trials" / identity / "result.json")["dev_f1"][-1])
    assert proposed == list(read_json(out / "sweep.json")["trials"])
