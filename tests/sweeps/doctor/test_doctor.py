"""`ced doctor` on this machine, and on machines with a fault."""

import re

import pytest
import torch
from typer.testing import CliRunner

import ced
from ced.cli import app
from ced.isolation import ProcessDied
from ced.sweeps.doctor import devices, folders, machine, software
from ced.sweeps.doctor.diagnosis import Finding
from ced.training.flat_step import FlatStep
from ced.training.synthetic import Sizes
from tests.training.tape import TapeRecorder

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
WELL = Finding("ok", "well")


def by_check(findings):
    return {finding["check"]: Finding(finding["status"], finding["detail"]) for finding in findings}


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_gpu_it_says_so_checks_the_rest_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("CED_CACHE", str(tmp_path / "cache"))
    ran = CliRunner().invoke(app, ["doctor", "--out", str(tmp_path / "new" / "out")])
    assert ran.exit_code == 0, ran.output
    assert "skipped  driver         there is no GPU here" in ran.stdout
    passed = [line.split()[1] for line in ran.stdout.splitlines() if line.split()[0] in ("ok", "warning")]
    assert passed == ["versions", "prompts", "cache", "output"]
    assert not list(tmp_path.iterdir())


@pytest.fixture
def two_cards(monkeypatch):
    """Every check of a device passes, unless the test names an error for it."""
    errors = {}

    def answer(name, *arguments):
        if error := errors.get((name, *arguments)):
            raise error
        return WELL

    monkeypatch.setattr(machine, "check_versions", lambda: WELL)
    monkeypatch.setattr(machine, "check_driver", lambda expects_gpu: WELL)
    monkeypatch.setattr(machine, "gpu_count", lambda: 2)
    monkeypatch.setattr(
        machine, "call_in_new_process", lambda _, check, *given, timeout: answer(check.__name__, *given)
    )
    return errors


def test_each_card_is_tried_and_each_failure_has_its_fix(two_cards, tmp_path):
    two_cards["check_card", "cuda:1"] = torch.AcceleratorError("CUDA error: uncorrectable ECC error\nmore")
    two_cards["check_reduction", "cuda"] = TimeoutError()
    two_cards["check_capture", "cuda"] = ProcessDied("a helper process ended with the status -11.")
    (tmp_path / "file").touch()
    found = by_check(ced.doctor(tmp_path / "file" / "out"))
    assert [name for name in found if found[name].status == "failed"] == [
        "card 1",
        "captured step",
        "reduction",
        "output",
    ]
    assert found["captured step"].detail.endswith("status -11. Set train.capture=false.")
    assert found["card 1"].detail.startswith("AcceleratorError: CUDA error: uncorrectable ECC error. See in")
    assert found["reduction"].detail.startswith("it did not end in time. Try NCCL_P2P_DISABLE=1")
    assert found["stacks on card 0"] == found["stacks on card 1"] == WELL
    assert CliRunner().invoke(app, ["doctor", "--out", str(tmp_path)]).exit_code == 1


def test_a_card_that_holds_no_stack_is_no_failure(two_cards, tmp_path):
    two_cards["check_stacks", "cuda:1"] = torch.AcceleratorError(
        "CUDA error: CUDA-capable device(s) is/are busy or unavailable"
    )
    ran = CliRunner().invoke(app, ["doctor", "--out", str(tmp_path)])
    assert ran.exit_code == 0
    assert re.search("warning +stacks on card 1 +the GPU is in exclusive mode", ran.stdout)


def test_an_old_or_missing_package_is_named_with_the_command(monkeypatch):
    needs = ["torch>=99", "absent-package>=1", "numpy>=1", 'also-absent; extra == "dev"']
    monkeypatch.setattr(software, "requires", lambda name: needs)
    status, detail = software.check_versions()
    assert status == "failed"
    assert detail.endswith(", absent-package is missing. Run: pip install 'torch>=99' 'absent-package>=1'")


def test_a_folder_without_room_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_MIN_FREE_BYTES", 10**18)
    assert folders.check_folder(tmp_path, "Move it.").status == "warning"


def test_a_captured_step_that_goes_wrong_fails_its_check(monkeypatch):
    monkeypatch.setattr("ced.training.gpu.capture.recorder_for", lambda device: TapeRecorder())
    monkeypatch.setattr(devices, "Sizes", lambda: Sizes(old_types=4, new_types=2))
    monkeypatch.setattr(
        "ced.training.gradients.may_fold", lambda _: False
    )  # A tape cannot hold NumPy's work.
    assert devices.check_capture("cpu").status == "ok"
    monkeypatch.setattr(FlatStep, "_weighted_sum", lambda self, weights, gradients: gradients[0].float())
    status, detail = devices.check_capture("cpu")
    assert (status, "differs from the plain one" in detail) == ("failed", True)


def test_two_ranks_reduce():
    assert devices.check_reduction("cpu").status == "ok"


@pytest.mark.parametrize(
    ("share", "said"), [(0.0004, "1.00 s a trial in the best stack, of 8"), (0.004, "do not pay")]
)
def test_the_best_stack_is_reported_with_an_epochs_time(monkeypatch, share, said):
    monkeypatch.setattr(devices.StepTimer, "seconds", lambda _, members: 0.004 if members == 1 else share)
    monkeypatch.setattr(devices, "room_for", lambda *_: 64)
    status, detail = devices.check_stacks("cpu")
    assert (status, "10.00 s alone" in detail, said in detail) == ("ok", True, True)


@needs_gpu
def test_the_checks_pass_on_cuda():
    found = [devices.check_card("cuda:0"), devices.check_capture("cuda"), devices.check_prompts("cuda")]
    found.append(devices.check_stacks("cuda:0"))
    assert [finding.status for finding in found] == ["ok"] * 3, found
