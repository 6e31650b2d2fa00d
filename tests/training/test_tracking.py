import logging
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest
import wandb
import yaml
from wandb.sdk.lib.run_stopping import RunStopChecker

from ced.config.schema import Settings
from ced.errors import RunStopped
from ced.training.step import Step
from ced.training.tracking import Tracker, credentials, end_wandb_service, explain_syncing
from tests.support import offline_wandb_run, python, read_json, read_lines, same_weights, snapshot
from tests.training.wandb_server import KEY, logged_in


@pytest.fixture(autouse=True)
def fresh_wandb():
    yield
    wandb.teardown()


def test_without_a_key_the_whole_history_is_logged_offline(train, caplog):
    caplog.set_level(logging.INFO)
    run = train("esco-sharpseq", {"wandb.mode": "online"})
    logged, result = offline_wandb_run(run), read_json(run / "result.json")
    assert logged["rows"] == read_lines(run / "history.jsonl")
    assert logged["config"] == {**result["config"], "setting": run.name, "_wandb": {}}
    assert logged["axes"] == {"eval/*": "task", "loss/*": "epoch", "weight/*": "epoch", "train/*": "epoch"}
    assert f"wandb sync {run}/wandb/offline-run-*" in caplog.text

    by_task = [row for row in logged["rows"] if "eval/test_f1" in row]
    assert [(row["task"], row["eval/test_f1"]) for row in by_task] == list(enumerate(result["test_f1"], 1))
    measures = {f"eval/{split}_{name}" for split in ("dev", "test") for name in ("f1", "precision", "recall")}
    assert by_task[0].keys() == {"task", "eval/test_f1_on_task_1", *measures}
    per_epoch = {f"loss/{name}" for name in ("ed", "kt", "r", "d", "sim", "cal")}
    per_epoch |= {f"weight/{name}" for name in ("ed", "kt", "r", "d")} | {"train/active_hinges"}
    assert logged["rows"][-2].keys() >= per_epoch


def test_a_resumed_run_is_still_one_run_with_each_row_once(train, stop_at, tmp_path):
    stop_at(Step, "__call__", 30)
    with pytest.raises(KeyboardInterrupt):
        train("kt", {"wandb.mode": "offline"}, out=tmp_path)
    train("kt", {"wandb.mode": "offline"}, out=tmp_path)
    assert offline_wandb_run(tmp_path)["rows"] == read_lines(tmp_path / "history.jsonl")


def fail(*arguments, **options):
    raise RuntimeError("out of order")


@pytest.mark.parametrize(("owner", "name"), [(wandb, "init"), (wandb.Run, "log"), (wandb.Run, "finish")])
def test_a_wandb_failure_costs_no_result(train, monkeypatch, caplog, owner, name):
    monkeypatch.setattr(owner, name, fail)
    run = train("finetune", {"wandb.mode": "offline"})
    assert len(read_json(run / "result.json")["test_f1"]) == 3
    assert "out of order" in caplog.text


def test_a_dead_server_leaves_the_run_offline(train, monkeypatch, caplog):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setattr("ced.training.tracking._START_SECONDS", 3)
    run = train("finetune", {"wandb.mode": "online"})
    assert "W&B cannot be reached" in caplog.text
    assert offline_wandb_run(run)["rows"] == read_lines(run / "history.jsonl")


@pytest.fixture
def server(monkeypatch):
    with logged_in(monkeypatch) as server:
        yield server


def shell(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {name: value for name, value in os.environ.items() if name != "WANDB_SERVICE"}
    subprocess.run(command, shell=True, check=True, timeout=300, cwd=folder, env=environment | {"PATH": path})


def test_an_online_run_continues_under_its_id(train, server, stop_at, tmp_path):
    stop_at(Step, "__call__", 30)
    with pytest.raises(KeyboardInterrupt):
        train("kt", {"wandb.mode": "online"}, out=tmp_path)
    wandb.teardown()
    run_id = read_json(tmp_path / "run.json")["wandb_id"]
    assert [row["task"] for row in server.rows(run_id)] == [1, 1, 1, 2]
    train("kt", {"wandb.mode": "online"}, out=tmp_path)
    assert server.rows(run_id) == read_lines(tmp_path / "history.jsonl")


def test_an_upload_that_times_out_says_how_to_finish_it(train, server, monkeypatch, caplog):
    server.answering.clear()
    monkeypatch.setattr("ced.training.tracking._FINISH_SECONDS", 1)
    run = train("finetune", {"wandb.mode": "online"})
    assert (run / "result.json").exists()

    server.answering.set()
    wandb.teardown()
    server.lines.clear()
    shell(re.search("`(wandb sync .*)` uploads", caplog.text)[1], run)
    assert server.rows(read_json(run / "run.json")["wandb_id"]) == read_lines(run / "history.jsonl")


def test_ctrl_c_does_not_wait_for_a_server_that_hangs(server, mini_settings, tmp_path):
    server.answering.clear()
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(mini_settings | {"wandb.mode": "online"}))
    # W&B would wait for an hour, which is far past the time that `python` allows a command.
    script = (
        "import signal, ced.cli, ced.training.run as r, ced.training.tracking as t; t._FINISH_SECONDS = 3600;"
        "r.save_model = lambda *_: signal.raise_signal(signal.SIGINT); ced.cli.app()"
    )
    interrupted = python("-c", script, "train", tmp_path / "run.yaml", "--out", tmp_path / "out")
    assert interrupted.returncode == 130
    assert server.url in interrupted.stderr
    assert "the same --out resumes" in interrupted.stderr


