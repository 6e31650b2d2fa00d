"""The real loop on the mini stream: what each preset learns, and which settings it ignores."""

from functools import cache

import pytest
import torch

from ced import TrainingError
from ced.config.entries import read_overrides
from ced.config.presets import PRESETS
from ced.config.relevance import ignored_keys
from ced.config.resolve import resolve
from ced.methods import sharpseq
from ced.methods.composed import ComposedStrategy
from tests.mini import GROUPS, TO_CONVERGENCE, window, write_corpus, write_lines
from tests.support import read_json, read_lines, same_weights, stored_state, weights

SHORT = {"tasks.groups": GROUPS[:2], "train.epochs": 1, "prompts.batch_size": 36}
# For the keys that some preset ignores.
OTHER_VALUES = {
    "separation.margin": 0.9,
    "separation.weight": 1,
    "sam.rho": 0.2,
    "loss.nu": "20/21",
    "generator.ratio": 2,
    "generator.components": 2,
    "tasks.order": [1, 0],
    "head.init": "transfer",
    "train.keep_optimizer": True,
    "loss.distillation": "exemplars",
    "loss.replay_temperature": 1,
    "loss.soften_student": True,
    "memory.draw": 1,
    "generator.kind": "none",
    "generator.mix": "even",
    "separation.enabled": False,
    "separation.spans": "events",
    "calibration.enabled": False,
    "combiner.kind": "fixed",
    "tasks.negatives": "silver",
    "memory.selection": "influence",
    "sam.objectives": "all",
    "rebalance.kind": "finetune",
    "separation.kind": "contrastive",
    "prompts.init": "names",
    "prompts.batch_size": 4,
    "prompts.replay_every": 5,
    "prompts.replay_spans": 5,
    "prompts.discount_new": True,
    "train.batch_size": 7,
}

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(scope="module")
def baseline(train):
    return cache(lambda method: train(method, SHORT))


def recall_of_first_task(run):
    by_type = read_json(run / "result.json")["tasks"][-1]["test_by_type"]
    return sum(by_type[name]["recall"] for name in GROUPS[0]) / len(GROUPS[0])


@needs_gpu
@pytest.mark.parametrize("method", [name for name in PRESETS if "finetune" not in name])
def test_on_cuda_every_other_preset_keeps_the_old_types_and_learns_the_new(train, method):
    """On the CPU, the runs of `tests/test_contract.py` show this."""
    run = train(method, TO_CONVERGENCE | {"train.device": "cuda", "train.precision": "auto"})
    recall, f1 = (30, 70) if method == "hanet" else (85, 85)
    assert recall_of_first_task(run) > recall
    assert read_json(run / "result.json")["test_f1"][-1] > f1


def test_finetune_learns_and_forgets(train):
    run = train("finetune", {"train.epochs": 12})
    assert read_json(run / "result.json")["test_f1"][0] > 90
    assert recall_of_first_task(run) < 50


@pytest.mark.parametrize("method", ["esco-sharpseq", "esco"])
def test_equal_settings_give_equal_weights_whatever_ran_in_between(train, baseline, method):
    first = baseline(method)
    train("kt", {"train.precision": "bfloat16", "seed": 5, **SHORT})
    torch.manual_seed(123)
    assert same_weights(first, train(method, SHORT))


@pytest.mark.parametrize("method", ["finetune", "joint", "kt", "sharpseq", "prompt-finetune", "emp"])
def test_the_keys_said_to_be_ignored_are(train, baseline, method):
    ignored = ignored_keys(resolve(read_overrides({"method": method})))
    other_values = dict(OTHER_VALUES)
    if method not in ("prompt-finetune", "emp"):
        other_values |= {"combiner.kind": "nash", "generator.kind": "gmm", "loss.distillation": "plain"}
    run = train(method, SHORT | {key: value for key, value in other_values.items() if key in ignored})
    assert same_weights(baseline(method), run)
    assert read_json(run / "run.json")["identity"] == read_json(baseline(method) / "run.json")["identity"]


def test_an_order_is_applied_once(train):
    result = read_json(train("finetune", {"tasks.order": [1, 2, 0]}) / "result.json")
    assert [task["types"] for task in result["tasks"]] == [GROUPS[1], GROUPS[2], GROUPS[0]]


@pytest.mark.parametrize("method", ["kt", "sharpseq"])
def test_the_rows_of_a_grown_head_train(train, monkeypatch, method):
    starts, new_rows = [], ComposedStrategy._first_weights
    monkeypatch.setattr(
        ComposedStrategy, "_first_weights", lambda *args: starts.append(new_rows(*args)) or starts[-1]
    )
    moved = weights(train(method, {"train.weight_decay": 0}))["classifier"][-2:] - starts[-1]
    assert (moved.norm(dim=1) > 0.05).all()


def test_a_task_ends_on_its_best_epoch_once_patience_runs_out(train):
    run = train("joint", {"train.epochs": 50, "train.patience": 2})
    scores = [row["train/dev_f1"] for row in read_lines(run / "history.jsonl") if "epoch" in row]
    best_epoch = scores.index(max(scores)) + 1
    assert len(scores) == best_epoch + 2 < 50
    assert same_weights(run, train("joint", {"train.epochs": best_epoch}))


def test_rare_types_and_two_types_on_a_span(train, tmp_path):
    folder = write_corpus(tmp_path)
    rare = {"one/1": 1, "two": 2, "[red]três": 3}
    records = [window("rain shut", (1, 2, name)) for name, count in rare.items() for _ in range(count)]
    write_lines(folder / "train.jsonl", read_lines(folder / "train.jsonl") + records)
    write_lines(folder / "test.jsonl", [window("met", (0, 1, "Meet"), (0, 1, "unseen"))])
    run = train("esco-sharpseq", {"data.path": folder, "tasks.groups": [["unseen", *rare], *GROUPS]})
    state = stored_state(run / "model")
    assert [len(state[f"exemplars/inputs/{name}"]) for name in rare] == [20, 20, 20]
    assert [f"mixtures/means/{name}" in state for name in rare] == [False, False, True]
    assert read_json(run / "result.json")["tasks"][-1]["test"]["gold"] == 2


def test_a_nan_names_its_loss(train, monkeypatch, tmp_path):
    real = sharpseq.replay_distillation
    monkeypatch.setattr(
        sharpseq, "replay_distillation", lambda logits, *rest: real(logits * torch.nan, *rest)
    )
    with pytest.raises(TrainingError, match=r"loss/d is nan at task 2, epoch 1, step 1\."):
        train("sharpseq", out=tmp_path)
    assert len(read_json(tmp_path / "progress.json")["tasks"]) == 1
