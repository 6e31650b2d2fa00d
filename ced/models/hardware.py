"""What the device and precision settings come to on this machine."""

import logging
import os
from functools import cache

import torch

from ced.errors import UserError
from ced.host import thread_count
from ced.models.gpus import cuda_fault, gpu_count

logger = logging.getLogger(__name__)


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
    """torch starts a thread for each core of the host, even in a container that may use only a few."""
    if "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() > (allowed := thread_count()):
        torch.set_num_threads(allowed)


def uses_bfloat16(setting: str, device: torch.device) -> bool:
    """`auto` takes bfloat16 only where it is native: emulated, it is slower than float32."""
    if setting != "auto":
        return setting == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Unlike `to`, this does not wait for the GPU to finish what it has been given."""
    if tensor.is_cpu and device.type != "cpu":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
