"""Sweeps over the mini stream, timed from the moment that Ray has started."""

import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import yaml

import ced
from ced.sweeps import runner
from ced.sweeps.cluster.ray_session import ray_session
from ced.training.verify import mini


class Cost(NamedTuple):
    seconds: float
    driver_cpu_seconds: float
    driver_peak_mb: float


def mini_settings(folder: Path) -> dict[str, Any]:
    corpus, encoder = mini.write_corpus(folder / "corpus"), mini.write_encoder(folder / "encoder")
    return mini.SETTINGS | {"data.path": str(corpus), "encoder.name": str(encoder)}


def timed_sweep(folder: Path, base: dict[str, Any], trials: int) -> Cost:
    """One trial for each seed below `trials`. Ray's shutdown and the ranking are included."""
    folder.mkdir()
    (folder / "sweep.yaml").write_text(yaml.safe_dump({"base": base, "grid": {"seed": list(range(trials))}}))
    ray_started = 0.0

    @contextmanager
    def session() -> Iterator[None]:
        nonlocal ray_started
        with ray_session():
            ray_started = time.perf_counter()
            yield

    started_cpu = time.process_time()
    with patch.object(runner, "ray_session", session):
        summary = ced.sweep(folder / "sweep.yaml", out=folder / "out")
    if len(summary["ranking"]) != 1:
        raise RuntimeError("a trial did not finish")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Cost(time.perf_counter() - ray_started, time.process_time() - started_cpu, peak)
