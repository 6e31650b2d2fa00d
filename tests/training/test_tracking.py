import logging

import pytest
import wandb
import yaml

from ced.training.step import Step
from tests.support import offline_wandb_run, python, read_json, read_lines
from tests.training.wandb_server import WandbServer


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
    with WandbServer() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        yield server
        server.answering.set()
        wandb.teardown()
        server.shutdown()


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
    assert f"wandb sync {run}/wandb/run-" in caplog.text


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
