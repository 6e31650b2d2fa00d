"""One suite for every preset and every example, and methods that break each of its promises."""

from statistics import fmean

import pytest
from typer.testing import CliRunner

import ced
from ced.cli.commands import app
from ced.config.presets import PRESETS
from ced.training.verify import checks
from tests.mini import GROUPS
from tests.support import EXAMPLE_METHODS

VARIANTS = [
    "generated-replay generator.kind=vae generator.epochs=10",
    "generated-replay generator.kind=cvae generator.epochs=30 combiner.kind=cagrad",
    "nash-mtl combiner.kind=pcgrad memory.selection=influence",
    "nash-mtl combiner.kind=imtl tasks.negatives=silver scores.forward_transfer=true",
    "retain memory.size=0 train.min_steps=0",
    "kt encoder.tuning=lora memory.selection=random train.batch_size=48 train.patience=4",
    "retain encoder.tuning=full encoder.tuned_tasks=first train.min_steps=0 tasks.shots=20",
]
# Most methods learn a task of the mini stream in an epoch or two. These need more, or have costly steps.
QUICK = ["train.patience=2"]
QUICK_FOR = {name: ["train.patience=4"] for name in ("prompt-finetune", "emp", "esco")}
QUICK_FOR["hanet"] = ["options.copies=1"]


def broken(faults):
    return [check for check, fault in faults.items() if fault]


@pytest.mark.parametrize("arguments", [*PRESETS, *VARIANTS])
def test_a_preset_keeps_the_contract_and_its_old_types(arguments, monkeypatch):
    (method, *overrides), results, judge = arguments.split(), [], checks._unlearnt
    monkeypatch.setattr(checks, "_unlearnt", lambda result: results.append(result) or judge(result))
    faults = ced.verify(method, [*QUICK_FOR.get(method, QUICK), *overrides])
    assert not broken(faults), faults
    if not overrides and "finetune" not in method:
        by_type = results[0]["tasks"][-1]["test_by_type"]
        # HANet keeps one exemplar of a type, and so only one of its trigger words.
        recall, f1 = (30, 70) if method == "hanet" else (85, 85)
        assert fmean(by_type[name]["recall"] for name in GROUPS[0]) > recall
        assert results[0]["test_f1"][-1] > f1


def test_mgda_repeats_resumes_and_loads():
    """It stalls once any objective is at its minimum, which on this easy stream is from the start."""
    assert set(broken(ced.verify("nash-mtl", ["combiner.kind=mgda", "train.epochs=1"]))) <= {
        "learns the mini stream"
    }


@pytest.mark.parametrize("file", EXAMPLE_METHODS, ids=lambda file: file.name)
def test_an_example_is_short_and_keeps_the_contract(file):
    assert len(file.read_text("utf-8").splitlines()) <= 50
    faults = ced.verify(file, QUICK)
    assert (len(faults), broken(faults)) == (5, []), faults


def test_a_class_keeps_the_contract_without_a_file():
    class Calm(ced.Method):
        def losses(self, rows):
            return {"calm": rows.logits.square().mean() / 999}

    assert list(ced.verify(Calm, QUICK).values()) == [None] * 5


@pytest.mark.parametrize(
    "lines",
    [
        ["base = 'kt'"],
        ["base = 'sharpseq'", "nought = ced.objective()(lambda self, rows: torch.zeros(()))"],
        ["def losses(self, rows): return {'x': rows.forward(rows).logits.detach().mean()}"],
        [
            "settings = {'memory.size': 5}",
            "def losses(self, rows): return {'x': rows.logits.detach().mean()}",
        ],
    ],
)
def test_a_method_that_changes_nothing_fails(method_file, lines):
    assert "changes the result" in broken(ced.verify(method_file(*lines), ["train.epochs=1"]))


def test_a_method_that_does_not_learn_fails(method_file):
    file = method_file("def losses(self, rows): return {'ed': rows.logits.square().mean(dim=1)}")
    done = CliRunner().invoke(app, ["verify", str(file), "train.epochs=1"])
    assert done.exit_code == 1
    assert "FAILED  learns the mini stream" in done.stdout


def test_unseeded_randomness_fails(method_file):
    file = method_file("def losses(self, rows): return {'noise': random.random() * rows.logits.mean() / 99}")
    assert "repeats under one seed" in broken(ced.verify(file, ["train.epochs=1"]))


def test_state_outside_state_fails_to_resume_and_nothing_else(method_file):
    file = method_file(
        "ended = []",
        "def losses(self, rows): return {'decay': len(self.ended) * rows.logits.square().mean() / 999}",
        "def end_task(self, task): self.ended.append(task.new_types)",
    )
    assert broken(ced.verify(file, QUICK)) == ["resumes exactly"]


def test_a_model_that_loads_as_another_fails(monkeypatch):
    def load_badly(folder, detector, load=checks.load_model):
        learner = load(folder, detector)
        learner.detector.classifier.data.neg_()
        return learner

    monkeypatch.setattr(checks, "load_model", load_badly)
    assert broken(ced.verify("finetune", QUICK)) == ["predicts the same after loading"]
