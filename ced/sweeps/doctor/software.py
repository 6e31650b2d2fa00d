"""Checks of what is installed: the packages, and the driver that torch needs."""

import platform
from importlib.metadata import requires

import torch
from packaging.requirements import Requirement

from ced.host import installed_cards, package_version
from ced.models.hardware import cuda_fault, gpu_count
from ced.sweeps.doctor.diagnosis import Finding

_SHOWN = ("torch", "transformers", "accelerate", "ray", "wandb")


def check_versions() -> Finding:
    needed = [r for r in map(Requirement, requires("ced-sweep") or []) if not r.marker or r.marker.evaluate()]
    if unmet := [requirement for requirement in needed if not _is_met(requirement)]:
        found = ", ".join(f"{r.name} is {package_version(r.name) or 'missing'}" for r in unmet)
        return Finding("failed", f"{found}. Run: pip install {' '.join(repr(str(r)) for r in unmet)}")
    shown = [f"Python {platform.python_version()}", *(f"{name} {package_version(name)}" for name in _SHOWN)]
    return Finding("ok", ", ".join(shown))


def check_driver(expects_gpu: bool) -> Finding:
    """`expects_gpu` says that Ray will send trials here for one."""
    if not (gpu_count() or expects_gpu):
        return Finding("skipped", "there is no GPU here, so runs train on the CPU.")
    if fault := cuda_fault():
        return Finding("failed", fault)
    driver = next((card.driver for card in installed_cards()), "unknown")
    return Finding("ok", f"{gpu_count()} GPU(s), driver {driver}, and torch's CUDA {torch.version.cuda}")


def _is_met(requirement: Requirement) -> bool:
    found = package_version(requirement.name)
    return found is not None and requirement.specifier.contains(found, prereleases=True)
