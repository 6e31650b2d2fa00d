"""A sweep, one of whose trials is stopped from its page in W&B."""

import pytest
from wandb.sdk.lib.run_stopping import RunStopChecker

import ced
from ced.training.tracking import Tracker
from tests.sweeps.harness import assert_as_if_unbroken, run_command
from tests.training.wandb_server import logged_in


@pytest.mark.usefixtures("without_ray")
def test_a_stopped_trial_is_neither_retried_nor_ranked_and_resumes(sweep_file, train, tmp_path, monkeypatch):
    def press_stop_once(tracker, history, mirror=Tracker.mirror):
        mirror(tracker, history)
        if not server.stopped:
            server.stopped |= server.configs.keys()
            assert tracker._stop_pressed.wait(120)

    # The client would take 15 s to hear of it.
    monkeypatch.setenv("WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL", "0.1")
    monkeypatch.setitem(RunStopChecker.__init__.__kwdefaults__, "poll_interval", 0.1)
    monkeypatch.setattr(Tracker, "mirror", press_stop_once)
    # A race of one setting drops nothing, and must not take the user's stop for a verdict of its own.
    out, file = tmp_path / "out", sweep_file("grid: {seed: [1, 2]}", "scheduler: asha", method="sharpseq")
    with logged_in(monkeypatch) as server:
        assert "stopped in W&B" in run_command("sweep", file, "wandb.mode=online", "--out", out)
        status = ced.status(out)
        ends = sorted((trial["status"], trial.get("stopped_by")) for trial in status["trials"])
        assert ends == [("finished", None), ("stopped", "user")]
        assert (status["ranking"], len(server.configs), [*out.glob("errors/*")]) == ([], 2, [])
        assert "during task 1" in ced.report(out, format="markdown")

        with monkeypatch.context() as requeued:
            requeued.setenv("SLURM_RESTART_COUNT", "1")
            assert sorted(t["status"] for t in ced.sweep(file, out=out)["trials"]) == ["finished", "stopped"]

        ced.sweep(file, out=out)
    assert_as_if_unbroken(out, train, [1, 2])
