import os
import signal
import socket
import subprocess
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from unittest import mock

import pytest
import yaml

from ced.sweeps.cluster.ray_session import SWITCHES
from ced.sweeps.cluster.scratch import scratch_folder
from tests.sweeps.harness import InProcessTuner, Sweeps


@pytest.fixture
def sweep_file(tmp_path, mini_settings):
    """Write a sweep over the mini settings. The lines given start at line 2."""

    def write(*lines, **base):
        (tmp_path / "base.yaml").write_text(
            yaml.safe_dump({**mini_settings, "method": "esco-sharpseq", **base})
        )
        (tmp_path / "sweep.yaml").write_text("\n".join(["base: base.yaml", *lines]))
        return tmp_path / "sweep.yaml"

    return write


@pytest.fixture
def sweeps(tmp_path):
    harness = Sweeps(tmp_path)
    yield harness
    harness.close()


@pytest.fixture
def without_ray(monkeypatch):
    """A sweep in this process starts no Ray, and runs its trials here, one after another."""
    monkeypatch.setattr("ced.sweeps.runner.ray_session", nullcontext)
    monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "Resources": {"CPU": 1}}])
    monkeypatch.setattr("ray.tune.Tuner", InProcessTuner)
    monkeypatch.setattr(Path, "replace", Path.replace)  # The pausing method patches it for good.
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture
def long_tmpdir(tmp_path, monkeypatch):
    """A TMPDIR whose path is too long for a socket."""
    folder = tmp_path / ("long name " * 20).strip()
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "torch"))  # By default it is kept in TMPDIR.
    return folder


@pytest.fixture
def head(monkeypatch):
    """A cluster of one node, which a sweep joins. The node has no AWS keys of its own."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with scratch_folder() as scratch:
        for name, value in (SWITCHES | {"RAY_AUTH_TOKEN": "made-up", "RAY_TMPDIR": str(scratch)}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{port}")
        command = [sys.executable, "-u", "-m", "ray.scripts.scripts", "start", "--head", f"--port={port}"]
        command += ["--block", "--include-dashboard=false", "--num-cpus=1"]
        variables = {name: own for name, own in os.environ.items() if not name.startswith("AWS_")}
        how = {"env": variables | {"AWS_EC2_METADATA_DISABLED": "true"}, "start_new_session": True}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **how) as node:
            try:
                assert any("--block" in line for line in node.stdout)
                yield
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(node.pid, signal.SIGKILL)
