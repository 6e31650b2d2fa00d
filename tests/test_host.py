import os

import pytest
import torch

from ced import host
from ced.models import hardware
from tests.support import python

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Give this process 64 cores, and these files in place of its cgroups."""
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(host, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(host, "_CGROUP_ROOT", tmp_path)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)

    return write


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({}, 64),
        ({"own": "0::/\n", "cpu.max": "max 100000\n"}, 64),
        ({"own": "0::/\n", "cpu.max": "200000 100000\n"}, 2),
        ({"own": "0::/\n", "cpu.max": "10000 100000\n"}, 1),
        ({"own": "0::/\n", "cpu.max": "9900000 100000\n"}, 64),
        ({"own": "0::/pod/app\n", "pod/cpu.max": "250000 100000\n", "pod/app/cpu.max": "max 100000\n"}, 3),
        ({"own": "3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n0::/\n", "cpu/cpu.cfs_quota_us": "400000\n"} | V1, 4),
        ({"own": "1:cpu:/\n", "cpu/cpu.cfs_quota_us": "-1\n"} | V1, 64),
    ],
)
def test_threads_follow_the_cpu_quota_unless_the_user_chooses(cgroups, monkeypatch, files, threads):
    cgroups(files)
    assert host.thread_count() == threads
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert host.thread_count() == 7


def test_torch_follows_the_cpu_quota(cgroups):
    cgroups({"own": "0::/\n", "cpu.max": "200000 100000\n"})
    before = torch.get_num_threads()
    torch.set_num_threads(8)
    hardware._limit_threads.cache_clear()
    try:
        hardware.choose_device("cpu")
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_the_soft_limit_on_open_files_is_raised_to_the_hard_one():
    script = (
        "from resource import *; from ced.host import raise_open_files_limit as lift;"
        "setrlimit(RLIMIT_NOFILE, (100, 500)); print(lift(), *getrlimit(RLIMIT_NOFILE))"
    )
    assert python("-c", script).stdout.split() == ["500"] * 3
