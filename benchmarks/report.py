"""The time of `ced report`, from start to exit, on a sweep of 1,000 made-up runs with MAVEN's 168 types.

    python -m benchmarks.report

Exits with 1 if a format takes 30 s or more.
"""

import random
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.synthetic_runs import manifest, write_listing, write_run
from ced.data.groups import published_groups

GRID: dict[str, list[Any]] = {
    "sam.rho": [0.01, 0.02, 0.05, 0.1, 0.2],
    "loss.nu": [0.8, 0.9, 0.95, 0.97, 0.98],
    "generator.ratio": [2, 5, 10, 20],
    "generator.components": [4, 8],
    "tasks.order": [0, 1, 2, 3, 4],
}
TEST_SENTENCES, MAX_SECONDS, REPEATS = 8000, 30, 3


def write_sweep(folder: Path) -> None:
    groups, rng, trials = published_groups("maven"), random.Random(0), {}
    for number, cell in enumerate(product(*GRID.values())):
        values = dict(zip(GRID, cell, strict=True))
        # A report reads the predictions of its two leading settings alone, so only these get any.
        leads = number < 2 * len(GRID["tasks.order"])
        sentences = [
            {"sentence": n, "words": ["word"] * 25, "spans": [_span(k, groups[0], rng) for k in range(3)]}
            for n in range(TEST_SENTENCES * leads)
        ]
        run = manifest(values, groups)
        scores = rng.gauss(60 + 10 * leads, 1), rng.gauss(60, 1)
        write_run(folder / "trials" / run["identity"], run, *scores, sentences)
        trials[run["identity"]] = values
    write_listing(folder, trials)


def _span(start: int, types: tuple[str, ...], rng: random.Random) -> dict[str, Any]:
    return {"start": start, "end": start + 1, "gold": types[start], "predicted": rng.choice(types)}


def main() -> int:
    slowest = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        write_sweep(Path(scratch))
        for format in ("csv", "markdown", "latex", "terminal", "html"):
            command, times = [sys.executable, "-m", "ced", "report", scratch, "--format", format], []
            for _ in range(REPEATS):
                started = time.perf_counter()
                size = len(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
                times.append(time.perf_counter() - started)
            print(f"{format:9} {min(times):4.1f} s, the best of {REPEATS}; {size / 1000:,.0f} kB")
            slowest = max(slowest, min(times))
    return int(slowest >= MAX_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
