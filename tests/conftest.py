import gc
import itertools
import os
import signal
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

# Set before any library reads them. Nothing that a test starts may see the user's keys and caches, or
# reach past loopback.
_HOME = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
Path(_HOME.name, "ray_bootstrap_config.yaml").write_text("{}")  # Keeps Ray from probing cloud metadata.
for name in [name for name in os.environ if name.startswith(("WANDB_", "RAY_", "AWS_", "NETRC", "XDG_"))]:
    del os.environ[name]
os.environ.update(
    HOME=_HOME.name,
    HF_HOME=f"{_HOME.name}/hub",
    CED_CACHE=f"{_HOME.name}/cache",
    HF_HUB_OFFLINE="1",
    AWS_EC2_METADATA_DISABLED="true",
    OMP_NUM_THREADS="1",
    ORT_DISABLE_TELEMETRY="1",
    WANDB_BASE_URL="http://127.0.0.1:9",
    WANDB_ERROR_REPORTING="false",
    WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL="http://127.0.0.1:9",
)
# A shell's background job ignores Ctrl-C, and so would every command that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
# With torch and Transformers loaded, Python's default spends much of the run on collecting garbage.
gc.set_threshold(100_000, 20, 100)

import ced  # noqa: E402
from tests import mini  # noqa: E402

# A GPU image may have neither, and `pytest -k cuda` must still be able to collect the other files.
if not (find_spec("ray") and find_spec("wandb")):
    collect_ignore = ["test_shipped_files.py", "training/test_tracking.py", "sweeps/test_wandb_sweep.py"]
    collect_ignore += [
        f"sweeps/test_{name}.py" for name in ("bucket", "dashboard", "resources", "stacks", "stop_button")
    ]
if not find_spec("icu4py"):
    sys.path.append(str(Path(__file__).with_name("without_icu")))
    os.environ["PYTHONPATH"] = os.pathsep.join([*filter(None, [os.environ.get("PYTHONPATH")]), sys.path[-1]])

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return mini.write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def wide_encoder(tmp_path_factory):
    """Its random words are not alike by chance, and it has more dimensions than the updates' space keeps."""
    return mini.write_encoder(tmp_path_factory.mktemp("encoder"), hidden_size=256)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return mini.write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def mini_settings(corpus, encoder):
    return {"data.path": str(corpus), "encoder.name": str(encoder), **mini.SETTINGS}


@pytest.fixture(scope="session")
def train(mini_settings, tmp_path_factory):
    """The mini trainer: `ced.train` on the tiny corpus and encoder. Returns the run's folder."""
    runs, numbers = tmp_path_factory.mktemp("runs"), itertools.count()

    def run(method, overrides=None, out=None):
        out = out or runs / str(next(numbers))
        ced.train(None, {**mini_settings, "method": method, **(overrides or {})}, out=out)
        return out

    return run


@pytest.fixture
def stop_at(monkeypatch):
    """Make the nth call of a function raise KeyboardInterrupt in its place."""

    def install(owner, name, call):
        real, calls = getattr(owner, name), itertools.count(1)

        def stopping(*arguments, **options):
            if next(calls) == call:
                raise KeyboardInterrupt
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, stopping)

    return install


@pytest.fixture
def checkpoint_every_epoch(monkeypatch):
    monkeypatch.setattr("ced.training.epoch_checkpoint.MIN_SECONDS", 0)
    monkeypatch.setattr("ced.training.epoch_checkpoint._TRAINING_PER_WRITING", 0)


@pytest.fixture
def quick_beats(monkeypatch):
    """A lease in this process shows life, or expires, within two seconds."""
    monkeypatch.setattr("ced.lease._BEAT_SECONDS", 0.3)


@pytest.fixture
def method_file(tmp_path):
    """Write a method whose class has these lines. The first of them is line 3."""

    def write(*lines, name="mine.py"):
        head = ["import random, torch, ced", "class Mine(ced.Method):"]
        (tmp_path / name).write_text("\n".join([*head, *(f"    {line}" for line in lines)]), "utf-8")
        return tmp_path / name

    return write
