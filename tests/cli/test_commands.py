import errno
import platform
import shutil

import pytest
import torch
import yaml
from typer.testing import CliRunner

from ced import __version__
from ced.cli import app
from tests.support import ROOT, python, read_json

# Runs the command, and then prints which of the heavy libraries it has loaded.
WITH_IMPORTS = """
import sys
from ced.cli import app
try:
    app(sys.argv[1:])
finally:
    print("loaded:", *sorted({"torch", "ray", "wandb"}.intersection(sys.modules)))
"""


def test_the_help_loads_no_settings():
    script = WITH_IMPORTS.replace('"torch"', '"pydantic", "torch"')
    assert python("-c", script, "--help").stdout.endswith("loaded:\n")


@pytest.fixture
def config(tmp_path, mini_settings):
    path = tmp_path / "mini.yaml"
    path.write_text(yaml.safe_dump({**mini_settings, "method": "kt"}))
    return path


def ced(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_help_loads_nothing_heavy():
    assert python("-c", WITH_IMPORTS, "--help").stdout.endswith("loaded:\n")


def test_version_names_what_a_bug_report_needs_and_loads_nothing_heavy():
    done = python("-c", WITH_IMPORTS, "--version")
    lines = done.stdout.splitlines()
    assert (done.returncode, lines[0].split()[:2], lines[-1]) == (0, ["ced", __version__], "loaded:")
    assert f"torch {torch.__version__}" in lines
    assert f"Python {platform.python_version()}" in done.stdout


def test_version_works_in_a_light_install(monkeypatch):
    monkeypatch.setattr("ced.cli.version._LIBRARIES", ("numpy", "no-such-library"))
    assert "no-such-library is not installed" in ced("--version").stdout


def test_training_and_the_gpu_checks_work_without_ray_wandb_icu_and_torchjd(config, tmp_path):
    script = "import sys; sys.modules.update(dict.fromkeys(['ray', 'wandb', 'torchjd']))\n"
    script += "sys.path.insert(0, 'tests/without_icu')\n"
    script += "import ced.sweeps.doctor.checkup\n"
    done = python("-c", script + WITH_IMPORTS, "train", config, "--out", tmp_path / "run", cwd=ROOT)
    assert done.returncode == 0, done.stderr
    script += "import pytest; sys.exit(pytest.main(['-k', 'cuda', '--collect-only', '-q']))"
    collected = python("-c", script, cwd=ROOT)
    assert collected.returncode == 0, collected.stdout


def test_a_debug_run_stops_at_a_breakpoint_and_loads_neither_ray_nor_wandb(config, tmp_path):
    pause = "import ced.training.loop as l; real = l.choose_strategy\n"
    pause += "def strategy(context): breakpoint(); return real(context)\n"
    pause += "l.choose_strategy = strategy"
    commands = "p context.task.new_types\ncontinue\n" * 3
    done = python("-c", pause + WITH_IMPORTS, "train", config, input=commands, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "('Meet', 'Pay')" in done.stdout
    assert done.stdout.endswith("loaded: torch\n")
    (result,) = tmp_path.glob("runs/mini-*/result.json")
    assert f"{read_json(result)['test_f1'][-1]:.2f}" in done.stdout


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sam.roh=1", "Did you mean 'sam.rho'"),
        ("method=[red]", "no method '[red]'"),
        ("loss.nu=2", "loss.nu cannot be '2'"),
        ("data.path=nowhere", "no corpus at"),
        ("data.path=~no-such-user/corpus", "no corpus at"),
        ("encoder.name=./nowhere", "there is no such folder"),
        ("encoder.name=nobody/nothing", "the encoder 'nobody/nothing' cannot be loaded"),
        ("tasks.order=[0, 0, 1]", "each of the groups [0, 1, 2] once"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(config, tmp_path, override, message):
    refused = ced("train", config, override, "--out", tmp_path / "out")
    assert refused.exit_code == 2
    assert f"Error: override '{override}': " in refused.stderr
    assert message in refused.stderr
    assert not (tmp_path / "out").exists()


def test_a_missing_config_is_named(tmp_path):
    refused = ced("train", tmp_path / "absent.yaml")
    assert refused.exit_code == 2
    assert "absent.yaml: No such file" in refused.stderr


def test_a_broken_line_stops_a_sweep_before_ray_starts(config, corpus, tmp_path):
    broken = shutil.copytree(corpus, tmp_path / "broken")
    with (broken / "dev.jsonl").open("a") as file:
        file.write("{oops\n")
    (tmp_path / "sweep.yaml").write_text(f"base: {config.name}\ngrid: {{seed: [1, 2]}}")
    refused = python(
        "-c", WITH_IMPORTS, "sweep", "sweep.yaml", "data.path=broken", "--out", "out", cwd=tmp_path
    )
    assert refused.returncode == 2
    assert "dev.jsonl:49: this record is not valid JSON" in refused.stderr
    assert "Traceback" not in refused.stderr
    assert "ray" not in refused.stdout


def test_an_ignored_key_gets_a_warning(config, tmp_path):
    done = ced("train", config, "sam.rho=0.1", "train.epochs=1", "--out", tmp_path / "out")
    assert done.exit_code == 0
    assert "sam.rho has no effect, as sam.mode is none" in done.stderr


def test_a_dry_run_lists_trials_and_resources_without_ray(config, tmp_path):
    (tmp_path / "sweep.yaml").write_text(f"base: {config.name}\ngrid: {{seed: [1, 2]}}")
    arguments = ["sweep", "sweep.yaml", "resources.gpu=1/4", "--out", "out", "--dry-run"]
    lines = python("-c", WITH_IMPORTS, *arguments, cwd=tmp_path).stdout.splitlines()
    assert [line.split() for line in lines[2:4]] == [["1", "pending"], ["2", "pending"]]
    assert lines[4].startswith("Each trial takes 1 CPU and 0.25 GPU, in 1 process(es). This machine runs")
    assert "ray" not in lines[5]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (torch.OutOfMemoryError("CUDA out of memory."), "Error: memory ran out."),
        (OSError(errno.ENOSPC, "No space left on device"), "Error: the disk became full while writing"),
    ],
)
def test_running_out_while_encoding_is_explained_and_leaves_no_cache(
    config, tmp_path, monkeypatch, error, message
):
    def run_out(*arguments):
        raise error

    monkeypatch.setenv("CED_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("os.posix_fallocate", run_out)
    failed = ced("train", config, "--out", tmp_path / "out")
    assert (failed.exit_code, message in failed.stderr) == (1, True)
    assert not list(tmp_path.rglob("cache/features/*.safetensors*"))
