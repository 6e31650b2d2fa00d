"""Sweeps on a cluster of several Ray nodes on this host, with GPUs that are only declared."""

import os
import re
import subprocess
import sys

import pytest
import torch

from tests.support import python
from tests.sweeps.harness import assert_as_if_unbroken, kill

# In a process of its own, as Ray would take over this one's signals. Each line of input adds a node.
CLUSTER = """
import sys
from ray.cluster_utils import Cluster
small = {"object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
cluster = Cluster(True, head_node_args={"num_cpus": 0, "num_gpus": 0, "include_dashboard": False, **small})
print("ready", cluster.address, flush=True)
for gpus in sys.stdin:
    cluster.add_node(wait=False, num_cpus=4, num_gpus=int(gpus), **small)
    print("ready", "node", flush=True)
cluster.shutdown()
"""


@pytest.fixture
def add_node(monkeypatch):
    switches = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled:",
        "RAY_worker_niceness": "0",
    }
    for name, value in switches.items():
        monkeypatch.setenv(name, value)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], env=environment, **pipes) as cluster:

        def answer():
            return next(line.split()[1] for line in cluster.stdout if line.startswith("ready "))

        def add(gpus):
            print(gpus, file=cluster.stdin, flush=True)
            answer()

        monkeypatch.setenv("RAY_ADDRESS", answer())
        yield add


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_trials_get_their_own_gpus_or_none_and_those_that_torch_cannot_use_are_refused(
    add_node, sweep_file, sweeps, tmp_path, monkeypatch
):
    add_node(gpus=2)
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:9")  # The nodes have started without it.
    file = sweep_file("grid: {seed: [1]}", **sweeps.settings, **{"train.device": "auto"})
    sweeps.start(file, tmp_path / "out")
    assert re.search(r"the node \S+ cannot use its GPUs: .* set resources.gpu=0", sweeps.end(status=2))
    assert not (tmp_path / "out" / "trials").exists()

    sweeps.arm("task 1")
    sweeps.start(file, tmp_path / "out", "resources.gpu=0")
    (trial,) = sweeps.paused()
    assert (trial["CUDA_VISIBLE_DEVICES"], trial["hub"]) == ("", "http://127.0.0.1:9")
    sweeps.arm()
    sweeps.end()

    sweeps.arm("task 1")
    file = sweep_file("grid: {seed: [2, 3]}", **sweeps.settings)
    sweeps.start(file, tmp_path / "on cards", "resources.gpu=1")
    assert sorted(trial["CUDA_VISIBLE_DEVICES"] for trial in sweeps.paused(2)) == ["0", "1"]
    assert "train.device is cpu" in sweeps.output()
    sweeps.close()

    doctor = python("-m", "ced", "doctor", "--out", tmp_path / "new")
    statuses = sorted(re.findall(r"^  (\w+) +(driver|output) ", doctor.stdout, re.M))
    assert statuses == [("FAILED", "driver"), ("ok", "output"), ("ok", "output"), ("skipped", "driver")]
    assert doctor.returncode == 1
    assert not (tmp_path / "new").exists()


def test_trials_that_share_a_gpu_outlive_their_node(add_node, sweep_file, sweeps, train, tmp_path):
    add_node(gpus=1)
    sweeps.arm("checkpoint")
    sweeps.start(
        sweep_file("grid: {seed: [1, 2]}", "resources: {gpu: 1/2}", **sweeps.settings), tmp_path / "out"
    )
    trials = sweeps.paused(2)
    ((node, gpu),) = {(trial["node"], trial["CUDA_VISIBLE_DEVICES"]) for trial in trials}
    assert gpu == "0"
    kill(node, *(trial["pid"] for trial in trials))
    sweeps.arm()
    add_node(gpus=1)
    sweeps.end()
    assert_as_if_unbroken(tmp_path / "out", train, [1, 2])
