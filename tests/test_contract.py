"""One suite for every preset and for the example, and methods that break each of its promises."""

import pytest

import ced
from ced.settings.presets import PRESETS
from tests.support import ROOT, python

VARIANTS = [
    "generated-replay generator.kind=vae generator.epochs=10",
    "generated-replay generator.kind=cvae generator.epochs=30 combiner.kind=cagrad",
    "nash-mtl combiner.kind=pcgrad memory.selection=influence",
    "nash-mtl combiner.kind=imtl tasks.negatives=silver scores.forward_transfer=true",
    "retain memory.size=0 train.min_steps=0",
]


def broken(faults):
    return [check for check, fault in faults.items() if fault]


@pytest.mark.parametrize("arguments", [*PRESETS, *VARIANTS])
def test_a_preset_keeps_the_contract(arguments):
    method, *overrides = arguments.split()
    faults = ced.verify(method, overrides)
    assert not broken(faults), faults


def test_mgda_repeats_resumes_and_loads():
    """It stalls once any objective is at its minimum, which on this easy stream is from the start."""
    assert set(broken(ced.verify("nash-mtl", ["combiner.kind=mgda"]))) <= {"learns the mini stream"}


def test_the_example_keeps_the_contract():
    done = python("-m", "ced", "verify", ROOT / "examples" / "dark_replay.py")
    assert (done.returncode, [line.split()[0] for line in done.stdout.splitlines()]) == (0, ["ok"] * 4)


def test_a_method_that_does_not_learn_fails(method_file):
    file = method_file("def losses(self, rows): return {'ed': rows.logits.square().mean(dim=1)}")
    done = python("-m", "ced", "verify", file, "train.epochs=1")
    assert done.returncode == 1
    assert "FAILED  learns the mini stream: the F1 after task 1 is" in done.stdout


def test_unseeded_randomness_fails(method_file):
    file = method_file("def losses(self, rows): return {'noise': random.random() * rows.logits.mean() / 99}")
    assert "repeats under one seed" in broken(ced.verify(file, ["train.epochs=1"]))


def test_state_outside_state_fails_to_resume_and_nothing_else(method_file):
    file = method_file(
        "ended = []",
        "def losses(self, rows): return {'decay': len(self.ended) * rows.logits.square().mean() / 999}",
        "def end_task(self, task): self.ended.append(task.new_types)",
    )
    assert broken(ced.verify(file)) == ["resumes exactly"]


def test_a_model_that_loads_as_another_fails(monkeypatch):
    from ced.verification import checks

    def load_badly(folder, detector, load=checks.load_model):
        learner = load(folder, detector)
        learner.detector.classifier.data.neg_()
        return learner

    monkeypatch.setattr(checks, "load_model", load_badly)
    assert broken(ced.verify("finetune")) == ["predicts the same after loading"]
