"""The captured step against the plain one. Without a GPU, a tape of kernels stands in for the CUDA graph."""

from dataclasses import astuple

import numpy as np
import pytest
import torch

from ced.methods import losses
from ced.methods.esco import Prototypes
from ced.models import source as sources
from ced.models.source import ResidentSource, VectorSource
from ced.training.accelerator import accelerated
from ced.training.flat_step import FlatStep
from ced.training.gpu import capture, cuda_graph
from ced.training.gpu.capture import CapturedStep
from ced.training.optimizer import build_optimizer
from ced.training.synthetic import (
    Sizes,
    authors_settings,
    composed_stage,
    fifth_task,
    fill_with_noise,
    trained_learner,
)
from ced.training.totals import EpochTotals
from tests.mini import GROUPS
from tests.support import read_lines, weights
from tests.training.tape import NoReads, Tape, TapeRecorder, tensors

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
CASES = {
    "sharpseq": {"method": "sharpseq", "sam.mode": "per_objective"},
    "shared": {"method": "esco-sharpseq", "sam.mode": "shared"},
    "retain": {"method": "retain", "sam.mode": "none", "train.min_steps": 20},
    "kcn": {"method": "kcn", "sam.mode": "none"},
    "eeil": {"method": "eeil", "sam.mode": "none"},
}
# Few and small steps, as AdamW magnifies rounding. An epoch ends with a shorter batch.
GENTLE = {"train.batch_size": 70, "train.learning_rate": 1e-3, "train.epsilon": 1e-4}
NO_DROPOUT = {"head.dropout": 0, "head.input_dropout": 0}


@pytest.fixture
def recorder(monkeypatch):
    tape, real = TapeRecorder(), capture.recorder_for
    monkeypatch.setattr(capture, "recorder_for", lambda device: real(device) or tape)
    return tape


def trained(train, case, **overrides):
    return train(case["method"], GENTLE | case | overrides)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CASES)
def test_the_captured_step_trains_as_the_plain_one(train, recorder, caplog, name, device):
    # A graph on a GPU need not draw the dropout masks that plain kernels do.
    case = CASES[name] | {"train.device": device} | (NO_DROPOUT if device == "cuda" else {})
    captured, plain = trained(train, case), trained(train, case, **{"train.capture": False})
    assert "plain" not in caplog.text
    assert device == "cuda" or recorder.replays >= 8
    torch.testing.assert_close(weights(captured), weights(plain), rtol=0, atol=5e-5)
    for ours, theirs in zip(*(read_lines(run / "history.jsonl") for run in (captured, plain)), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["sharpseq", "retain"])
def test_the_step_is_captured_in_bfloat16_with_dropout(train, recorder, caplog, method, device):
    settings = {"train.device": device, "train.precision": "bfloat16", "tasks.groups": GROUPS[:2]}
    run = train(method, settings | {"train.epochs": 4, "train.min_steps": 0})
    assert "plain" not in caplog.text
    losses = [
        row["loss/ed"] for row in read_lines(run / "history.jsonl") if row["task"] == 1 and "epoch" in row
    ]
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("device", DEVICES)
def test_a_capture_that_fails_falls_back_with_a_warning(train, recorder, monkeypatch, caplog, device):
    real = losses.classification

    def reading(logits, labels, *rest):
        int(labels[0])
        return real(logits, labels, *rest)

    monkeypatch.setattr(losses, "classification", reading)
    case = CASES["kcn"] | {"train.device": device} | (NO_DROPOUT if device == "cuda" else {})
    fallen = trained(train, case)
    assert caplog.text.count("The step could not be captured, and runs the plain way") == 3
    assert recorder.replays == 0
    plain = trained(train, case, **{"train.capture": False})
    torch.testing.assert_close(weights(fallen), weights(plain), rtol=0, atol=5e-5)


def with_a_stale_batch(monkeypatch):
    """The recording keeps the rows that it was made with."""
    real = FlatStep.__call__

    def on_a_copy(self, batches, kept={}):  # noqa: B006
        return real(
            self, kept.setdefault(self, {name: capture._copy(batch) for name, batch in batches.items()})
        )

    monkeypatch.setattr(FlatStep, "__call__", on_a_copy)


def with_a_lost_update(monkeypatch):
    real = CapturedStep._replay

    def losing(self):
        bias = self._optimizer.param_groups[0]["params"][-1].detach()
        before, record = bias.clone(), real(self)
        bias.copy_(before)
        return record

    monkeypatch.setattr(CapturedStep, "_replay", losing)


def with_a_nan(monkeypatch):
    real = CapturedStep._replay

    def spoiling(self):
        record = real(self)
        next(iter(self._optimizer.state.values()))["exp_avg_sq"][0] = torch.nan
        return record

    monkeypatch.setattr(CapturedStep, "_replay", spoiling)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("plant", [with_a_stale_batch, with_a_lost_update, with_a_nan])
def test_a_recording_that_differs_is_dropped_and_leaves_no_trace(
    train, recorder, monkeypatch, caplog, plant, device
):
    case = CASES["sharpseq"] | {"train.device": device}
    plain = trained(train, case, **{"train.capture": False})
    plant(monkeypatch)
    torch.testing.assert_close(weights(trained(train, case)), weights(plain), rtol=0, atol=5e-5)
    assert caplog.text.count("The captured step differs from the plain one, which takes over") == 3
    assert recorder.replays <= 3