def test_a_helper_process_that_does_not_end_holds_nothing_up(monkeypatch):
    released, waits = threading.Event(), []
    with monkeypatch.context() as patch:
        patch.setattr("ced.training.tracking._FINISH_SECONDS", 0.1)
        patch.setattr(wandb, "teardown", lambda: waits.append(released.wait(30)))
        end_wandb_service()
    assert waits == []
    released.set()


HISTORY = [{"task": task, "eval/dev_f1": 90.0 - 10 * task} for task in (1, 2, 3)]
RESULT = {"candidates": "tags", "dev_f1": [80.0, 70.0, 60.0], "test_f1": [75.0, 65.0, 55.0]}
FINISHED = {"status": "finished", "final/dev_f1": 60.0, "final/test_f1": 55.0}


def track(folder, tasks, ending=None, mode="online", run_id="trial"):
    folder.mkdir(parents=True, exist_ok=True)
    settings = Settings().replace({"wandb.mode": mode, "wandb.group": "sweep"})
    with (
        suppress(GeneratorExit, MemoryError),
        Tracker(folder, run_id, "sam.rho=0.1 seed=1", settings, "sam.rho=0.1") as tracker,
    ):
        tracker.mirror(HISTORY[:tasks])
        if tasks == len(HISTORY):
            tracker.summarize(RESULT)
        if ending:
            raise ending


def outcome(server, run_id="trial"):
    summary = {key: value for key, value in server.summaries[run_id].items() if key in FINISHED}
    return summary, server.exit_codes[run_id]


def test_the_status_follows_a_run_that_is_stopped_then_fails_then_finishes(server, tmp_path):
    track(tmp_path, tasks=1, ending=GeneratorExit)
    assert outcome(server) == ({"status": "stopped"}, 0)
    track(tmp_path, tasks=2, ending=MemoryError)
    assert outcome(server) == ({"status": "unfinished"}, 1)
    track(tmp_path, tasks=3)
    assert outcome(server) == (FINISHED, 0)
    assert server.rows("trial") == HISTORY
    assert server.configs["trial"]["setting"] == {"value": "sam.rho=0.1"}


def test_a_stop_after_the_last_task_leaves_the_run_finished(server, tmp_path):
    track(tmp_path, tasks=3, ending=GeneratorExit)
    assert outcome(server) == (FINISHED, 0)


def test_rows_that_the_summary_has_and_the_history_lacks_are_sent_again(server, tmp_path):
    track(tmp_path, tasks=2, ending=MemoryError)
    del server.lines["trial"][1]
    track(tmp_path, tasks=3)
    assert server.rows("trial") == HISTORY


def test_a_task_that_takes_fewer_epochs_the_second_time_keeps_its_scores(server, tmp_path):
    epochs = [{"task": 1, "epoch": epoch} for epoch in (1, 2, 3, 4)]
    later = [HISTORY[0], {"task": 2, "epoch": 2}, HISTORY[1], {"task": 3, "epoch": 3}, HISTORY[2]]
    for history in (epochs, epochs[:1] + later[:3], epochs[:1] + later):
        with Tracker(tmp_path, "trial", "name", Settings().replace({"wandb.mode": "online"})) as tracker:
            for count in range(len(history)):
                tracker.mirror(history[: count + 1])
    assert server.rows("trial") == epochs + later


def our_warnings(caplog):
    return [r.message for r in caplog.records if r.name.startswith("ced") and r.levelno >= logging.WARNING]


def test_a_deleted_run_goes_on_online_under_a_new_id(server, tmp_path, caplog):
    track(tmp_path, tasks=1, ending=MemoryError)
    server.delete("trial")
    track(tmp_path, tasks=2, ending=MemoryError)
    wandb.teardown()
    track(tmp_path, tasks=3)
    assert (server.rows("trial-2"), outcome(server, "trial-2")) == (HISTORY, (FINISHED, 0))
    assert not our_warnings(caplog)


def test_a_run_that_is_deleted_while_it_trains_does_not_wait_for_the_timeout(server, tmp_path, caplog):
    with Tracker(tmp_path, "trial", "name", Settings().replace({"wandb.mode": "online"})) as tracker:
        server.delete("trial")
        tracker.mirror(HISTORY)
    assert not our_warnings(caplog)


