"""The driver's time and memory for 10, 100 and 1,000 trivial trials, and the time to refuse a vast grid.

    python -m benchmarks.sweep_size

Each size has a new driver. The smallest shows the fixed cost, which would hide any faster growth. Exits with
1 if a trial beyond the 100th costs half as much again as one before it, or if the refusal takes a second.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import yaml

import ced
from benchmarks.mini_sweep import Cost, mini_settings, timed_sweep

SIZES = (10, 100, 1000)
MAX_GROWTH, MAX_REFUSAL_SECONDS = 1.5, 1
# What two drivers of one size differ by.
NOISE = Cost(seconds=3, driver_cpu_seconds=1, driver_peak_mb=5)
TRIVIAL = {"method": "joint", "train.epochs": 1, "train.batch_size": 1024}


def seconds_to_refuse(folder: Path, base: dict[str, Any]) -> float:
    axes = ("sam.rho", "separation.weight", "generator.ratio", "generator.components", "memory.size", "seed")
    file = folder / "vast.yaml"
    file.write_text(yaml.safe_dump({"base": base, "grid": {key: list(range(1, 101)) for key in axes}}))
    started = time.perf_counter()
    try:
        ced.sweep(file, out=folder / "vast")
    except ced.UserError as error:
        print(error)
    return time.perf_counter() - started


def main() -> int:
    costs = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(OMP_NUM_THREADS="1", CED_CACHE=scratch)
        base = mini_settings(Path(scratch)) | TRIVIAL
        ced.train(None, base, out=Path(scratch, "encoding"))
        refusal = seconds_to_refuse(Path(scratch), base)
        print(f"refused in {refusal:.2f} s")
        for size in SIZES:
            with ProcessPoolExecutor(1, get_context("spawn")) as driver:
                costs.append(driver.submit(timed_sweep, Path(scratch, str(size)), base, size).result())
            print("{:5,} trials: {:6.1f} s, driver {:5.1f} s of CPU and {:4.0f} MB".format(size, *costs[-1]))

    (few, many), is_linear = (larger - smaller for smaller, larger in pairwise(SIZES)), True
    for name, noise, small, middle, large in zip(Cost._fields, NOISE, *costs, strict=True):
        print(f"{name} per trial: {(middle - small) / few:.4f}, then {(large - middle) / many:.4f}")
        is_linear &= (large - middle) / many <= MAX_GROWTH * (middle - small + noise) / few
    return int(not is_linear or refusal > MAX_REFUSAL_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
