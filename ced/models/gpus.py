"""This machine's GPUs, and why torch cannot use them if it cannot. Nothing here takes memory on a card."""

import os
import re
import subprocess
import warnings
from functools import cache
from typing import NamedTuple

import torch

from ced.errors import first_line

# By CUDA's major version.
_MIN_DRIVERS = {12: 525, 13: 580}
_INSTALL = "`pip install uv && uv pip install --reinstall-package torch torch==2.13.0 --torch-backend={}`"
_OLDER_BUILD = f"install torch's CUDA 12.6 build with {_INSTALL.format('cu126')}"


class Card(NamedTuple):
    name: str
    driver: str


@cache
def installed_cards() -> list[Card]:
    """The cards that NVIDIA's driver reports, as Ray counts them, whether or not torch can use them."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [Card(*line.rsplit(", ", 1)) for line in listing.splitlines() if ", " in line]


def gpu_count() -> int:
    """The cards that this process is meant to use."""
    if count := torch.cuda.device_count():
        return count
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return len(installed_cards())
    # CUDA reads the list up to its first invalid entry, so "" and "-1" hide every card.
    listed = re.match(r"((\d+|(GPU|MIG)-[^,]+)(,|$))*", visible.replace(" ", ""))
    return min(len(installed_cards()), len(re.findall("[^,]+", listed[0] if listed else "")))


def cuda_fault(cards: int | None = None) -> str | None:
    """The cause and the fix, in whole sentences, unless torch can use the first `cards`, by default all."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns of the same faults, without a fix.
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
