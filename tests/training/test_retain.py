"""The settings that `retain` is made of, in the real loop on the mini stream."""

from dataclasses import replace

import pytest
import torch

from ced.config.entries import read_overrides
from ced.config.relevance import ignored_keys
from ced.config.resolve import resolve
from ced.config.schema import HeadSettings
from ced.data.tasks import Examples, labelled_split, oracle_task
from ced.models.detector import SpanDetector
from ced.models.encoder_spec import EncoderSpec
from ced.training.step import Step
from tests.mini import GROUPS, TO_CONVERGENCE, window, write_corpus, write_lines
from tests.support import read_json, read_lines, same_weights, stored_state, weights

SHORT = {"train.min_steps": 0}


@pytest.fixture(scope="module")
def retain(train):
    return lambda overrides=(): train("retain", SHORT | dict(overrides))


def epochs(run):
    return [task["epochs"] for task in read_json(run / "result.json")["tasks"]]


@pytest.mark.parametrize(
    ("base", "ignored"),
    [
        (
            {"generator.mix": "even"},
            {"generator.ratio": 3, "train.patience": 1, "loss.replay_temperature": 1},
        ),
        ({"memory.size": 0}, {"generator.mix": "by_ratio", "memory.selection": "influence"}),
        ({"memory.size": 0, "generator.kind": "none"}, {"combiner.kind": "nash", "memory.draw": 2}),
    ],
)
def test_the_keys_said_to_be_ignored_are(retain, base, ignored):
    assert ignored.keys() <= ignored_keys(resolve(read_overrides({"method": "retain", **base}))).keys()
    assert same_weights(retain(base), retain(base | ignored))


@pytest.mark.parametrize(("depth", "layers"), [(1, (0, 1)), (2, (0, 1)), (12, (0, 4)), (24, (0, 8))])
def test_a_share_of_the_depth_suits_any_encoder(depth, layers):
    settings = resolve(read_overrides(["encoder.layers=[0, 1/3]"]))
    assert EncoderSpec("any", "", depth, 8, 8).absolute_layers(settings.encoder.layers) == layers


def test_standardisation_gives_the_rows_mean_0_and_variance_1_and_spares_a_constant_dimension():
    rows = torch.randn(50, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([2, 5, 0]) + 7
    rows[:10, 0] += 20
    detector = SpanDetector(3, HeadSettings(width=4, dropout=0))
    detector.standardise_by(rows.split(16))
    detector.trunk = torch.nn.Sequential()
    variances, means = torch.var_mean(detector.represent(rows), dim=0, correction=0)
    assert (variances.tolist(), means.tolist()) == (
        pytest.approx([1, 1, 0]),
        pytest.approx([0] * 3, abs=1e-4),
    )
    assert detector.represent(rows + 1).abs().max() < 100


def test_the_first_tasks_statistics_are_stored_and_stay(retain):
    first_alone = weights(retain({"tasks.groups": GROUPS[:1]}))["standardisation"]
    assert torch.equal(weights(retain())["standardisation"], first_alone)


def test_dev_has_no_say_in_the_weights(retain, tmp_path):
    folder = write_corpus(tmp_path)
    write_lines(folder / "dev.jsonl", [window("rain met", (0, 1, "Pay"), document="dev")])
    assert same_weights(retain(), retain({"data.path": folder}))
    stopping = {"train.early_stopping": True}
    assert not same_weights(retain(stopping), retain(stopping | {"data.path": folder}))


def test_a_small_corpus_gets_more_epochs_and_a_large_one_none(retain):
    one_step_an_epoch = {"train.batch_size": 1000, "train.min_steps": 5}
    assert epochs(retain(one_step_an_epoch)) == [5, 5, 5]
    assert epochs(retain(one_step_an_epoch | {"train.batch_size": 32})) == [2, 2, 2]


def test_the_rate_rises_to_its_peak_and_falls_to_nothing_in_each_task(retain, monkeypatch):
    rates, step = [], Step.__call__

    def recording(self, batches):
        rates.append(self._optimizer.param_groups[0]["lr"])
        return step(self, batches)

    monkeypatch.setattr(Step, "__call__", recording)
    retain({"train.batch_size": 1000, "train.epochs": 25, "train.learning_rate": 0.01})
    assert rates == rates[:25] * 3
    assert (rates[:8], rates[7:25]) == (sorted(rates[:8]), sorted(rates[7:25], reverse=True))
    assert (rates[0], rates[7], rates[24]) == pytest.approx((0, 0.01, 0), abs=2e-4)


def test_the_soft_target_keeps_old_types_whose_mentions_pass_as_na(train, monkeypatch):
    def with_old_mentions_as_na(corpus, old_types, new_types):
        every = labelled_split(corpus, "train", [*old_types, *new_types])
        unlabelled = Examples(every.rows, every.labels * (every.labels > len(old_types)))
        return replace(oracle_task(corpus, old_types, new_types), train=unlabelled)

    monkeypatch.setattr("ced.training.plan.oracle_task", with_old_mentions_as_na)
    soft, hard = (
        read_json(train("retain", TO_CONVERGENCE | SHORT | {"loss.distillation": kind}) / "result.json")
        for kind in ("background", "none")
    )
    assert soft["test_f1"][-1] > 90 > hard["test_f1"][-1]


def test_the_soft_target_works_with_prompts(train):
    plain, soft = (
        train("prompt-finetune", {"train.epochs": 1, "loss.distillation": kind})
        for kind in ("none", "background")
    )
    assert not same_weights(plain, soft)
    assert read_json(plain / "run.json")["identity"] != read_json(soft / "run.json")["identity"]


def test_without_exemplars_only_statistics_are_stored_for_rare_types_too(retain, tmp_path):
    folder = write_corpus(tmp_path)
    rare = [
        window("rain shut", (1, 2, "one")),
        *(window(f"{w} down", (1, 2, "two")) for w in ("rain", "town")),
    ]
    write_lines(folder / "train.jsonl", read_lines(folder / "train.jsonl") + rare)
    groups = [GROUPS[0], ["one", "two"], GROUPS[1]]
    run = retain({"data.path": folder, "tasks.groups": groups, "memory.size": 0, "background.size": 0})
    state = stored_state(run / "model")
    assert {key.partition("/")[0] for key in state} - {"confidence"} == {"mixtures", "mentions"}
    assert [state[f"mentions/count/{name}"] for name in ("Attack", "one", "two")] == [24, 1, 2]
    pooled = sum(state[f"mixtures/weights/{n}"] @ state[f"mixtures/variances/{n}"] for n in GROUPS[0]) / 2
    for name in ("one", "two"):
        torch.testing.assert_close(state[f"mixtures/variances/{name}"], pooled[None])


def test_a_method_of_ones_own_builds_on_it_even_without_exemplars(train, retain, method_file):
    file = method_file(
        "base = 'retain'",
        "def replay_losses(self, rows): return {'small': rows.logits.square().mean(dim=1) / 99}",
    )
    run = train(str(file), SHORT | {"memory.size": 0})
    assert "loss/small" in read_lines(run / "history.jsonl")[-2]
    assert not same_weights(run, retain({"memory.size": 0}))
