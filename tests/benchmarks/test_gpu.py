import sys

import pytest
import torch

from benchmarks import gpu
from ced.sweeps.doctor import speed
from ced.training.gpu import capture
from ced.training.synthetic import authors_settings
from tests.training.tape import TapeRecorder


@pytest.mark.parametrize("fault", [None, "differs"])
def test_an_epoch_counts_as_captured_only_if_it_was_replayed(monkeypatch, fault):
    monkeypatch.setattr(speed, "call_in_new_process", lambda call, *arguments, timeout: call(*arguments))
    monkeypatch.setattr(capture, "recorder_for", lambda _: TapeRecorder())
    compare = capture.compare_steps
    monkeypatch.setattr(capture, "compare_steps", lambda *arguments: (compare(*arguments)[0], fault))
    settings = authors_settings(**{"head.width": 8, "generator.ratio": 1, "train.device": "cpu"})
    assert speed.time_epoch(settings, 1, 600, rows=384, table_rows=16).is_captured == (not fault)


@pytest.mark.parametrize("is_captured", [True, False])
def test_each_figure_is_printed_as_it_comes_under_the_step_that_ran(monkeypatch, capsys, is_captured):
    printed = []

    def time_epoch(settings, *_):
        printed.append(capsys.readouterr().out)
        return speed.Timing(0.5, is_captured and settings.train.capture)

    monkeypatch.setattr(gpu, "time_epoch", time_epoch)
    monkeypatch.setattr(gpu, "prompt_step_seconds", lambda *_: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "a card")
    monkeypatch.setattr(sys, "argv", ["gpu"])
    assert gpu.main() == int(not is_captured)
    assert [text.count("0.50 s") for text in printed] == [0, 1, 1, 1, 1, 1]
    assert "".join(printed).count("captured") == 3 * is_captured
