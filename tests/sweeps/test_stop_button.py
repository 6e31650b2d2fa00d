"""A real sweep, one of whose trials is stopped from its page in W&B."""

import ced
from tests.sweeps.harness import assert_as_if_unbroken
from tests.training.wandb_server import logged_in

# The first trial waits in its first task until W&B's client has heard of the stop.
WAITING = (
    'base, options = "sharpseq", {"orders": ""}',
    "def begin_task(self, task):",
    "    import gc, pathlib, ced.training.tracking as tracking",
    '    if (armed := pathlib.Path(self.options["orders"], "stop")).exists():',
    '        armed.write_text("{}\\n")',
    "        (tracker,) = [found for found in gc.get_objects() if type(found) is tracking.Tracker]",
    "        tracker._stop_pressed.wait(120)",
    "        armed.unlink()",
)


def test_a_stopped_trial_is_neither_retried_nor_ranked_and_resumes(
    sweep_file, sweeps, method_file, train, tmp_path, monkeypatch
):
    out, settings = tmp_path / "out", sweeps.settings | {"method": str(method_file(*WAITING))}
    # ASHA compares no two seeds, so it stops nothing here. But a trial that it had stopped would not resume.
    file = sweep_file("grid: {seed: [1, 2]}", "scheduler: asha", "max_concurrent: 1", **settings)
    with logged_in(monkeypatch) as server:
        sweeps.arm("stop")
        sweeps.start(file, out, "wandb.mode=online")
        sweeps.paused()
        server.stopped |= server.configs.keys()
        assert "1 trial(s) were stopped in W&B" in sweeps.end()
        status = ced.status(out)
        ends = sorted((trial["status"], trial.get("stopped_by")) for trial in status["trials"])
        assert ends == [("finished", None), ("stopped", "user")]
        assert (status["ranking"], len(server.configs), [*out.glob("errors/*")]) == ([], 2, [])
        assert "during task 1" in ced.report(out, format="markdown")

        with monkeypatch.context() as requeued:
            requeued.setenv("SLURM_RESTART_COUNT", "1")
            assert sorted(t["status"] for t in ced.sweep(file, out=out)["trials"]) == ["finished", "stopped"]

        sweeps.start(file, out, "wandb.mode=online")
        sweeps.end()
    assert_as_if_unbroken(out, train, [1, 2])
