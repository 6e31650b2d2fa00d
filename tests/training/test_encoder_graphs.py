"""Prompts through a replayed encoder, against the plain step. Without a GPU, a tape is the graph."""

from copy import deepcopy

import pytest
import torch

from benchmarks.prompt_task import second_task, task_settings, write_corpus
from ced.training.accelerator import accelerated
from ced.training.gpu.cuda_graph import recorder_for
from ced.training.gpu.encoder_graphs import PromptStep
from ced.training.step import Step
from tests import mini
from tests.training.tape import TapeRecorder

TYPES, LENGTHS = 4, [7, 3, 30, 12, 1, 18, 5, 13, 44, 9, 26, 2]
SETTINGS = {"head.width": 16, "head.dropout": 0, "prompts.replay_every": 1, "prompts.batch_size": 2}
SETTINGS |= {"encoder.precision": "float32", "train.precision": "float32"}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("prompts")
    config = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "initializer_range": 0.3}
    # The longest sentence cannot be padded to a whole multiple of 16.
    encoder = mini.write_encoder(root / "encoder", max_position_embeddings=56, **config)
    return write_corpus(root / "corpus", LENGTHS, TYPES), encoder


def compared_with_the_plain_step(folders, changes):
    """Take two epochs of steps both ways from the same weights, and return the replaying step."""
    settings = task_settings(*folders, SETTINGS | changes)
    with accelerated(settings.train) as accelerator:
        context, stage, _ = second_task(settings, accelerator)
        detector = context.learner.detector
        plain = Step(detector, stage, torch.optim.SGD(detector.parameters(), lr=1), settings, accelerator)
        fast = PromptStep(plain, detector, recorder_for(accelerator.device) or TapeRecorder())
        start = deepcopy(detector.state_dict())
        for batches in stage.sampler.draw_each(2 * stage.sampler.epoch(torch.Generator())):
            updates = []
            for step in (fast, plain):
                step(batches)
                updates.append({name: start[name] - now for name, now in detector.state_dict().items()})
                detector.load_state_dict(start)
            assert updates[1]["prompts"].norm() > 1e-4
            torch.testing.assert_close(*updates, rtol=1e-3, atol=1e-4)
    return fast


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "settings",
    [{"method": "esco"}, {"method": "emp", "sam.mode": "per_objective", "sam.objectives": "all"}],
    ids=["esco", "emp with SAM"],
)
def test_the_replayed_encoder_gives_the_plain_updates(folders, settings, device):
    step = compared_with_the_plain_step(folders, settings | {"train.device": device})
    assert step.fault is None
    assert 2 < len(step._slots[0]._recordings) < len(LENGTHS) / 2
    assert step._slots[1]._recordings
    assert all(slot.is_free for slot in step._slots)


@pytest.mark.parametrize("device", DEVICES)
def test_an_encoder_that_cannot_be_captured_runs_the_plain_way(folders, monkeypatch, caplog, device):
    real = torch.nn.functional.layer_norm
    monkeypatch.setattr(
        torch.nn.functional,
        "layer_norm",
        lambda x, *rest, **named: (x.sum().item(), real(x, *rest, **named))[1],
    )
    assert compared_with_the_plain_step(folders, {"method": "esco", "train.device": device}).fault
    assert caplog.text.count("could not be captured") == 1
