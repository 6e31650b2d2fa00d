"""Choosing the device and the precision, and explaining why torch cannot use a GPU."""

import logging
import os
import re
import warnings
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

from ced.errors import UserError, first_line
from ced.host import installed_cards, thread_count, visible_card_count

logger = logging.getLogger(__name__)

# By CUDA's major version.
_MIN_DRIVERS = {12: 525, 13: 580}
_INSTALL = "`pip install uv && uv pip install --reinstall-package torch torch==2.13.0 --torch-backend={}`"
_OLDER_BUILD = f"install torch's CUDA 12.6 build with {_INSTALL.format('cu126')}"


def choose_device(setting: str) -> torch.device:
    """The device to compute on. All work with torch starts here, so this also limits the CPU's threads."""
    _limit_threads()
    if setting == "cpu" or (setting == "auto" and not gpu_count()):
        return torch.device("cpu")
    # A later card may be an old one that only drives the display.
    if not (fault := cuda_fault(cards=int(os.environ.get("LOCAL_WORLD_SIZE", 1)))):
        return torch.device("cuda")
    if setting == "cuda":
        raise UserError(f"the GPU cannot be used: {fault} To train on the CPU, set train.device=cpu.")
    logger.warning("The CPU is used, and not the GPU: %s To silence this, set train.device=cpu.", fault)
    return torch.device("cpu")


@cache
def _limit_threads() -> None:
    """Keep torch to this container's cores. It would start a thread for each core of the host."""
    if "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() > (allowed := thread_count()):
        torch.set_num_threads(allowed)


def uses_bfloat16(setting: str, device: torch.device) -> bool:
    """Resolve a precision setting. `auto` takes bfloat16 only where it is native, and so faster."""
    if setting != "auto":
        return setting == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def computing_in(dtype: torch.dtype, device: torch.device) -> AbstractContextManager[object]:
    """A block whose matrix products have this type."""
    return nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype=dtype)


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Move a tensor to the device. Unlike `to`, this does not wait for the GPU to finish its work."""
    if tensor.is_cpu and device.type != "cpu":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def gpu_count() -> int:
    """The cards that this process is meant to use."""
    return torch.cuda.device_count() or visible_card_count()


def cuda_fault(cards: int | None = None) -> str | None:
    """Explain why torch cannot use the first `cards`, by default all. Returns None if it can."""
    with warnings.catch_warnings(action="ignore"):  # torch warns of the same faults, without a fix.
        return _missing_kernels(cards) if torch.cuda.is_available() else _why_unavailable()


def _why_unavailable() -> str:
    if not installed_cards():
        return "there is no NVIDIA GPU here, or its driver is not loaded. Check that `nvidia-smi` lists one."
    if not gpu_count():
        return "CUDA_VISIBLE_DEVICES hides every card. Unset it, or ask your scheduler for a GPU."
    if torch.version.cuda is None:
        return (
            f"torch {torch.__version__} was built without CUDA. Install a CUDA build with "
            f"{_INSTALL.format('auto')}."
        )
    driver, needed = installed_cards()[0].driver, _MIN_DRIVERS.get(int(torch.version.cuda.split(".")[0]), 0)
    if (found := int(driver.split(".")[0])) < needed:
        return (
            f"NVIDIA's driver is {driver}, and torch's CUDA {torch.version.cuda} needs {needed} or later. "
            f"Update the driver{f', or {_OLDER_BUILD}' if found >= _MIN_DRIVERS[12] else ''}."
        )
    try:
        torch.cuda.init()
        cause = "torch finds no card"
    except (RuntimeError, AssertionError) as error:
        cause = first_line(error)
    return f"CUDA does not start ({cause}). After a driver's update, the machine must be restarted."


def _missing_kernels(cards: int | None) -> str | None:
    if torch.version.cuda is None:  # A ROCm build names its architectures otherwise.
        return None
    names = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    built = [(kind, int(number)) for kind, number in names]
    for index in range(torch.cuda.device_count())[:cards]:
        major, minor = torch.cuda.get_device_capability(index)
        # Machine code serves later cards of its own generation, and PTX serves all later ones.
        if not any(n <= 10 * major + minor and (kind == "compute" or n // 10 == major) for kind, n in built):
            is_old = 10 * major + minor < min(number for _, number in built)
            fix = _OLDER_BUILD if is_old else "install a later torch, or its build for a later CUDA"
            name = torch.cuda.get_device_name(index)
            others = " Or leave it out of CUDA_VISIBLE_DEVICES." * (torch.cuda.device_count() > 1)
            return (
                f"torch {torch.__version__} has no kernels for card {index}, a {name} of compute capability "
                f"{major}.{minor}. To use it, {fix}.{others}"
            )
    return None
