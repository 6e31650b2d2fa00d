"""Time and memory of `ced check` on a synthetic corpus of MAVEN's size, and on ten times that.

    python -m benchmarks.reading [FORMAT ...]

A format is named as `ced check` prints it. Exits with 1 if a sentence of the larger corpus costs half as much
again as one of the smaller.
"""

import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import ced

# MAVEN has about 40,000 labelled sentences of 25 words, with 11 in a document and 2.4 triggers in each.
DOCUMENTS, SENTENCES, WORDS, TRIGGERS, TYPES = 3600, 11, 25, 2, 168
MAX_GROWTH = 1.5


def write(folder: Path, name: str, documents: int) -> Path:
    from benchmarks.corpus_writers import WRITERS  # It loads torch, which would count in the reader's peak.

    rng = random.Random(0)
    vocabulary = [f"word{number}" for number in range(20_000)] + ["the"] * 20_000

    def sentence() -> tuple[list[str], list[tuple[int, int, str]]]:
        places = sorted(rng.sample(range(WORDS), TRIGGERS))
        triggers = [(place, place + 1, f"type-{rng.randrange(TYPES)}") for place in places]
        return rng.choices(vocabulary, k=WORDS), triggers

    corpus = {f"d{number}": [sentence() for _ in range(SENTENCES)] for number in range(documents)}
    return WRITERS[name](folder / "corpus", corpus)


def cost(path: Path) -> tuple[float, float]:
    """CPU seconds, and the peak in GB."""
    started = time.process_time()
    ced.check(path)
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main() -> int:
    is_linear = True
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name in sys.argv[1:] or ["MAVEN"]:
            costs = []
            for documents in (DOCUMENTS, 10 * DOCUMENTS):
                with tempfile.TemporaryDirectory() as scratch:
                    path = fresh.submit(write, Path(scratch), name, documents).result()
                    costs.append(fresh.submit(cost, path).result())
            print(
                name, *(f"{seconds:6.1f} s {peak:5.2f} GB" for seconds, peak in costs), sep="  ", flush=True
            )
            is_linear &= all(large <= 10 * MAX_GROWTH * small for small, large in zip(*costs, strict=True))
    return int(not is_linear)


if __name__ == "__main__":
    sys.exit(main())
