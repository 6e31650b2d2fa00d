"""How the workers get their `WorkerContext`, which is too large to travel with each trial.

It must not lie in Ray's object store. Ray's processes may get the same SIGTERM as the driver, and if the
store ends while it holds an object of the driver's, Ray exits the driver on the spot with the status 1.
"""

import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle

from ced.files import Json
from ced.sweeps.cluster.worker import Worker, WorkerContext

_SECONDS_BETWEEN_RENEWALS = 2


@contextmanager
def through_file(context: WorkerContext, storage: Path) -> Iterator[type[Worker]]:
    """Yield a worker class that reads the context from a file, for a sweep on this host."""
    (file := storage / "context.pickle").write_bytes(cloudpickle.dumps(context))
    yield _worker(lambda: pickle.loads(file.read_bytes()))


@contextmanager
def through_actor(context: WorkerContext, storage: Path) -> Iterator[type[Worker]]:
    """Yield a worker class that gets it from an actor. On a cluster it has keys, which no file may hold."""

    class KeyValueStore:  # Defined here, it is sent as code, and its process need not import torch.
        def __init__(self) -> None:
            self._items: dict[str, bytes] = {}

        def put(self, name: str, content: bytes) -> None:
            self._items[name] = content

        def get(self, name: str) -> bytes:
            return self._items[name]

    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    store: Any = ray.remote(KeyValueStore).options(num_cpus=0, label_selector=here).remote()

    def put(name: str, item: object) -> None:
        ray.get(store.put.remote(name, cloudpickle.dumps(item)))

    def get(name: str) -> Any:
        return pickle.loads(ray.get(store.get.remote(name)))

    def fetch() -> WorkerContext:
        own: WorkerContext = get("context")
        if own.preflight.credentials.s3:
            from ced.sweeps.storage.s3 import connection

            connection.ask_driver = lambda: get("access")
        return own

    def renew(access: object) -> None:
        while not has_ended.wait(_SECONDS_BETWEEN_RENEWALS):
            with suppress(OSError, ray.exceptions.RayError):
                if (latest := context.folder.storage.access()) != access:
                    put("access", access := latest)

    put("context", context)
    has_ended = threading.Event()
    if access := context.preflight.credentials.s3:
        put("access", access)
        threading.Thread(target=renew, args=[access], daemon=True).start()
    try:
        yield _worker(fetch)
    finally:
        has_ended.set()
    ray.kill(store)


def _worker(fetch: Callable[[], WorkerContext]) -> type[Worker]:
    class FetchingWorker(Worker):
        def setup(self, config: Json) -> None:  # type: ignore[override]
            super().setup(config, fetch())

    return FetchingWorker