@needs_gpu
def test_a_cuda_step_is_captured_without_triton_too(train, monkeypatch, caplog):
    monkeypatch.setattr(cuda_graph, "triton_fault", lambda device: "no C compiler")
    monkeypatch.setattr(cuda_graph, "_fastest_step", cuda_graph._fastest_step.__wrapped__)
    case = CASES["sharpseq"] | {"train.device": "cuda"} | NO_DROPOUT
    captured, plain = trained(train, case), trained(train, case, **{"train.capture": False})
    assert "steps are slower (no C compiler)" in caplog.text
    assert "plain" not in caplog.text
    torch.testing.assert_close(weights(captured), weights(plain), rtol=0, atol=5e-5)


@pytest.mark.parametrize(
    ("method", "overrides"),
    [
        ("sharpseq", {"combiner.kind": "pcgrad"}),
        ("esco", {"train.epochs": 1, "prompts.checkpointing": True}),
        ("own", {}),
    ],
)
def test_what_cannot_be_captured_runs_the_plain_way(train, recorder, method_file, caplog, method, overrides):
    train(method_file("pass") if method == "own" else method, overrides)
    assert recorder.replays == 0
    assert "plain" not in caplog.text


def taped_steps(case, old_types, steps):
    """Each with its share of the epoch's totals, after a first that allocates AdamW's state."""
    settings, sizes = authors_settings(**case | {"train.device": "cpu"}), Sizes(12, old_types, 2)
    settings = settings.replace({"head.width": 8, "train.batch_size": 16})
    learner, task = trained_learner(settings, sizes), fifth_task(400, sizes)
    source = ResidentSource.of(fill_with_noise(np.empty((400, 12), np.float16)), torch.device("cpu"))
    stage = composed_stage(learner, task, source, settings)
    with accelerated(settings.train) as accelerator:
        optimizer = build_optimizer(learner.detector.train(), settings, {})
        step, totals = FlatStep(learner.detector, stage, optimizer, settings, accelerator), EpochTotals(9)
        tapes = []
        for positions in stage.sampler.epoch(torch.Generator())[: 1 + steps]:
            batches = stage.sampler.draw(positions)
            with NoReads(), Tape() as tape:
                totals.add(step(batches))
            tapes.append(tape)
    return tapes[1:]


@pytest.mark.parametrize("name", CASES)
def test_every_step_is_one_fixed_list_of_kernels_whatever_the_number_of_types(name):
    first, second = taped_steps(CASES[name], old_types=3, steps=2)
    assert first.outline() == second.outline()
    (larger,) = taped_steps(CASES[name], old_types=30, steps=1)
    assert [kernel for kernel, _ in larger.outline()] == [kernel for kernel, _ in first.outline()]


@pytest.mark.parametrize("name", CASES)
def test_a_step_on_a_device_touches_nothing_on_the_host(name, monkeypatch):
    """The meta device holds no values, so any read raises. A capture would freeze a tensor of the host."""
    settings, sizes, meta = authors_settings(**CASES[name]), Sizes(12, 3, 2), torch.device("meta")
    of = Prototypes.of
    monkeypatch.setattr(Prototypes, "of", lambda task: Prototypes(*(t.to(meta) for t in astuple(of(task)))))
    learner, task = trained_learner(settings, sizes), fifth_task(400, sizes)
    source = VectorSource(fill_with_noise(np.empty((400, 12), np.float16)), torch.device("cpu"))
    stage = composed_stage(learner, task, source, settings)
    batches = stage.sampler.draw(stage.sampler.epoch(torch.Generator())[0])
    batches = {name: type(b)._make(t if t is None else t.to(meta) for t in b) for name, b in batches.items()}
    detector = learner.detector.to(meta).train()
    with accelerated(settings.train) as accelerator, Tape() as tape:
        FlatStep(detector, stage, torch.optim.SGD(detector.parameters()), settings, accelerator)(batches)
    assert [kernel for kernel, *parts in tape.kernels if not all(t.is_meta for t in tensors(parts))] == []


@pytest.mark.parametrize("device", DEVICES)
def test_a_table_on_the_device_serves_the_rows_that_streaming_does(monkeypatch, device):
    monkeypatch.setattr(sources, "_ROWS_PER_UPLOAD", 7)
    table, rows = fill_with_noise(np.empty((50, 6), np.float16)), np.array([49, 0, 7, 7, 20])
    expected = torch.from_numpy(table[rows]).float()
    for source in (ResidentSource.of(table, torch.device(device)), VectorSource(table, torch.device(device))):
        assert torch.equal(source.inputs(rows).cpu(), expected)


def test_a_table_that_does_not_fit_is_streamed(monkeypatch):
    def taken_by_another(table, device):
        raise torch.OutOfMemoryError

    table, gpu = np.zeros((100, 10), np.float16), torch.device("cuda")
    for free, upload, expected in [
        (10_000, lambda table, device: "uploaded", str),
        (3_000, lambda table, device: "uploaded", VectorSource),
        (10_000, taken_by_another, VectorSource),
    ]:
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device, free=free: (free, 10**9))
        monkeypatch.setattr(ResidentSource, "of", upload)
        assert type(sources.vector_source(table, gpu)) is expected
