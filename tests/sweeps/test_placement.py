"""Which device a sweep's processes use, and what happens when a GPU fails."""

import os

import pytest
import torch

import ced
from ced.models import hardware
from ced.sweeps import runner
from ced.sweeps.cluster.failures import Failure
from ced.sweeps.storage.credentials import Credentials
from ced.training import opening
from tests.support import python, read_json

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
CUBLAS = "CUDA error: CUBLAS_STATUS_{} when calling `cublasCreate(handle)`"


@pytest.mark.parametrize(
    ("error", "action", "cause"),
    [
        (RuntimeError(CUBLAS.format("EXECUTION_FAILED")), "retry", "RuntimeError: CUDA error: CUBLAS"),
        (RuntimeError(CUBLAS.format("ALLOC_FAILED")), "retry", "memory ran out"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR"), "retry", "RuntimeError: cuDNN"),
        (RuntimeError("Triton Error [CUDA]: out of memory"), "retry", "memory ran out"),
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB"), "retry", "memory ran out"),
        (torch.AcceleratorError("CUDA error: out of memory"), "retry", "memory ran out"),
        (
            torch.AcceleratorError("CUDA error: CUDA-capable device(s) is/are busy or unavailable"),
            "retry",
            "exclusive",
        ),
        (
            RuntimeError("Expected all tensors to be on the same device, but found cuda:0"),
            "skip",
            "Expected all",
        ),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "skip", "memory ran out"),
    ],
)
def test_a_gpus_failure_is_tried_again_in_a_new_process_and_a_bug_is_not(error, action, cause):
    failure = Failure.of(error)
    assert (failure.action, cause in failure.cause) == (action, True)


@pytest.fixture
def unscheduled(monkeypatch):
    """A machine with a working GPU, on which a sweep goes as far as Ray. Holds what it did."""
    done = []

    def warm_up(plan, corpus):
        done.append(("in the driver", plan.settings.train.device))

    def elsewhere(function, plan, corpus):
        done.append(("in a new process", plan.settings.train.device))

    monkeypatch.setattr(hardware, "gpu_count", lambda: 1)
    monkeypatch.setattr(hardware, "cuda_fault", lambda: None)
    monkeypatch.setattr(opening, "warm_up", warm_up)
    monkeypatch.setattr(runner, "call_in_new_process", elsewhere)
    monkeypatch.setattr(runner._Runner, "_run_jobs", lambda *arguments: done.append(arguments[3].gpu))
    return done


def test_the_driver_encodes_on_the_trials_device_and_never_holds_a_card(unscheduled, sweep_file, tmp_path):
    file = sweep_file("grid: {seed: [1, 2]}", **{"train.device": "auto"})
    ced.sweep(file, out=tmp_path / "out")
    ced.sweep(file, ["resources.gpu=0"], out=tmp_path / "out")
    assert unscheduled == [("in a new process", "cuda"), 1, ("in the driver", "cpu"), 0]


def test_a_local_sweep_asks_ray_for_no_gpu_where_torch_has_none(
    unscheduled, sweep_file, monkeypatch, tmp_path
):
    monkeypatch.setattr(hardware, "gpu_count", lambda: 0)  # As on a Mac, whose GPU Ray counts.
    ced.sweep(sweep_file("grid: {seed: [1, 2]}", **{"train.device": "auto"}), out=tmp_path / "out")
    assert unscheduled == [("in the driver", "cpu"), 0]


def test_a_stored_hub_login_travels_and_stays_out_of_logs(tmp_path):
    (tmp_path / "token").write_text("hf_stored\n")
    script = "from ced.sweeps.storage.credentials import *; c = Credentials.of_this_process()"
    script += "; print(c, c.variables)"
    shown, _, variables = python("-c", script, env=os.environ | {"HF_HOME": str(tmp_path)}).stdout.partition(
        " "
    )
    assert shown == repr(Credentials({}))
    assert "'HF_TOKEN': 'hf_stored'" in variables


@needs_gpu
def test_a_cuda_sweep_trains_on_the_card_and_its_driver_does_not_touch_it(sweep_file, tmp_path):
    pytest.importorskip("ray")
    file = sweep_file("grid: {seed: [1, 2]}", "resources: {gpu: 1/2}", **{"train.device": "auto"})
    script = "import sys, ced, torch; ced.sweep(sys.argv[1], out=sys.argv[2])\n"
    script += "print(torch._C._cuda_hasPrimaryContext(0))"
    ran = python(
        "-c", script, file, tmp_path / "out", env=os.environ | {"CED_CACHE": str(tmp_path / "cache")}
    )
    assert ran.stdout.split()[-1:] == ["False"], ran.stderr
    results = map(read_json, tmp_path.rglob("result.json"))
    assert [result["tasks"][0]["hardware"]["device"] for result in results] == ["cuda", "cuda"]
