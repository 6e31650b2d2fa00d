"""Two gloo ranks, under `accelerate launch` and inside a sweep, against one rank on the joined batches."""

import json
import socket

import pytest
import torch
import yaml
from safetensors.torch import load_file

from tests import mini
from tests.support import offline_wandb_run, python, read_json, read_lines, same_weights, weights
from tests.sweeps.harness import Sweeps, kill

# Few steps, as AdamW magnifies rounding. 575 rows a step leave a last batch of one row, for two ranks.
EXACT = {"head.dropout": 0, "train.epochs": 1, "train.learning_rate": 1e-3, "train.epsilon": 1e-4}
CASES = {
    "vectors": {"method": "esco-sharpseq", "separation.spans": "events", "train.batch_size": 115},
    "shared": {"method": "sharpseq", "sam.mode": "shared", "train.batch_size": 575},
    "fixed": {"method": "eeil"},
    "prompts": {"method": "emp", "prompts.batch_size": 47, "sam.mode": "shared"},
    "partners": {"method": "esco", "separation.kind": "contrastive", "prompts.batch_size": 47},
    "lora": {"method": "nash-mtl", "encoder.tuning": "lora", "train.batch_size": 200},
    "tuned once": {"method": "kt", "encoder.tuning": "full", "encoder.tuned_tasks": "first"},
    "own parameters": {"method": "ledot"},
}
# These draw other numbers on two ranks than on one.
RANDOM = {
    "dropout": {"head.dropout": 0.5, "train.epochs": 2, "train.early_stopping": False},
    "pcgrad": {"combiner.kind": "pcgrad"},
}
# Trains each case, and keeps the weights with which each rank ends its last task, and its threads at exit.
# Then it stops one after its first epoch and resumes it, and runs the command with no --out.
LAUNCHED = """
import atexit, contextlib, json, os, pathlib, sys
from unittest import mock
from safetensors.torch import save_file
import ced, ced.cli, ced.training.run as run
from ced.training import epoch_checkpoint, loop

@atexit.register
def list_threads():
    names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
    pathlib.Path(f"threads-{os.environ['RANK']}").write_text("".join(names))

def learning_task(learner, *arguments, real=run.learning_task):
    yield from real(learner, *arguments)
    save_file(learner.detector.state_dict(), f"{name}-rank-{os.environ['RANK']}.safetensors")

run.learning_task = learning_task
for name, settings in json.loads(sys.argv[1]).items():
    result = ced.train(None, settings, out=name)
    assert len(result["test_f1"]) == 3

def stop_after_writing(checkpoints, *arguments, real=epoch_checkpoint.EpochCheckpoints.after_epoch):
    real(checkpoints, *arguments)
    raise KeyboardInterrupt

name, settings = "resumed", json.loads(sys.argv[1])["dropout"]
with mock.patch.object(epoch_checkpoint, "MIN_SECONDS", 0), contextlib.suppress(KeyboardInterrupt):
    with mock.patch.object(epoch_checkpoint.EpochCheckpoints, "after_epoch", stop_after_writing):
        ced.train(None, settings, out=name)
with mock.patch.object(loop, "train_epoch", wraps=loop.train_epoch) as train_epoch:
    ced.train(None, settings, out=name)
assert train_epoch.call_count == 3 * 2 - 1
name = "command"
ced.cli.app(["train", "run.yaml"])
"""


def launch(*arguments, cwd):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--multi_gpu", "--num_processes", 2, "--num_machines", 1, "--main_process_port", port]
    done = python("-m", "accelerate.commands.launch", *flags, *arguments, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def exact(mini_settings, tmp_path_factory):
    encoder = mini.write_encoder(
        tmp_path_factory.mktemp("steady"), hidden_dropout_prob=0, attention_probs_dropout_prob=0
    )
    return mini_settings | EXACT | {"encoder.name": str(encoder)}


@pytest.fixture(scope="module")
def launched(exact, tmp_path_factory):
    folder = tmp_path_factory.mktemp("launched")
    (folder / "cases.py").write_text(LAUNCHED)
    cases = {name: exact | case for name, case in CASES.items()}
    cases |= {name: cases["vectors"] | change for name, change in RANDOM.items()}
    (folder / "run.yaml").write_text(yaml.safe_dump(exact | {"method": "kt", "wandb.mode": "offline"}))
    done = launch("cases.py", json.dumps(cases), cwd=folder)
    (folder / "output").write_text(done.stdout + done.stderr)
    return folder


def test_no_thread_of_the_process_group_is_left_to_abort_the_exit(launched):
    assert "gloo" not in (launched / "threads-1").read_text()


@pytest.mark.parametrize("name", CASES | RANDOM)
def test_both_ranks_end_with_the_same_weights(launched, name):
    first, second = (load_file(launched / f"{name}-rank-{rank}.safetensors") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, weights(launched / name), rtol=0, atol=0)
    assert read_json(launched / name / "result.json")["tasks"][0]["hardware"]["ranks"] == 2


@pytest.mark.parametrize("name", CASES)
def test_two_ranks_match_one_on_the_joined_batch(launched, exact, train, name):
    alone = train(CASES[name]["method"], exact | CASES[name])
    torch.testing.assert_close(weights(launched / name), weights(alone), rtol=0, atol=2e-5)
    for ours, theirs in zip(
        *(read_lines(run / "history.jsonl") for run in (launched / name, alone)), strict=True
    ):
        assert ours == pytest.approx(theirs, rel=1e-3)


def test_each_rank_resumes_within_a_task_with_its_own_dropout(launched):
    assert same_weights(launched / "resumed", launched / "dropout")


def test_only_rank_0_writes_and_logs(launched):
    (run,), output = launched.glob("runs/*"), (launched / "output").read_text()
    assert offline_wandb_run(run)["rows"] == read_lines(run / "history.jsonl")
    assert (output.count("Task 3 done"), output.count("Backward transfer")) == (1, 1)


def test_a_sweep_spans_ranks_in_both_families_and_outlives_one(launched, exact, tmp_path):
    sweeps, out = Sweeps(tmp_path), tmp_path / "out"
    shared = {key: value for case in ("shared", "prompts") for key, value in CASES[case].items()}
    sweep = {
        "base": exact | shared | sweeps.settings,
        "grid": {"method": [sweeps.settings["method"], "emp"]},
        "resources": {"ranks": 2, "cpu": 1},
    }
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    sweeps.arm("task 2")
    sweeps.start(tmp_path / "sweep.yaml", out)
    try:
        kill(*(rank["pid"] for rank in sweeps.paused(2) if rank["RANK"] == "1"))
        sweeps.arm()
        assert "rank 1 was killed" in sweeps.end()
    finally:
        sweeps.close()
    runs = {read_json(path)["config"]["prompts"]["enabled"]: path.parent for path in out.rglob("result.json")}
    assert same_weights(runs[False], launched / "shared")
    assert same_weights(runs[True], launched / "prompts")
