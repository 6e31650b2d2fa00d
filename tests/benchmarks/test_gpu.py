import re
import sys

import pytest
import torch

from benchmarks import gpu
from ced.training.gpu import capture
from tests.training.tape import TapeRecorder


@pytest.mark.parametrize("fault", [None, "differs"])
def test_the_benchmark_names_the_step_that_really_ran(monkeypatch, capsys, fault):
    """It runs at a small size on the CPU, with a tape in the CUDA graph's place."""
    monkeypatch.setattr(gpu, "METHODS", {"kcn": {"method": "kcn", "sam.mode": "none", "memory.size": 1}})
    monkeypatch.setattr(gpu, "LENGTHS", [5, 9, 7])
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
    expected = ["plain", fast, f"{fast}, a stack of 3", "a task", "plain", "captured"]
    assert [step for _, step in steps] == expected


def test_it_begins_no_figure_once_its_time_is_up(monkeypatch, capsys):
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr(sys, "argv", ["gpu", "--small", "--minutes", "0"])
    assert gpu.main() == 0
    assert re.findall(r"^(\w+), \w+:", capsys.readouterr().out, re.MULTILINE) == ["sharpseq"]


def test_a_stack_shares_a_steps_operations_among_its_members():
    settings = gpu.authors_settings(**{"head.width": 8, "train.device": "cpu"})
    figures = gpu.count_figures("sharpseq", settings, gpu.SMALL._replace(stacks=(2, 8)))
    counts = [re.search(r": ([\d.]+) operations and (\S+) reads", text).groups() for text, _ in figures]
    (_, plain_reads), (alone, _), (two, _), (eight, _) = counts
    assert float(alone) > float(two) == pytest.approx(4 * float(eight), abs=0.3)
    assert float(plain_reads) > 0
    assert [reads for _, reads in counts[1:]] == ["0"] * 3
