"""Where a sweep's trial spends its CPU time, alone and in a stack, and how much of it is matrix products.

    python -m benchmarks.trial SWEEP.yaml MEMBERS [key=value ...]

The trials are some that can be stacked. They run once untimed, so their mixtures are already fitted.
"""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ced.config.entries import read_overrides
from ced.host import keep_freed_memory
from ced.sweeps.search import Search
from ced.sweeps.spec import read_sweep
from ced.training import loop
from ced.training.plan import Planner, RunPlan
from ced.training.run import Shared, epoch_by_epoch
from ced.training.run_folder import RunFolder
from ced.training.stack import stack
from ced.training.stack.lockstep import advance

PRODUCTS = ("mm", "bmm", "addmm", "mkldnn_linear")
seconds = defaultdict[str, float](float)


@contextmanager
def timed(part: str) -> Iterator[None]:
    started = time.process_time()
    yield
    seconds[part] += time.process_time() - started


class Products(TorchDispatchMode):
    def __torch_dispatch__(self, kernel: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        with timed("products" if kernel.overloadpacket.__name__ in PRODUCTS else "other kernels"):
            return kernel(*arguments, **options or {})


def train_together(plans: Sequence[RunPlan], planner: Planner, shared: Shared) -> None:
    shared.first_tasks.clear()
    with tempfile.TemporaryDirectory() as scratch:
        runs = {
            n: epoch_by_epoch(
                plan, planner.corpus(plan.settings), RunFolder(Path(scratch, str(n))), "", None, shared
            )
            for n, plan in enumerate(plans)
        }
        for _ in plans[0].task_types:
            for _, outcome in advance(runs):
                if isinstance(outcome, Exception) and not isinstance(outcome, StopIteration):
                    raise outcome


def show(name: str, train: Callable[[], object], trials: int) -> None:
    """The products are timed in a run of their own, as watching each kernel slows the rest."""
    seconds.clear()
    steps = timed("steps")(loop.take_steps)
    with mock.patch.object(loop, "take_steps", steps), mock.patch.object(stack, "take_steps", steps):
        timed("all")(train)()
    with Products():
        train()
    parts = (f"{part} {seconds[part] / trials:.2f} s" for part in ("all", "steps", "products"))
    print(f"A trial {name}: {', '.join(parts)}", flush=True)


def main() -> None:
    file, members, *overrides = sys.argv[1:]
    keep_freed_memory()
    torch.set_num_threads(1)
    planner, shared = Planner(), Shared()
    trials = Search(read_sweep(file, read_overrides([*overrides, "wandb.mode=disabled"])), planner).trials
    alike = [trial.plan for trial in trials if trial.plan.stack_key == trials[-1].plan.stack_key]
    plans = alike[: int(members)]
    train_together(plans, planner, shared)

    def one_by_one() -> None:
        for plan in plans[:2]:
            train_together([plan], planner, shared)

    show("alone", one_by_one, len(plans[:2]))
    show(f"in a stack of {len(plans)}", lambda: train_together(plans, planner, shared), len(plans))


if __name__ == "__main__":
    main()
