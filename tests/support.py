"""Reading what runs leave behind, and running the command as a user would."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import torch
from safetensors.torch import load_file

import ced
from ced.training.model_folder import unpack

ROOT = Path(__file__).parent.parent
EXAMPLE_METHODS = [file for file in sorted((ROOT / "examples").glob("*.py")) if file.name != "archive.py"]


def weights(run):
    return load_file(run / "model" / "weights.safetensors")


def stored_state(model):
    return unpack(load_file(model / "state.safetensors"))


def same_weights(first, second):
    first, second = weights(first), weights(second)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def assert_same_run(run, expected):
    assert same_weights(run, expected)
    for name in ("history.jsonl", "predictions.jsonl", "model/state.safetensors"):
        assert (run / name).read_bytes() == (expected / name).read_bytes()
    assert sorted(path.name for path in run.rglob("*")) == sorted(path.name for path in expected.rglob("*"))


def read_json(path):
    return json.loads(path.read_text())


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_flips_are_refused(file, read):
    """One bit of each byte is flipped in turn. `read` takes the file's folder."""
    content = file.read_bytes()
    for place, byte in enumerate(content):
        with file.open("r+b") as opened:  # Emptying it first would make each turn wait for the disk.
            opened.write(content[:place] + bytes([byte ^ 1 << place % 8]) + content[place + 1 :])
        with suppress(ced.UserError):
            read(file.parent)
            assert read_json(file) == json.loads(content)  # Such as a float's seventeenth digit.


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def offline_wandb_run(run):
    """The config, group, metric definitions and history rows of a run's one offline W&B run."""
    (file,) = run.glob("wandb/offline-run-*/*.wandb")
    output = python("-m", "wandb", "leet", "inspect", "--json", file, check=True).stdout
    records = [json.loads(line) for line in output.splitlines()]
    (start,), history, metrics = ([r[kind] for r in records if r["type"] == kind] for kind in _RECORDS)
    rows = [{key: value for key, value in row["item"].items() if key[0] != "_"} for row in history]
    axes = {metric["glob_name"]: metric["step_metric"] for metric in metrics if "glob_name" in metric}
    return {"config": start["config"]["update"], "group": start.get("run_group"), "axes": axes, "rows": rows}


_RECORDS = ("run", "history", "metric")
