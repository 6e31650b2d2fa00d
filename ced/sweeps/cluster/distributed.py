"""One trial on several devices of a node: a process for each, set up as `accelerate launch` would."""

import logging
import os
import tempfile
from collections.abc import Callable, Generator
from contextlib import closing
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from typing import Any

import torch
from torch import multiprocessing

from ced.models.hardware import choose_device
from ced.sweeps.cluster.failures import Failure

Scores = Generator[list[float], None, Any]

_SECONDS_TO_CLOSE = 70


def on_ranks(start: Callable[[], Scores], ranks: int, device: str) -> Scores:
    """What `start()` yields on rank 0. That rank waits at each yield, so closing this stops the run there."""
    logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)  # It warns of each rank it ends.
    spawning = multiprocessing.get_context("spawn")
    reports, orders = spawning.SimpleQueue(), spawning.SimpleQueue()
    with tempfile.TemporaryDirectory() as scratch:
        meeting_place, threads = Path(scratch, "ranks").as_uri(), max(1, torch.get_num_threads() // ranks)
        arguments = (ranks, device, threads, meeting_place, start, reports, orders)
        group = multiprocessing.start_processes(_rank, arguments, nprocs=ranks, join=False)
        try:
            has_ended = False
            while not has_ended:
                has_ended = group.join(timeout=0.1, grace_period=0)
                while not reports.empty():
                    if isinstance(report := reports.get(), Failure):
                        raise report
                    yield report
                    orders.put(True)
        except GeneratorExit:
            orders.put(False)
            group.processes[0].join(_SECONDS_TO_CLOSE)
            raise
        except multiprocessing.ProcessExitedException as error:
            cause = f"rank {error.error_index} was killed, as happens when memory runs out."
            raise Failure(cause, str(error), "retry") from None
        finally:
            for process in group.processes:
                process.kill()
                process.join()


def _rank(
    rank: int,
    ranks: int,
    device: str,
    threads: int,
    meeting_place: str,
    start: Callable[[], Scores],
    reports: SimpleQueue,
    orders: SimpleQueue,
) -> None:
    os.environ.update(dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)), OMP_NUM_THREADS=str(threads))
    os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(ranks)))
    torch.set_num_threads(threads)
    try:
        # Meeting in a file, the trials of a node cannot pick the same port.
        backend = "nccl" if choose_device(device).type == "cuda" else "gloo"
        torch.distributed.init_process_group(backend, meeting_place, rank=rank, world_size=ranks)
        with closing(start()) as tasks:
            for scores in tasks:
                if rank == 0:
                    reports.put(scores)
                    if not orders.get():
                        return
        torch.distributed.destroy_process_group()
    except Exception as error:
        reports.put(Failure.of(error))
