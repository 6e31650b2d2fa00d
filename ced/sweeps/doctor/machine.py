"""All the checks of one machine, in order, each with the fix for a failure that names none itself."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ced.isolation import call_in_new_process
from ced.models.cache import cache_folder
from ced.models.hardware import gpu_count
from ced.sweeps.doctor import devices
from ced.sweeps.doctor.diagnosis import Finding, attempt
from ced.sweeps.doctor.folders import check_folder, check_output
from ced.sweeps.doctor.software import check_driver, check_versions
from ced.sweeps.storage.sweep_folder import Claim, SweepFolder

_SECONDS_PER_CHECK = 300
_ON_A_GPU = ("Triton", "captured step", "reduction", "stacks")

_REINSTALL = "Install ced again, in a new virtual environment."
_CARD_FIX = "See in `nvidia-smi -q` whether the card is sound, or hide it with CUDA_VISIBLE_DEVICES."
_CAPTURE_FIX = "Set train.capture=false."
_STACK_FIX = "Set resources.stack=1 in a sweep."
_NCCL_FIX = (
    "Try NCCL_P2P_DISABLE=1, and read what NCCL_DEBUG=INFO prints. Trials of one card do not need this."
)
_CACHE_FIX = "Set CED_CACHE to a folder on a local disk with room."
_OUTPUT_FIX = "Give --out a folder with room, or s3://BUCKET/FOLDER."


def check_machine(
    out: SweepFolder | None, marker: Claim | None = None, expects_gpu: bool = False
) -> Iterator[tuple[str, Finding]]:
    yield "versions", attempt(check_versions, _REINSTALL)
    yield "driver", (driver := attempt(partial(check_driver, expects_gpu), _REINSTALL))
    has_gpu = driver.status == "ok"
    for index in range(gpu_count() if has_gpu else 0):
        yield f"card {index}", (card := _isolated(devices.check_card, f"cuda:{index}", fix=_CARD_FIX))
        has_gpu &= index > 0 or card.status == "ok"  # The other checks use the first card.
    yield "prompts", _isolated(devices.check_prompts, "cuda" if has_gpu else "cpu", fix=_REINSTALL)
    if has_gpu:
        yield from _gpu_checks()
    else:
        yield from ((name, Finding("skipped", "it needs a working GPU.")) for name in _ON_A_GPU)
    yield "cache", attempt(partial(check_folder, cache_folder(), _CACHE_FIX), _CACHE_FIX)
    if out:
        yield "output", attempt(partial(check_output, out, marker, _OUTPUT_FIX), _OUTPUT_FIX)
    else:
        yield "output", Finding("skipped", "give --out the folder that the nodes are to share.")


def _gpu_checks() -> Iterator[tuple[str, Finding]]:
    yield "Triton", _isolated(devices.check_triton, fix=_REINSTALL)
    yield "captured step", _isolated(devices.check_capture, "cuda", fix=_CAPTURE_FIX)
    if gpu_count() > 1:
        yield "reduction", _isolated(devices.check_reduction, "cuda", fix=_NCCL_FIX)
    else:
        yield "reduction", Finding("skipped", "it needs two GPUs.")
    for index in range(gpu_count()):
        found = _isolated(devices.check_stacks, f"cuda:{index}", fix=_STACK_FIX)
        # A sweep runs its trials one by one where stacks fail.
        yield (
            f"stacks on card {index}",
            found._replace(status="warning") if found.status == "failed" else found,
        )


def _isolated(check: Callable[..., Finding], *arguments: Any, fix: str) -> Finding:
    call = partial(call_in_new_process, _silently, check, *arguments, timeout=_SECONDS_PER_CHECK)
    return attempt(call, fix)


def _silently(check: Callable[..., Finding], *arguments: Any) -> Finding:
    logging.disable(logging.WARNING)  # A finding says what the trainer's own messages would.
    return check(*arguments)
