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
    small = {"head.width": 8, "train.device": "cpu", "train.batch_size": 32, "memory.size": 1}
    monkeypatch.setattr(gpu, "METHODS", {"kcn": {"method": "kcn", "sam.mode": "none", **small}})
    monkeypatch.setattr(gpu, "LENGTHS", [5, 9, 7])
    for module in (capture, gpu):
        monkeypatch.setattr(module, "recorder_for", lambda _: TapeRecorder())
    compare, figures = capture.compare_steps, gpu.epoch_figures
    monkeypatch.setattr(capture, "compare_steps", lambda *arguments: (compare(*arguments)[0], fault))
    monkeypatch.setattr(gpu, "epoch_figures", lambda name, rows, _: figures(name, rows, has_gpu=True))
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr(sys, "argv", ["gpu", "--rows", "128", "--bert-width", "64", "--bert-layers", "1"])

    assert gpu.main() == bool(fault)
    steps = re.findall(r"^(kcn|esco), (\w+).* \d[\d.]* m?s ", capsys.readouterr().out, re.MULTILINE)
    first = ("kcn", "plain" if fault else "captured")
    assert steps == [first, ("kcn", "plain"), ("esco", "plain"), ("esco", "captured")]
