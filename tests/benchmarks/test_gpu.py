import re
import sys
from importlib import metadata
from itertools import product

import pytest
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks import bare, gpu
from ced.config.entries import read_overrides
from ced.config.resolve import resolve
from ced.training.accelerator import accelerated
from ced.training.gpu import capture
from ced.training.synthetic import authors_settings
from tests.support import ROOT, python
from tests.training.tape import TapeRecorder


@pytest.mark.parametrize("fault", [None, "differs"])
def test_the_benchmark_names_the_step_that_really_ran(monkeypatch, capsys, fault):
    """It runs at a small size on the CPU, with a tape in the CUDA graph's place."""
    monkeypatch.setattr(
        gpu, "METHODS", [authors_settings(method="kcn", **{"sam.mode": "none", "memory.size": 1})]
    )
    monkeypatch.setattr("benchmarks.prompt_task.LENGTHS", [5, 9, 7])
    monkeypatch.setattr(gpu, "SMALL", gpu.SMALL._replace(stacks=(3,)))
    monkeypatch.setattr(gpu, "count_figures", lambda *_: ())
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(capture, "recorder_for", lambda _: TapeRecorder())
    monkeypatch.setattr("ced.models.cpu_dropout._FASTER", {})  # A tape cannot hold NumPy's random numbers.
    compare = capture.compare_steps
    monkeypatch.setattr(capture, "compare_steps", lambda *arguments: (compare(*arguments)[0], fault))
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr(sys, "argv", ["gpu"])

    assert gpu.main() == bool(fault)
    steps = re.findall(r"^(kcn|esco), ([^:]+): .*\d", capsys.readouterr().out, re.MULTILINE)
    fast = "plain" if fault else "captured"
    expected = ["plain", fast, f"{fast}, a stack of 3", "scoring dev alone", "scoring dev in a stack of 8"]
    expected += ["a task", "plain", "captured"]
    assert [step for _, step in steps] == expected


def modules_beyond(*packages):
    """The installed modules that neither these packages bring, nor any that they require."""
    brought, waiting = {"ced-sweep"}, list(packages)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in brought:
            brought.add(name)
            required = map(Requirement, metadata.requires(name) or ())
            waiting += [own.name for own in required if not own.marker or own.marker.evaluate({"extra": ""})]
    owners = metadata.packages_distributions()
    modules = {name for name in owners if brought.isdisjoint(map(canonicalize_name, owners[name]))}
    return modules - sys.stdlib_module_names - {"benchmarks", "tests"}


def test_it_needs_only_torch_and_numpy_and_for_prompts_transformers():
    hidden = modules_beyond("torch", "numpy")
    assert {"yaml", "rich", "accelerate", "transformers"} < hidden
    # Some releases of Transformers' own dependencies bring pydantic, but a GPU image may lack it.
    still_hidden = modules_beyond("torch", "transformers") | {"pydantic"}
    script = f"""
import sys
sys.modules.update(dict.fromkeys({hidden}))
from benchmarks import gpu
gpu.SMALL = gpu.SMALL._replace(stacks=(2,))
assert gpu.main() == 0
for name in {hidden - still_hidden}:
    del sys.modules[name]
from benchmarks import prompt_task
prompt_task.LENGTHS = [5, 9, 7]
print(*next(gpu.prompt_figures(64, 1)))
"""
    done = python("-c", script, "--small", cwd=ROOT)
    assert done.returncode == 0, done.stderr
    figures = set(re.findall(r"^(\w+), ([^:]+): .*\d", done.stdout, re.MULTILINE))
    assert figures >= {("esco", "plain")} | set(product(["sharpseq", "retain"], ["plain", "a task"]))
    assert done.stdout.count("transformers") == 1


def test_its_settings_are_the_presets():
    presets = [
        authors_settings(**{"sam.mode": "per_objective"}),
        authors_settings(method="retain", **{"sam.mode": "none"}),
        resolve(read_overrides({"method": "esco", "data.path": "unread"})),
    ]
    for own, preset in zip([bare.SHARPSEQ, bare.RETAIN, bare.ESCO], presets, strict=True):
        assert own.flat() == preset.flat() | {"data.path": None}
        assert own.has_code == preset.has_code


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_its_accelerator_trains_as_accelerates_does(precision):
    settings = authors_settings(**{"head.width": 8, "train.device": "cpu", "train.precision": precision})

    def trained(accelerator):
        gpu.take_steps(state := gpu.synthetic_state(settings, gpu.SMALL.sizes, accelerator))
        return state.parameters

    with accelerated(settings.train) as accelerator:
        expected = trained(accelerator)
    torch.testing.assert_close(trained(bare.OneDevice(settings.train)), expected, rtol=0, atol=0)


def test_it_begins_no_figure_once_its_time_is_up(monkeypatch, capsys):
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr(sys, "argv", ["gpu", "--small", "--minutes", "0"])
    assert gpu.main() == 0
    assert re.findall(r"^(\w+), \w+:", capsys.readouterr().out, re.MULTILINE) == ["sharpseq"]


def test_a_stack_shares_a_steps_operations_among_its_members():
    settings = authors_settings(**{"head.width": 8, "train.device": "cpu"})
    figures = gpu.count_figures("sharpseq", settings, gpu.SMALL._replace(stacks=(2, 8)))
    counts = [re.search(r": ([\d.]+) operations and (\S+) reads", text).groups() for text, _ in figures]
    (_, plain_reads), (alone, _), (two, _), (eight, _) = counts
    assert float(alone) > float(two) == pytest.approx(4 * float(eight), abs=0.3)
    assert float(plain_reads) > 0
    assert [reads for _, reads in counts[1:]] == ["0"] * 3
