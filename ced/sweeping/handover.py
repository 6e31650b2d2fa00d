"""How the workers get their `Work`, which is too large to travel with each trial."""

import pickle
from pathlib import Path
from typing import Any

from ray import cloudpickle, tune

from ced.files import Json
from ced.sweeping.worker import Work, Worker


def through_object_store(work: Work, storage: Path) -> Any:
    """For a cluster. The work has the driver's keys, so it must stand in no file."""
    return tune.with_parameters(Worker, work=work)


def through_file(work: Work, storage: Path) -> Any:
    """For this host, where Ray's processes may get the same SIGTERM as the driver.

    If the object store ends while it holds an object of the driver's, Ray exits the driver on the spot.
    """
    (file := storage / "work.pickle").write_bytes(cloudpickle.dumps(work))

    class LocalWorker(Worker):
        def setup(self, config: Json) -> None:  # type: ignore[override]
            super().setup(config, pickle.loads(file.read_bytes()))

    return LocalWorker
