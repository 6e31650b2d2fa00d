"""Peak memory and time per epoch of the real loop, on task 5 at some size and at ten times its rows.

    python -m benchmarks.scaling ROWS [key=value ...]

Each size runs in a new process on a memory-mapped table. Exits with 1 if memory passes the table's size
by 1.5 GB, or if a row of the larger task takes a quarter longer than one of the smaller.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ced.config.schema import Settings
from ced.models.source import VectorSource
from ced.training.accelerator import accelerated
from ced.training.loop import learn_task
from ced.training.synthetic import (
    GivenVectors,
    Sizes,
    authors_settings,
    fifth_task,
    fill_with_noise,
    trained_learner,
)

MAX_EXTRA_GB, MAX_SLOWDOWN = 1.5, 1.25


def write_table(path: Path, rows: int) -> None:
    shape = (rows, Sizes().inputs)
    fill_with_noise(np.lib.format.open_memmap(path, mode="w+", dtype=np.float16, shape=shape))


def one_epoch(path: Path, settings: Settings) -> tuple[float, float]:
    """Seconds from the first step to the epoch's dev score; and the peak of the whole task, in GB."""
    table = np.load(path, mmap_mode="r")
    learner, task = trained_learner(settings, Sizes()), fifth_task(len(table), Sizes())
    times: list[float] = []

    def note_time(*_: object) -> None:
        times.append(time.perf_counter())

    with accelerated(settings.train) as accelerator, register_optimizer_step_pre_hook(note_time):
        learn_task(
            learner,
            task,
            GivenVectors(VectorSource(table, accelerator.device)),
            settings,
            accelerator,
            note_time,
        )
    return times[-1] - times[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main() -> int:
    settings = authors_settings(**{"train.epochs": 1} | dict(pair.split("=") for pair in sys.argv[2:]))
    seconds_per_row, extras = [], []
    for rows in (int(sys.argv[1]), 10 * int(sys.argv[1])):
        processes = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
        with tempfile.TemporaryDirectory() as folder, processes:
            path = Path(folder, "table.npy")
            processes.submit(write_table, path, rows).result()
            seconds, peak = processes.submit(one_epoch, path, settings).result()
            table = path.stat().st_size / 1e9
        seconds_per_row.append(seconds / rows)
        extras.append(peak - table)
        print(
            f"{rows:9,} rows: {seconds:6.1f} s, peak {peak:.2f} GB = table {table:.2f} + {peak - table:.2f}"
        )
    slowdown = seconds_per_row[1] / seconds_per_row[0]
    print(f"ten times the rows take {10 * slowdown:.1f} times as long")
    return int(max(extras) > MAX_EXTRA_GB or slowdown > MAX_SLOWDOWN)


if __name__ == "__main__":
    sys.exit(main())
