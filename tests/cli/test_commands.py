import shutil

import pytest
import yaml
from typer.testing import CliRunner

from ced.cli import app
from tests.support import python, read_json

# Runs the command, and then prints which of the heavy libraries it has loaded.
WITH_IMPORTS = """
import sys
from ced.cli import app
try:
    app(sys.argv[1:])
finally:
    print("loaded:", *sorted({"torch", "ray", "wandb"}.intersection(sys.modules)))
"""


@pytest.fixture
def config(tmp_path, mini_settings):
    path = tmp_path / "mini.yaml"
    path.write_text(yaml.safe_dump({**mini_settings, "method": "kt"}))
    return path


def ced(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_help_loads_nothing_heavy():
    assert python("-c", WITH_IMPORTS, "--help").stdout.endswith("loaded:\n")


def test_a_debug_run_stops_at_a_breakpoint_and_loads_neither_ray_nor_wandb(config, tmp_path):
    pause = "import ced.training.loop as l; real = l.ComposedLesson\n"
    pause += "def lesson(room): breakpoint(); return real(room)\n"
    pause += "l.ComposedLesson = lesson"
    commands = "p room.task.new_types\ncontinue\n" * 3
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
