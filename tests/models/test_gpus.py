"""What is said of a GPU that torch cannot use. The driver and torch's CUDA calls are stand-ins."""

import os
import re
from unittest.mock import Mock

import pytest
import torch

import ced
from ced.config.schema import TrainSettings
from ced.models import hardware
from ced.models.hardware import choose_device
from ced.sweeps.cluster.resources import gpu_refusal
from ced.training import accelerator

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Two cards under this driver. With `capabilities`, CUDA starts."""

    def install(driver, cuda="13.0", capabilities=(), built=CUDA_13):
        (tmp_path / "nvidia-smi").write_text("#!/bin/sh\n" + f"echo 'Tesla, rev. 2, {driver}'\n" * 2)
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        answers = {
            "is_available": lambda: bool(capabilities),
            "device_count": lambda: len(capabilities),
            "get_arch_list": lambda: built,
            "get_device_capability": lambda index: capabilities[index],
            "get_device_name": lambda index: "Tesla",
            "init": lambda: (_ for _ in ()).throw(
                RuntimeError("Error 803: unsupported display driver\nmore")
            ),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        hardware.installed_cards.cache_clear()

    yield install
    hardware.installed_cards.cache_clear()


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        (["580.1", None], r"built without CUDA\. Install a CUDA build with `pip"),
        (
            ["535.183.01"],
            r"driver is 535.183.01, .* 13.0 needs 580 or later\. Update the driver, or .*cu126`",
        ),
        (["470.2"], r"needs 580 or later\. Update the driver\. To"),
        (["580.1"], r"CUDA does not start \(Error 803: unsupported display driver\)"),
        (
            ["580.1", "13.0", [(7, 0), (9, 0)]],
            r"for card 0, a Tesla of compute capability 7.0.*cu126`\. Or leave",
        ),
        (["580.1", "12.6", [(12, 0)], CUDA_12], r"capability 12.0\. To use it, install a later torch"),
    ],
    ids=["CPU build", "old driver", "very old driver", "driver not restarted", "V100", "Blackwell"],
)
def test_an_unusable_gpu_is_an_error_if_asked_for_and_otherwise_a_warning(machine, caplog, setup, message):
    machine(*setup)
    with pytest.raises(ced.UserError, match=message):
        choose_device("cuda")
    assert choose_device("cpu").type == "cpu"
    assert not caplog.text
    assert choose_device("auto").type == "cpu"
    assert re.search(f"The CPU is used, and not the GPU: .*{message}", caplog.text)


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (12, 1), (13, 0)])
def test_a_card_is_used_if_its_generation_or_ptx_covers_it(machine, capability):
    machine("580.1", capabilities=[capability])
    assert choose_device("auto").type == choose_device("cuda").type == "cuda"


@pytest.mark.parametrize(
    ("visible", "count"), [("", 0), ("-1", 0), ("1", 1), ("0,-1,1", 1), ("GPU-a, GPU-b,2", 2)]
)
def test_hidden_cards_do_not_count(machine, monkeypatch, caplog, visible, count):
    machine("535.1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert hardware.gpu_count() == count
    choose_device("auto")
    assert bool(caplog.text) == bool(count)


def test_an_old_second_card_spares_a_run_but_not_a_sweep(machine):
    machine("580.1", capabilities=[(8, 9), (6, 1)])
    assert choose_device("auto").type == "cuda"
    assert "no kernels for card 1" in gpu_refusal()


def test_rtx_40_cards_with_an_old_driver_get_what_accelerate_demands(machine, monkeypatch):
    machine("535.1", "12.6", [(8, 9), (8, 9)], CUDA_12)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr("accelerate.utils.check_cuda_p2p_ib_support", lambda: False)
    monkeypatch.setattr("accelerate.Accelerator", lambda **how: Mock(num_processes=1, seen=dict(os.environ)))
    with accelerator.accelerated(TrainSettings(precision="float32")) as made:
        assert (made.seen["NCCL_P2P_DISABLE"], made.seen["NCCL_IB_DISABLE"]) == ("1", "1")


def test_a_local_sweep_refuses_an_unusable_gpu_before_any_work(machine, mini_settings, tmp_path, monkeypatch):
    machine("535.1")
    monkeypatch.setenv("CED_CACHE", str(tmp_path / "cache"))
    (tmp_path / "sweep.yaml").write_text("grid: {seed: [1, 2]}")
    with pytest.raises(ced.UserError, match=r"cannot use its GPUs: NVIDIA's driver is 535.*resources.gpu=0"):
        ced.sweep(tmp_path / "sweep.yaml", mini_settings | {"train.device": "auto"}, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert not (tmp_path / "cache").exists()
