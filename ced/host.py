"""What this process has to work with: CPU time, GPUs, open files and installed packages."""

import ctypes
import gc
import math
import os
import platform
import re
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# What Ray recommends.
_WANTED_OPEN_FILES = 65_536
_COLLECTIONS_PER_FULL_ONE = 1000
# M_TRIM_THRESHOLD at its maximum, and M_MMAP_MAX.
_MALLOC_OPTIONS = {-1: 2**31 - 1, -4: 0}


def thread_count() -> int:
    """How many threads should compute. OMP_NUM_THREADS decides, as it does for torch and in Ray's workers."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_cpu_quotas()])


def _cpu_quotas() -> list[int]:
    """The limits of this process's cgroup and of those above it, such as `docker run --cpus`, in cores."""
    quotas = []
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # Version 2 of cgroups.
            mount, files = _CGROUP_ROOT, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = _CGROUP_ROOT / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        for folder in (own := Path(group.lstrip("/")), *own.parents):
            with suppress(OSError):  # A container may have only its own group, mounted as the root.
                quota, period = " ".join((mount / folder / file).read_text() for file in files).split()
                if quota.isdecimal():  # No limit is "max" or -1.
                    quotas.append(math.ceil(int(quota) / int(period)))
    return quotas


def raise_open_files_limit() -> int:
    """Raise the soft limit, often 1,024, for this process and its children. Returns how many may be open."""
    try:
        import resource
    except ImportError:  # Windows has no such limit, but its select() takes only so many sockets.
        return 512
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _WANTED_OPEN_FILES)
    if 0 <= soft < wanted:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        except (ValueError, OSError):  # macOS has a lower limit than the one that it reports.
            return soft
    return wanted


def spare_full_collections() -> None:
    """Keep the cycle collector from walking all of torch's objects, which doubles a short command's time."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, _COLLECTIONS_PER_FULL_ONE)


def keep_freed_memory() -> None:
    """Let glibc reuse freed tensors' memory, which it would hand back and fault in again in each step."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


def package_version(name: str) -> str | None:
    """Return a package's version without importing it, or None if it is not installed."""
    try:
        return version(name)
    except PackageNotFoundError:
        return None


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


def visible_card_count() -> int:
    """How many of those cards CUDA_VISIBLE_DEVICES leaves to this process. It needs no torch."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return len(installed_cards())
    # CUDA reads the list up to its first invalid entry, so "" and "-1" hide every card.
    listed = re.match(r"((\d+|(GPU|MIG)-[^,]+)(,|$))*", visible.replace(" ", ""))
    return min(len(installed_cards()), len(re.findall("[^,]+", listed[0] if listed else "")))
