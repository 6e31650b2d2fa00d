"""What a Slurm job makes of its arguments and variables. tests/cluster runs it under a real Slurm."""

import pytest

from ced.sweeps.cluster.slurm_job import ced_arguments, main, node_command
from ced.sweeps.cluster.slurm_node import granted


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


def test_doctor_is_no_sweep_and_needs_no_out():
    assert ced_arguments(["doctor"]) == ["doctor"]
    assert ced_arguments(["doctor.yaml", "--out=x"]) == ["sweep", "doctor.yaml", "--out=x"]


@pytest.mark.parametrize(("requeues", "message"), [("-1", "a whole number"), ("3", "Submit it with sbatch")])
def test_a_mistake_is_explained(requeues, message, monkeypatch, capsys):
    monkeypatch.setenv("CED_MAX_REQUEUES", requeues)
    monkeypatch.delenv("SLURMD_NODENAME", raising=False)
    assert main(["sweep.yaml", "--out", "x"]) == 2
    assert message in capsys.readouterr().err
