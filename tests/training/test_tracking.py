import logging

import pytest
import wandb

from ced.training.step import Step
from tests.support import offline_wandb_run, read_json, read_lines


@pytest.fixture(autouse=True)
def fresh_wandb():
    yield
    wandb.teardown()


def test_without_a_key_the_whole_history_is_logged_offline(train, caplog):
    caplog.set_level(logging.INFO)
    run = train("esco-sharpseq", {"wandb.mode": "online"})
    logged, result = offline_wandb_run(run), read_json(run / "result.json")
    assert logged["rows"] == read_lines(run / "history.jsonl")
    assert logged["config"] == {**result["config"], "_wandb": {}}
    assert logged["axes"] == {"eval/*": "task", "loss/*": "epoch", "weight/*": "epoch", "train/*": "epoch"}
    assert f"wandb sync {run}/wandb/offline-run-*" in caplog.text

    by_task = [row for row in logged["rows"] if "eval/test_f1" in row]
    assert [(row["task"], row["eval/test_f1"]) for row in by_task] == list(enumerate(result["test_f1"], 1))
    measures = {f"eval/{split}_{name}" for split in ("dev", "test") for name in ("f1", "precision", "recall")}
    assert by_task[0].keys() == {"task", *measures}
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


def test_the_result_is_stored_before_wandb_can_hang(train, stop_at, tmp_path):
    stop_at(wandb.Run, "finish", 1)
    with pytest.raises(KeyboardInterrupt):
        train("finetune", {"wandb.mode": "offline"}, out=tmp_path)
    assert len(read_json(tmp_path / "result.json")["test_f1"]) == 3


def test_a_dead_server_leaves_the_run_offline(train, monkeypatch, caplog):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setattr("ced.training.tracking._PATIENCE_SECONDS", 3)
    run = train("finetune", {"wandb.mode": "online"})
    assert "W&B cannot be reached" in caplog.text
    assert offline_wandb_run(run)["rows"] == read_lines(run / "history.jsonl")
