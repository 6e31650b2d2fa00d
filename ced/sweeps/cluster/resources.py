"""What each trial asks of Ray, and whether any node can give it."""

import math
import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ced.errors import UserError
from ced.sweeps.spec import Resources

# A node's resources by Ray's names, "CPU" and "GPU".
Node = Mapping[str, float]


@dataclass(frozen=True)
class Request:
    cpu: float
    gpu: float
    ranks: int

    def __str__(self) -> str:
        return f"{self.cpu:g} CPU and {self.gpu:g} GPU" + f" for {self.ranks} ranks" * (self.ranks > 1)

    def device(self, setting: str) -> str:
        """The trials' `train.device`. It is never auto, which could leave a granted GPU idle unnoticed."""
        return "cuda" if self.gpu and setting != "cpu" else "cpu"

    def slots(self, nodes: Sequence[Node]) -> int:
        """How many trials the nodes hold at once. A trial stays on one node, and a share on one GPU."""
        return sum(min(_times(node.get("CPU", 0), self.cpu), self._gpu_slots(node)) for node in nodes)

    def _gpu_slots(self, node: Node) -> int:
        if not self.gpu:
            return _times(node.get("CPU", 0), self.cpu)
        cards = int(node.get("GPU", 0))
        return cards * _times(1, self.gpu) if self.gpu < 1 else _times(cards, self.gpu)


def per_trial(resources: Resources, device: str, nodes: Sequence[Node]) -> Request:
    """By default a trial has one rank, and each rank takes a core, and a whole GPU where there are any."""
    if resources.gpu == 0 and device == "cuda":
        raise UserError("resources.gpu is 0, but train.device is cuda. Change one of them.")
    gpu, ranks = resources.gpu, resources.ranks or max(1, int(resources.gpu or 0))
    if gpu is None:
        gpu = ranks * (device == "cuda" or (device == "auto" and any(node.get("GPU") for node in nodes)))
    if gpu and (ranks > 1 or gpu > 1) and gpu != ranks:
        raise UserError(
            f"{ranks} rank(s) cannot use {gpu:g} GPU(s): each takes a whole one. Remove resources.ranks."
        )
    return Request(resources.cpu or ranks, gpu, ranks)


def require_room(request: Request, nodes: Sequence[Node]) -> None:
    """Refuse a request that fits no node, for which Ray would wait for ever."""
    if not request.slots(nodes):
        sizes = dict.fromkeys(f"{node.get('CPU', 0):g} CPU and {node.get('GPU', 0):g} GPU" for node in nodes)
        has = "this machine has" if len(nodes) == 1 else "the nodes have"
        raise UserError(
            f"a trial needs {request} on one node, but {has} {', or '.join(sizes)}. "
            f"Lower resources.cpu or resources.gpu{', or set train.device=auto' * bool(request.gpu)}."
        )


def this_machine(gpus: int) -> Node:
    return {"CPU": os.cpu_count() or 1, "GPU": gpus}


def fit_locally(resources: Resources, device: str) -> Request:
    from ced.models.hardware import gpu_count

    require_room(request := per_trial(resources, device, nodes := [this_machine(gpu_count())]), nodes)
    if request.device(device) == "cuda" and (refusal := gpu_refusal()):
        raise UserError(refusal)
    return request


def gpu_refusal() -> str | None:
    """Why trials cannot use this node's GPUs, if they cannot. Ray grants them all the same."""
    from ced.models.hardware import cuda_fault  # A dry run loads no torch.

    fault = cuda_fault()
    return fault and (
        f"the node {platform.node()} cannot use its GPUs: {fault} To sweep on CPUs, set resources.gpu=0."
    )


def _times(amount: float, each: float) -> int:
    return math.floor(amount / each + 1e-9)  # 0.3 / 0.1 is just under 3.
