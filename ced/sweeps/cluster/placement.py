"""Holding a trial to the device that it was granted."""

import os
import platform

from ced.models.hardware import cuda_fault


def gpu_refusal() -> str | None:
    """Why trials cannot use this node's GPUs, if they cannot. Ray grants them all the same."""
    fault = cuda_fault()
    return fault and (
        f"the node {platform.node()} cannot use its GPUs: {fault} To sweep on CPUs, set resources.gpu=0."
    )


def hide_gpus() -> None:
    """Ray shows every card to a trial that asked for none, and torch's optimizers then open the first."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
