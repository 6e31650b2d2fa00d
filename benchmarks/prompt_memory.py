"""The peak memory of one ESCO step at its largest: bert-large, 169 prompts, and sentences that fill the rest.

    python -m benchmarks.prompt_memory [key=value ...]

On a GPU this is what torch reserves, and on a CPU the whole process. Exits with 1 above 16 GB.
"""

import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch

from benchmarks.prompt_task import MAVEN_TYPES, second_task, task_settings, write_bert, write_corpus
from ced.config.schema import Settings
from ced.methods.contract import REPLAY
from ced.training.accelerator import accelerated

MAX_GB = 16
# With the prompts and the special pieces, 512 positions.
LONGEST = 512 - MAVEN_TYPES - 4


def peak_of_one_step(settings: Settings) -> tuple[str, float]:
    with accelerated(settings.train) as accelerator:
        _, stage, step = second_task(settings, accelerator)
        batches = stage.sampler.draw(stage.sampler.epoch(torch.Generator())[0])
        assert REPLAY in batches
        step(batches)
        if accelerator.device.type == "cuda":
            return "cuda", torch.cuda.max_memory_reserved() / 1e9
    return "cpu", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main() -> int:
    overrides = {"method": "esco", "prompts.replay_every": "8"} | dict(
        pair.split("=") for pair in sys.argv[1:]
    )
    processes = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as scratch, processes:
        encoder = processes.submit(write_bert, Path(scratch, "encoder"), width=1024, layers=24).result()
        corpus = write_corpus(Path(scratch, "corpus"), [LONGEST] * 8, MAVEN_TYPES)
        settings = task_settings(corpus, encoder, overrides)
        device, peak = processes.submit(peak_of_one_step, settings).result()
    print(f"{device}: peak {peak:.1f} GB (limit {MAX_GB})")
    return int(peak > MAX_GB)


if __name__ == "__main__":
    sys.exit(main())
