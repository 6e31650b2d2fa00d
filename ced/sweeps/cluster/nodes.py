"""A cluster's nodes: those that are here, and those that may yet come."""

import logging
import math
import re
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import ray
import yaml

from ced.files import Json
from ced.sweeps.cluster.resources import Node, Request, per_trial, require_room
from ced.sweeps.spec import Resources

logger = logging.getLogger(__name__)

# `ray up` leaves the cluster's file here on the head, and returns before any worker has joined.
_CLUSTER_FILE = "~/ray_bootstrap_config.yaml"
_SECONDS_FOR_HOSTS_TO_JOIN = 300
_SECONDS_BETWEEN_COUNTS = 5
# Apple's chips, such as M2 and M3-Max. NVIDIA's M40 and M60 have two digits.
_APPLE_GPU = re.compile(r"accelerator_type:M\d(\D.*)?")


def fit_to_nodes(resources: Resources, device: str, may_grow: bool) -> Request:
    """Each trial's request, once a node is known that can meet it."""
    cluster = _cluster_file() if may_grow else {}
    hosts = 1 + len(cluster.get("provider", {}).get("worker_ips") or [])
    deadline, has_said = time.monotonic() + _SECONDS_FOR_HOSTS_TO_JOIN, False
    while True:
        present = _present()
        nodes = [*present, *_launchable(cluster)]
        request = per_trial(resources, device, nodes)
        hopes_for_gpu = resources.gpu is None and device == "auto" and not request.gpu
        missing = hosts - len(present)
        if missing <= 0 or (request.slots(nodes) and not hopes_for_gpu) or time.monotonic() > deadline:
            require_room(request, nodes)
            return request
        if not has_said:
            logger.info(
                "Waiting up to %d s for %d more host(s), which may have %s.",
                *(_SECONDS_FOR_HOSTS_TO_JOIN, missing),
                "GPUs. With resources.gpu=0, trials start now" if hopes_for_gpu else request,
            )
        has_said = True
        time.sleep(1)


def slot_counter(request: Request, may_grow: bool) -> Callable[[], int]:
    """Counts how many trials could run at once. Nodes come and go, so it asks again now and then."""
    launchable = _launchable(_cluster_file()) if may_grow else []

    @lru_cache(maxsize=1)
    def slots(_period: float) -> int:
        present = _present()
        return request.slots([*present, *launchable[len(present) - 1 :]])

    return lambda: slots(time.monotonic() // _SECONDS_BETWEEN_COUNTS)


def memory_per_slot(request: Request) -> float:
    """The bytes that a worker has, on the node where that is least. Ray heeds a container's limit."""
    slots = [(node, request.slots([node])) for node in _present()]
    return min(
        (node["memory"] / count for node, count in slots if count and "memory" in node), default=math.inf
    )


def call_on_a_node(request: Request, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the function in a new process that has a trial's resources."""
    task = ray.remote(num_cpus=request.cpu, num_gpus=request.gpu, max_calls=1, max_retries=0)(function)
    try:
        return ray.get(task.remote(*arguments))
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None


def _present() -> list[Node]:
    return [usable(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def usable(node: Node) -> Node:
    """A node's resources without a Mac's GPU, which Ray counts and training cannot use."""
    return {**node, "GPU": 0} if any(map(_APPLE_GPU.fullmatch, node)) else node


def _cluster_file() -> Json:
    path = Path(_CLUSTER_FILE).expanduser()
    return (yaml.safe_load(path.read_bytes()) if path.exists() else None) or {}


def _launchable(cluster: Json) -> list[Node]:
    """The most workers that a cloud's autoscaler may start. A lab's hosts declare nothing until they join."""
    kinds = cluster.get("available_node_types", {}).values()
    most = cluster.get("max_workers", 0)
    return [
        kind["resources"]
        for kind in kinds
        if kind.get("resources", {}).get("CPU")
        for _ in range(min(most, kind.get("max_workers", most)))
    ]
