"""Checks that compute on a device. Each is run in a process of its own, as a CUDA error spoils a process."""

import tempfile
from collections.abc import Generator
from functools import partial
from pathlib import Path

import psutil
import torch

from ced.config.entries import read_overrides
from ced.config.schema import Settings, TrainSettings
from ced.sweeps.cluster.distributed import on_ranks
from ced.sweeps.doctor.diagnosis import Finding
from ced.training.accelerator import accelerated
from ced.training.gpu.capture import CapturedStep
from ced.training.gpu.cuda_graph import triton_fault
from ced.training.loop import take_steps
from ced.training.plan import Planner
from ced.training.run import execute
from ced.training.run_folder import RunFolder
from ced.training.stack import MAX_STACK
from ced.training.stack.sizing import Memory, StepTimer, room_for
from ced.training.synthetic import TASK_ROWS, NoiseSource, Sizes, authors_settings, begun_state

_MIN_PROMPT_F1 = 75
_CAPTURE_STEPS = 5


def check_card(device: str) -> Finding:
    matrix = torch.randn(256, 256, generator=torch.Generator().manual_seed(0))
    exact, there = matrix.double() @ matrix.double(), matrix.to(device)
    if not (error := ((there @ there).cpu() - exact).norm() / exact.norm()) < 1e-2:
        return Finding("failed", f"a matrix product is off by {error:.0%}. Take the card out of use.")
    free, total = (size / 2**30 for size in torch.cuda.mem_get_info(device))
    return Finding("ok", f"{torch.cuda.get_device_name(device)}, with {free:.0f} of {total:.0f} GiB free")


def check_triton() -> Finding:
    if fault := triton_fault(torch.device("cuda")):
        return Finding(
            "warning",
            f"steps are slower without it ({fault}). On Linux, install a C compiler and Python's headers, "
            "and let TRITON_CACHE_DIR name a folder that can be written.",
        )
    return Finding("ok", "it compiles and runs a kernel.")


def check_capture(device: str) -> Finding:
    for method, sam in (("sharpseq", "per_objective"), ("retain", "none")):
        if fault := _capture_fault(
            authors_settings(method=method, **{"sam.mode": sam, "train.device": device})
        ):
            return Finding("failed", f"{method}: {fault} Set train.capture=false, or install another torch.")
    return Finding("ok", "it agrees with the plain step, for sharpseq and retain.")


def check_stacks(card: str) -> Finding:
    """Find the size of stack that a sweep of SharpSeq would take on this card, for MAVEN's last task."""
    if (device := torch.device(card)).type == "cuda":
        torch.cuda.set_device(device)
    settings, sizes = authors_settings(**{"train.device": device.type, "sam.mode": "per_objective"}), Sizes()
    timer, memory = StepTimer(settings, sizes), Memory(psutil.virtual_memory().available)
    best = timer.best_size(MAX_STACK, room_for(settings, sizes, TASK_ROWS, memory))
    alone, share = (timer.seconds(size) * TASK_ROWS / settings.train.batch_size for size in (1, best))
    detail = f"a SharpSeq epoch of MAVEN's task 5 takes {alone:.2f} s alone"
    if best == 1:
        return Finding("ok", f"{detail}, and stacks do not pay here.")
    return Finding("ok", f"{detail}, and {share:.2f} s a trial in the best stack, of {best}.")


def check_prompts(device: str) -> Finding:
    """ESCO on two tasks of the mini stream, through the real trainer."""
    from ced.training.verify import mini  # Transformers takes seconds to import.

    with tempfile.TemporaryDirectory() as scratch:
        root, planner = Path(scratch), Planner()
        own = {"method": "esco", "tasks.groups": mini.GROUPS[:2], "train.device": device}
        own |= {"data.path": str(mini.write_corpus(root / "corpus")), "train.precision": "auto"}
        own |= {"encoder.name": str(mini.write_encoder(root / "encoder")), "encoder.precision": "auto"}
        plan = planner.plan(read_overrides(mini.SETTINGS | mini.TO_CONVERGENCE | own))
        f1 = execute(plan, planner.corpus(plan.settings), RunFolder(root / "run"), "doctor")["test_f1"][-1]
    detail = f"ESCO learns a tiny corpus on {'the GPU' if device == 'cuda' else 'the CPU'}, to F1 {f1:.0f}."
    if f1 < _MIN_PROMPT_F1:
        return Finding("failed", f"{detail} Set train.precision and encoder.precision to float32.")
    return Finding("ok", detail)


def check_reduction(device: str) -> Finding:
    (total,) = on_ranks(partial(_sum_over_ranks, device), ranks=2, device=device)
    if total != [3, 3]:
        return Finding("failed", f"1 + 2 came to {total} over two ranks. Give each trial one card at most.")
    return Finding("ok", "two ranks sum their tensors.")


def _capture_fault(settings: Settings) -> str | None:
    with accelerated(settings.train) as accelerator:
        source = NoiseSource.on(accelerator.device, 4096)
        state = begun_state(
            settings, Sizes(), _CAPTURE_STEPS * settings.train.batch_size, source, accelerator
        )
        take_steps(state)
    assert isinstance(state.step, CapturedStep)
    return state.step.fault


def _sum_over_ranks(device: str) -> Generator[list[float], None, None]:
    with accelerated(TrainSettings.validate({"device": device})) as accelerator:
        own = torch.full([2], 1.0 + accelerator.process_index, device=accelerator.device)
        yield accelerator.reduce(own, "sum").tolist()
