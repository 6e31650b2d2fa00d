"""A sweep against the same trials in a pool of plain processes, one for each core.

    python -m benchmarks.sweep_overhead TRIALS EPOCHS

Choose EPOCHS so that a trial takes 10 s or more. Both sides start their processes and import torch within
the time. The pool runs before and after the sweep. Exits with 1 if the sweep takes over 3% longer.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

from ced.config.entries import read_overrides
from ced.data.corpus import Corpus
from ced.training.plan import Planner, RunPlan
from ced.training.run_folder import RunFolder

MAX_RATIO, MIN_TRIAL_SECONDS = 1.03, 10


def train(plan: RunPlan, corpus: Corpus, out: Path) -> float:
    from ced.training.run import execute

    return execute(plan, corpus, RunFolder(out / plan.identity), "plain")["seconds"]


def plain(plans: list[RunPlan], corpus: Corpus, out: Path) -> tuple[float, float]:
    """The seconds of the whole, and of a mean trial."""
    started = time.perf_counter()
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn")) as pool:
        each = [pool.submit(train, plan, corpus, out) for plan in plans]
    return time.perf_counter() - started, fmean(trial.result() for trial in each)


def main() -> int:
    # Not at the top, where the pool's processes would import them too.
    from benchmarks.mini_sweep import mini_settings, timed_sweep
    from ced.training.opening import warm_up

    trials, epochs = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        root, planner = Path(scratch), Planner()
        os.environ.update(OMP_NUM_THREADS="1", CED_CACHE=scratch)
        base = mini_settings(root) | {"method": "sharpseq", "train.epochs": epochs, "train.patience": epochs}
        plans = [planner.plan(read_overrides(base | {"seed": seed})) for seed in range(trials)]
        corpus = planner.corpus(plans[0].settings)
        warm_up(plans[0], corpus)

        before, trial_seconds = plain(plans, corpus, root / "before")
        swept = timed_sweep(root / "sweep", base, trials).seconds
        after, _ = plain(plans, corpus, root / "after")
    ratio = swept / fmean([before, after])
    print(f"{trials} trials of {trial_seconds:.1f} s, {os.cpu_count()} at once")
    print(f"plain {before:.1f} s and {after:.1f} s, sweep {swept:.1f} s: {ratio:.3f} times")
    return int(ratio > MAX_RATIO or trial_seconds < MIN_TRIAL_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
