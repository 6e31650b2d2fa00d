"""A sweep's page in W&B, against the stand-in server."""

import json

import pytest
import wandb
import yaml

import ced
from ced.config.schema import WandbSettings
from ced.sweeps import wandb_sweep
from tests.support import read_json
from tests.training.wandb_server import KEY, logged_in

MANIFEST = {
    "wandb_group": "six",
    "wandb_project": "ced",
    "search": "tpe",
    "axes": ["sam.rho", "sam.kind", "seed"],
    "ranges": {"sam.rho": {"kind": "loguniform", "low": 0.01, "high": 0.5}},
    "trials": {"a": {"sam.kind": "on", "seed": 1}, "b": {"sam.kind": "on", "seed": 2}},
}


@pytest.fixture
def server(monkeypatch):
    with logged_in(monkeypatch) as server:
        yield server


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(
        wandb_sweep, "call_in_new_process", lambda call, *arguments, timeout: call(*arguments)
    )


@pytest.mark.usefixtures("without_ray")
def test_a_raced_sweep_has_a_page_with_its_runs_and_its_tables(server, sweep_file, tmp_path, capfd):
    lines = "grid: {train.learning_rate: [1e-9, 1e-2]}", "scheduler: asha", "asha: {first_task: 2}"
    summary = ced.sweep(sweep_file(*lines, method="finetune"), ["wandb.mode=online"], out=tmp_path / "out")
    assert "Traceback" not in capfd.readouterr().err
    name = read_json(tmp_path / "out" / "sweep.json")["wandb_sweep"]
    assert (list(server.sweeps), server.sweeps[name]["state"]) == ([name], "FINISHED")
    statuses = {
        server.configs[run]["train"]["value"]["learning_rate"]: server.summaries[run]["status"]
        for run, sweep in server.sweep_of.items()
        if sweep == name
    }
    assert statuses == {1e-9: "stopped", 1e-2: "finished"}
    assert len(set(server.groups.values())) == 1

    files = {
        path.split("/")[-1].split("_")[0]: body for path, body in server.uploads.items() if "table" in path
    }
    ranking, effects = (json.loads(files[name]) for name in ("ranking", "effects"))
    (row,) = (dict(zip(ranking["columns"], cells, strict=True)) for cells in ranking["data"])
    assert (row["train.learning_rate"], row["dev_f1"]) == (1e-2, summary["ranking"][0]["dev_f1"])
    assert effects["data"][0][effects["columns"].index("axis")] == "train.learning_rate"


@pytest.mark.usefixtures("in_this_process")
def test_a_resumed_sweep_keeps_its_page_and_a_deleted_page_is_made_again(server):
    name = wandb_sweep.open_page(WandbSettings(), MANIFEST)
    config = yaml.safe_load(server.sweeps[name]["config"])
    assert (config["method"], config["metric"]["name"]) == ("bayes", "final/dev_f1")
    rho = {"distribution": "log_uniform_values", "min": 0.01, "max": 0.5}
    assert config["parameters"] == {
        "sam": {"parameters": {"rho": rho, "kind": {"values": ["on"]}}},
        "seed": {"values": [1, 2]},
    }
    assert wandb_sweep.open_page(WandbSettings(), MANIFEST | {"wandb_sweep": name}) == name
    server.sweeps.clear()
    successor = wandb_sweep.open_page(WandbSettings(), MANIFEST | {"wandb_sweep": name})
    assert list(server.sweeps) == [successor] != [name]


@pytest.mark.usefixtures("in_this_process")
def test_an_offline_sweep_sends_nothing_and_a_refusal_only_warns(server, monkeypatch, caplog):
    assert wandb_sweep.open_page(WandbSettings(mode="offline"), MANIFEST) is None
    with monkeypatch.context() as offline:
        offline.setenv("WANDB_MODE", "offline")
        assert wandb_sweep.open_page(WandbSettings(), MANIFEST) is None
    assert not server.keys
    wandb.teardown()  # W&B reads the environment once.
    server.refused_keys.add(KEY)
    assert wandb_sweep.open_page(WandbSettings(), MANIFEST) is None
    assert [record.levelname for record in caplog.records if record.name.startswith("ced")] == ["WARNING"]
