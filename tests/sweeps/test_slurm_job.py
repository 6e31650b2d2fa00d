"""What a Slurm job makes of its arguments and variables. tests/cluster runs it under a real Slurm."""

import pytest

from ced.sweeps.cluster import slurm_job
from ced.sweeps.cluster.slurm_job import node_command
from ced.sweeps.cluster.slurm_node import granted
from tests.sweeps.harness import run_command


@pytest.mark.parametrize(
    ("variables", "gpus", "megabytes"),
    [
        ({"SLURM_MEM_PER_NODE": "64000", "CUDA_VISIBLE_DEVICES": "GPU-5f,MIG-7a"}, 2, 64000),
        ({"SLURM_MEM_PER_CPU": "500", "CUDA_VISIBLE_DEVICES": "NoDevFiles"}, 0, 1500),
        ({"SLURM_MEM_PER_GPU": "4000", "CUDA_VISIBLE_DEVICES": "2,5"}, 2, 8000),
    ],
)
def test_ray_gets_what_the_job_has(variables, gpus, megabytes):
    options = granted({"SLURM_CPUS_ON_NODE": "3"} | variables)
    assert (options["num-cpus"], options["num-gpus"]) == (3, gpus)
    assert options["memory"] + options["object-store-memory"] == megabytes * 2**20


def test_a_job_with_all_of_a_nodes_memory_leaves_the_count_to_ray():
    assert "memory" not in granted({"SLURM_CPUS_ON_NODE": "3", "SLURM_MEM_PER_NODE": "0"})


def test_the_step_has_all_of_the_jobs_cores_and_memory_and_knows_how_much():
    command = node_command({"SLURM_JOB_NUM_NODES": "2", "SLURMD_NODENAME": "a", "SLURM_MEM_PER_CPU": "500"})
    options, task = command[: command.index("env")], command[command.index("env") :]
    assert {"--cpu-bind=none", "--mem=0"} <= set(options)
    assert task[1] == "SLURM_MEM_PER_CPU=500"


@pytest.mark.parametrize(
    ("typed", "run"),
    [
        ("doctor --slurm", "doctor"),
        ("doctor --out x --slurm", "doctor --out=x"),
        ("sweep a.yaml seed=1 --out x --dry-run --slurm", "sweep --out=x --dry-run -- a.yaml seed=1"),
    ],
)
def test_the_job_runs_the_same_command_and_ends_with_its_status(typed, run, monkeypatch):
    monkeypatch.setattr(slurm_job, "run_as_job", lambda arguments: 7 * (arguments == run.split()))
    run_command(*typed.split(), status=7)


@pytest.mark.parametrize(
    ("requeues", "out", "named"),
    [("-1", ["--out=x"], "CED_MAX_REQUEUES"), ("3", ["--out=x"], "sbatch"), ("3", [], "--out")],
)
def test_a_mistake_is_explained(requeues, out, named, monkeypatch):
    monkeypatch.setenv("CED_MAX_REQUEUES", requeues)
    monkeypatch.delenv("SLURMD_NODENAME", raising=False)
    assert named in run_command("sweep", "sweep.yaml", *out, "--slurm", status=2)
