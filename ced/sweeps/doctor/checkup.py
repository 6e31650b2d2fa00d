"""Checking this machine, or every node of the cluster that a sweep would join."""

import logging
import platform
from contextlib import nullcontext
from typing import Any

from ced.files import Json
from ced.sweeps.cluster.ray_session import joins_cluster, ray_session
from ced.sweeps.doctor.diagnosis import Finding
from ced.sweeps.doctor.folders import marked
from ced.sweeps.doctor.machine import check_machine
from ced.sweeps.storage.credentials import Credentials
from ced.sweeps.storage.sweep_folder import Claim, SweepFolder

logger = logging.getLogger(__name__)


def run_checkup(out: SweepFolder | None) -> list[Json]:
    if joins_cluster():
        nodes = _check_cluster(out)
    else:
        logger.info("Checking this machine. With a GPU, that takes a minute or two.")
        nodes = [(platform.node(), dict(check_machine(out or SweepFolder.at("runs"))))]
    return [
        {"node": node, "check": name, **finding._asdict()}
        for node, findings in nodes
        for name, finding in findings.items()
    ]


def _check_cluster(out: SweepFolder | None) -> list[tuple[str, dict[str, Finding]]]:
    credentials = Credentials.of_this_process(out.storage if out else None)
    with ray_session(), marked(out) if out else nullcontext() as marker:
        import ray

        from ced.sweeps.cluster.nodes import usable

        nodes = [node for node in ray.nodes() if node["Alive"]]
        logger.info("Checking %d node(s). With GPUs, that takes a minute or two.", len(nodes))
        # Ray shows all of a node's cards to a task that asks for none.
        check = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(_check_node)
        answers = [
            check.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote(
                credentials, out, marker, bool(usable(node["Resources"]).get("GPU"))
            )
            for node in nodes
        ]
        return [
            (node["NodeManagerHostname"], _await(node, answer))
            for node, answer in zip(nodes, answers, strict=True)
        ]


def _check_node(
    credentials: Credentials, out: SweepFolder | None, marker: Claim | None, expects_gpu: bool
) -> dict[str, Finding]:
    credentials.adopt()
    return dict(check_machine(out, marker, expects_gpu))


def _await(node: Json, answer: Any) -> dict[str, Finding]:
    import ray

    while not ray.wait([answer], timeout=5)[0]:
        # A task that waits for a dead node is never answered.
        if not any(other["Alive"] for other in ray.nodes() if other["NodeID"] == node["NodeID"]):
            ray.cancel(answer)
            return {"node": Finding("failed", "it left the cluster. Start Ray on it again.")}
    try:
        return ray.get(answer)
    except ray.exceptions.RayError as error:
        cause = str(error).strip().rpartition("\n")[2]
        return {"node": Finding("failed", f"it cannot run ced ({cause}). Install the head's packages on it.")}