def test_the_stop_button_stops_a_run_that_then_resumes(train, server, monkeypatch, tmp_path):
    def press_stop(tracker, history):
        mirror(tracker, history)
        if history[-1]["task"] == 2 and not server.stopped:
            server.stopped.add(read_json(tmp_path / "run.json")["wandb_id"])
            assert tracker._stop_pressed.wait(120)

    # The client would take 15 s to hear of it.
    monkeypatch.setenv("WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL", "0.1")
    monkeypatch.setitem(RunStopChecker.__init__.__kwdefaults__, "poll_interval", 0.1)
    mirror = Tracker.mirror
    monkeypatch.setattr(Tracker, "mirror", press_stop)
    with pytest.raises(RunStopped):
        train("kt", {"wandb.mode": "online"}, out=tmp_path)
    (run_id,) = server.stopped
    assert outcome(server, run_id) == ({"status": "stopped"}, 0)
    assert len(read_json(tmp_path / "progress.json")["tasks"]) == 1

    train("kt", {"wandb.mode": "online"}, out=tmp_path)
    assert server.rows(f"{run_id}-2") == read_lines(tmp_path / "history.jsonl")
    assert same_weights(tmp_path, train("kt"))


def test_the_printed_sync_line_uploads_every_offline_trial(server, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    sweep = tmp_path / "my sweep"
    track(sweep / "trials" / "a", tasks=3, mode="offline", run_id="a")
    track(sweep / "trials" / "b", tasks=1, ending=GeneratorExit, mode="offline", run_id="b")
    assert not server.lines

    explain_syncing(sweep, "trials/*/")
    shell(caplog.messages[-1].partition("and then: ")[2], tmp_path)
    assert (server.rows("a-offline"), outcome(server, "a-offline")) == (HISTORY, (FINISHED, 0))
    assert (server.rows("b-offline"), outcome(server, "b-offline")) == (
        HISTORY[:1],
        ({"status": "stopped"}, 0),
    )
    assert server.groups == {"a-offline": "sweep", "b-offline": "sweep"}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user who has no WANDB_ variable but the one that keeps W&B's error reports off."""
    wandb.teardown()
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        if name != "WANDB_ERROR_REPORTING":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def test_without_a_key_credentials_are_the_portable_variables_and_wandb_is_not_imported(home):
    portable = {"WANDB_ERROR_REPORTING": "false", "WANDB_TAGS": "a,b", "WANDB_BASE_URL": "http://127.0.0.1:9"}
    local = ("DIR", "CACHE_DIR", "CONFIG_PATHS", "IDENTITY_TOKEN_FILE", "SERVICE", "HOST")
    script = (
        "import sys; from ced.training.tracking import credentials;"
        f"assert credentials() == {portable}, credentials(); assert 'wandb' not in sys.modules"
    )
    ran = python("-c", script, env=os.environ | portable | {f"WANDB_{name}": "here" for name in local})
    assert ran.returncode == 0, ran.stderr


def test_a_stored_login_travels_with_its_server_and_the_environment_wins(home, monkeypatch):
    (home / ".config/wandb").mkdir(parents=True)
    (home / ".config/wandb/settings").write_text("[default]\nbase_url = http://127.0.0.1:9\nentity = lab\n")
    (home / ".netrc").write_text(
        f"machine 127.0.0.1:8 login user password {'1' * 40}\nmachine 127.0.0.1:9 login user password {KEY}\n"
    )
    assert credentials() == {
        "WANDB_API_KEY": KEY,
        "WANDB_BASE_URL": "http://127.0.0.1:9",
        "WANDB_ENTITY": "lab",
        "WANDB_ERROR_REPORTING": "false",
    }
    monkeypatch.setenv("WANDB_API_KEY", "2" * 40)
    assert credentials()["WANDB_API_KEY"] == "2" * 40


@pytest.mark.parametrize("entry", ["machine 127.0.0.1:9 login user password short", "not a netrc file"])
def test_a_broken_netrc_file_gives_no_key_and_no_error(home, monkeypatch, entry):
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    (home / ".netrc").write_text(entry)
    assert "WANDB_API_KEY" not in credentials()


def test_a_trial_logs_with_the_drivers_key_and_writes_it_nowhere(server, tmp_path, monkeypatch):
    driver, worker = tmp_path / "driver", tmp_path / "worker"
    driver.mkdir()
    (driver / ".netrc").write_text(f"machine 127.0.0.1:{server.server_port} login user password {KEY}")
    monkeypatch.delenv("WANDB_API_KEY")
    monkeypatch.setenv("HOME", str(driver))
    sent = credentials()
    assert not server.keys

    wandb.teardown()
    worker.mkdir()
    for name, value in (sent | {"HOME": str(worker), "TMPDIR": str(worker)}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(worker)
    track(worker / "online", tasks=3)
    track(worker / "offline", tasks=3, mode="offline")
    wandb.teardown()

    assert (server.rows("trial"), set(server.keys)) == (HISTORY, {KEY})
    files = snapshot(worker)
    assert {path.suffix for path in files} >= {".wandb", ".log"}
    assert [path for path, content in files.items() if KEY.encode() in content] == []
