"""Ending the processes that we started, and no others. `ray stop` would end every Ray of the user."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

_SECONDS_TO_DIE = 5


def children() -> set[psutil.Process]:
    return set(psutil.Process().children())


def with_descendants(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process, *process.children(recursive=True)]
    return found


def working_in(scratch: Path) -> list[psutil.Process]:
    """The processes whose TMPDIR is this private folder, including orphans that are no descendants."""
    found = psutil.process_iter(["environ"], ad_value={})
    return [process for process in found if process.info["environ"].get("TMPDIR") == str(scratch)]


def kill(processes: Iterable[psutil.Process]) -> None:
    """Kill them and wait until they are gone, so that none writes to a folder that is being removed."""
    processes = list(processes)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, timeout=_SECONDS_TO_DIE)
