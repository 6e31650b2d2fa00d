"""A stack of trials against each trial's lone run."""

import weakref
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
import torch

from ced import TrainingError
from ced.config.entries import read_overrides
from ced.config.presets import PRESETS
from ced.data.loading import without_collection
from ced.methods.teacher import Teacher
from ced.training import loop, pauses
from ced.training.accelerator import accelerated
from ced.training.flat_step import FlatStep
from ced.training.gpu import capture
from ced.training.plan import Planner
from ced.training.run import Shared, epoch_by_epoch, task_by_task
from ced.training.run_folder import RunFolder
from ced.training.scoring import Scored, Scoring
from ced.training.stack import scoring, sizing
from ced.training.stack.ensemble import Ensemble
from ced.training.stack.lockstep import advance
from ced.training.stack.sizing import Memory, StepTimer, room_for, stacked, synthetic_state
from ced.training.stack.stack import Stack
from ced.training.synthetic import Sizes, authors_settings
from tests.mini import GROUPS, write_encoder
from tests.stand_in import stand_in_device
from tests.support import assert_same_run, read_json, read_lines, weights
from tests.training.tape import NoReads, Tape, TapeRecorder

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
# Few and small steps, as AdamW magnifies rounding. An epoch ends with a shorter batch.
GENTLE = {
    "method": "esco-sharpseq",
    "tasks.groups": GROUPS[:2],
    "train.batch_size": 70,
    "train.learning_rate": 1e-3,
    "train.epsilon": 1e-4,
    "train.early_stopping": False,
    "train.min_steps": 0,
}
AXES = (
    "separation.margin",
    "separation.weight",
    "sam.rho",
    "loss.nu",
    "generator.ratio",
    "generator.components",
)
MEMBERS = [
    dict(zip(AXES, values, strict=True))
    for values in [(-0.1, 0.1, 0.05, 0.8, 2, 1), (0.3, 1, 0.5, 0.95, 5, 2), (0.1, 0, 0.2, 0.9, 3, 3)]
]


class Runs:
    def __init__(self, settings, root):
        self._settings, self._root, self._planner = settings, root, Planner()

    def plan(self, own):
        return self._planner.plan(read_overrides(self._settings | GENTLE | own))

    def together(self, name, members, common={}, tasks=None):  # noqa: B006
        """Run them in lockstep, for so many tasks. Returns their folders, or what they have raised."""
        shared, found, runs = Shared(), {}, {}
        with ExitStack() as stack:
            for index, own in enumerate(members):
                plan = self.plan(common | own)
                found[index] = self._root / name / plan.identity
                parts = plan, self._planner.corpus(plan.settings), RunFolder(found[index]), "", None, shared
                runs[index] = stack.enter_context(closing(epoch_by_epoch(*parts)))
            for _ in range(tasks or len(plan.task_types)):
                for index, outcome in advance(runs):
                    if isinstance(outcome, Exception):
                        del runs[index]
                        found[index] = found[index] if isinstance(outcome, StopIteration) else outcome
        return list(found.values())

    def alone(self, own, common={}):  # noqa: B006
        return self.together("alone", [own], common)[0]


@pytest.fixture
def runs(mini_settings, tmp_path):
    return Runs(mini_settings, tmp_path)


def stack_sizes(run):
    return [row.get("train/stack", 1) for row in read_lines(run / "history.jsonl") if "epoch" in row]


def assert_agree(run, expected, atol=5e-5):
    torch.testing.assert_close(weights(run), weights(expected), rtol=0, atol=atol)
    for ours, theirs in zip(*(read_lines(own / "history.jsonl") for own in (run, expected)), strict=True):
        ours.pop("train/stack", None), theirs.pop("train/stack", None)
        assert ours == pytest.approx(theirs, rel=2e-3, abs=1e-6)


def assert_losses_agree(run, expected, share):
    ours, theirs = (read_lines(folder / "history.jsonl")[-2] for folder in (run, expected))
    losses = {key: value for key, value in theirs.items() if key.startswith("loss/")}
    assert {key: ours[key] for key in losses} == pytest.approx(losses, rel=share)


def test_each_member_learns_as_in_its_lone_run_and_unlike_the_others(runs):
    members = runs.together("stack", MEMBERS)
    for run, own in zip(members, MEMBERS, strict=True):
        assert stack_sizes(run) == [3] * 4
        assert_agree(run, runs.alone(own))
    assert (weights(members[0])["classifier"] - weights(members[1])["classifier"]).abs().max() > 1e-3


@pytest.mark.parametrize(
    "common",
    [
        {"sam.mode": "shared", "generator.mix": "even", "train.negative_share": 0.5},
        {"sam.objectives": "all", "head.depth": 1, "head.pooling": "mean"},
        {"combiner.kind": "fixed", "train.ema_decay": 0.8, "train.rate_schedule": "one_cycle"},
        {"train.keep_optimizer": True, "loss.distillation": "features", "scores.forward_transfer": True},
        {"rebalance.kind": "finetune"},
        {"rebalance.kind": "class_means"},
        {"method": "retain", "sam.mode": "shared", "loss.reweight": True},
    ],
    ids=",".join,
)
def test_other_settings_stack_too(runs, common):
    members = MEMBERS[:2]
    for run, own in zip(runs.together("stack", members, common), members, strict=True):
        assert stack_sizes(run)[:4] == [2] * 4
        assert_agree(run, runs.alone(own, common))


def test_a_member_agrees_with_its_lone_run_in_bfloat16(runs):
    common = {"train.precision": "bfloat16"}
    for run, own in zip(runs.together("stack", MEMBERS[:2], common), MEMBERS[:2], strict=True):
        assert_losses_agree(run, runs.alone(own, common), 0.02)


@pytest.mark.parametrize("common", [{}, {"data.candidates": "tags"}, {"head.standardise": True}], ids=str)
def test_members_are_scored_together(runs, monkeypatch, common):
    lone, real = [], Scoring.outcomes
    monkeypatch.setattr(Scoring, "outcomes", lambda own: lone.append(own.split) or real(own))
    members = runs.together("stack", MEMBERS, common := common | {"train.learning_rate": 0.01})
    assert not lone
    for run, own in zip(members, MEMBERS, strict=True):
        found, expected = (read_json(f / "result.json") for f in (run, runs.alone(own, common)))
        assert (found["dev_f1"], found["test_f1"]) == (expected["dev_f1"], expected["test_f1"])
    assert len({str(read_json(run / "result.json")["dev_f1"]) for run in members}) > 1


def test_a_large_tagged_split_is_scored_for_a_few_members_at_a_time(runs, monkeypatch):
    common, sizes = {"data.candidates": "tags", "train.learning_rate": 0.01}, set()
    expected = runs.together("at once", MEMBERS, common)
    monkeypatch.setattr(scoring, "_MAX_NUMBERS_HELD", 1)
    monkeypatch.setattr(scoring, "Ensemble", lambda own, dtype: sizes.add(len(own)) or Ensemble(own, dtype))
    for run, other in zip(runs.together("in turn", MEMBERS, common), expected, strict=True):
        assert_same_run(run, other)
    assert sizes == {1}


def test_members_teachers_run_as_one_where_they_record_no_table(runs, monkeypatch):
    kinds, real = set(), Teacher.added_to
    monkeypatch.setattr(
        Teacher, "added_to", lambda own, *rows: kinds.add(type(own.detector)) or real(own, *rows)
    )
    common = {"train.negative_share": 0.2, "train.epochs": 1, "loss.distillation": "features"}
    members = runs.together("stack", MEMBERS, common)
    assert kinds == {Ensemble}
    for run, own in zip(members, MEMBERS, strict=True):
        assert_agree(run, runs.alone(own, common))


def test_a_runs_clock_counts_its_share_of_a_stacks_work_and_not_its_wait(monkeypatch):
    times = iter([10, 110, 111])
    monkeypatch.setattr(pauses, "time", SimpleNamespace(perf_counter=lambda: next(times)))
    clock = pauses.OwnClock()
    work = clock.during(pause for pause in ["scoring"])
    assert next(work) == "scoring"
    with pytest.raises(StopIteration):
        work.send(Scored(None, seconds=25))
    assert clock() == 10 + 25 + 1


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_members_agree_at_sizes_that_take_the_cpus_faster_linear_layer(
    runs, tmp_path, monkeypatch, precision
):
    monkeypatch.setattr("ced.models.cpu_linear._MIN_NUMBERS_FOR_ONEDNN", 1)
    encoder = write_encoder(tmp_path / "wide", hidden_size=256, num_hidden_layers=1)
    common = {"encoder.name": encoder, "train.batch_size": 256, "train.precision": precision}
    common |= {"train.epochs": 1, "train.negative_share": 0.8}
    with torch.profiler.profile() as profile:
        members = runs.together("stack", MEMBERS[:2], common)
    assert {"_Folded", "_FoldedBackward", "aten::mkldnn_linear"} <= {event.name for event in profile.events()}
    assert stack_sizes(members[1]) == [2, 2]
    assert_losses_agree(members[1], runs.alone(MEMBERS[1], common), 1e-3 if precision == "float32" else 0.02)


def test_a_member_that_diverges_fails_alone(runs):
    first, diverged, last = runs.together("stack", [MEMBERS[0], MEMBERS[1] | {"sam.rho": 1e36}, MEMBERS[2]])
    assert isinstance(diverged, TrainingError)
    assert "task 1, epoch 1" in str(diverged)
    assert stack_sizes(first) == [3, 2, 2, 2]
    assert_agree(first, runs.alone(MEMBERS[0]))
    assert_agree(last, runs.alone(MEMBERS[2]))


def test_members_stop_early_apart(runs, monkeypatch):
    def is_finished(state):
        return state.epoch == {0.05: 1, 0.5: 3, 0.2: 2}[state.context.settings.sam.rho]

    monkeypatch.setattr(loop.TrainingState, "is_finished", property(is_finished))
    members = runs.together("stack", MEMBERS, common := {"train.epochs": 3})
    assert list(map(stack_sizes, members)) == [[3] * 2, [3, 2, 1] * 2, [3, 2] * 2]
    for run, own in zip(members, MEMBERS, strict=True):
        assert_agree(run, runs.alone(own, common))


def test_members_resume_in_other_stacks(runs):
    runs.together("stack", MEMBERS[:2], tasks=1)
    runs.together("stack", MEMBERS[2:], tasks=1)
    members = [*runs.together("stack", MEMBERS[:1]), *runs.together("stack", MEMBERS[1:])]
    assert list(map(stack_sizes, members)) == [[2, 2, 1, 1], [2, 2, 2, 2], [1, 1, 2, 2]]
    for run, own in zip(members, MEMBERS, strict=True):
        assert_agree(run, runs.alone(own))


def test_a_combiner_that_runs_on_the_host_takes_its_steps_alone(runs):
    first, _ = runs.together("stack", MEMBERS[:2], common := {"combiner.kind": "pcgrad"})
    assert_same_run(first, runs.alone(MEMBERS[0], common))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_a_stack_is_captured_on_cuda_or_on_a_tape(runs, monkeypatch, caplog, device):
    common = {"train.device": device} | ({"head.dropout": 0} if device == "cuda" else {})
    expected = [runs.alone(own, common | {"train.capture": False}) for own in MEMBERS]
    tape, real = TapeRecorder(), capture.recorder_for
    monkeypatch.setattr(capture, "recorder_for", lambda device: real(device) or tape)
    for run, alone in zip(runs.together("stack", MEMBERS, common), expected, strict=True):
        assert_agree(run, alone)
    assert device == "cuda" or tape.replays >= 6
    assert "plain" not in caplog.text


def test_a_stack_trains_on_a_device_with_the_dropout_of_lone_runs(runs, caplog):
    common = {"train.device": "cuda", "train.batch_size": 128, "train.epochs": 1}
    with stand_in_device():
        members = runs.together("stack", MEMBERS[:2], common)
        expected = runs.alone(MEMBERS[1], common)
    assert stack_sizes(members[1]) == [2, 2]
    assert "plain" not in caplog.text
    torch.testing.assert_close(weights(members[1]), weights(expected), rtol=0, atol=5e-5)


def test_a_step_has_the_same_kernels_for_any_number_of_members_and_reads_no_value(monkeypatch):
    monkeypatch.setattr(capture, "HostStep", FlatStep)
    settings = authors_settings(method="esco-sharpseq", **{"head.width": 8, "train.device": "cpu"})

    def kernels(members):
        with accelerated(settings.train) as accelerator:
            state = stacked(synthetic_state(settings, Sizes(12, 3, 2), accelerator), members)
            first, second = state.stage.sampler.draw_each(state.stage.sampler.epoch(state.shuffling))
            state.step(first)
            with NoReads(), Tape() as tape:
                state.step(second)
        return [kernel for kernel, _ in tape.outline()]

    assert kernels(2) == kernels(7)


@pytest.mark.parametrize("method", ["esco-sharpseq", "esco", "icarl"])
def test_a_run_takes_over_a_first_task_that_it_would_train_alike(runs, tmp_path, monkeypatch, method):
    common = {"method": method, "separation.enabled": True, "train.keep_optimizer": True}
    shared, trained = Shared(), []
    monkeypatch.setattr(
        loop,
        "take_steps",
        lambda s, real=loop.take_steps: trained.append(s.context.randomness.task) or real(s),
    )

    def run(name, own, shared):
        plan, _ = runs.plan(common | own), trained.clear()
        corpus = Planner().corpus(plan.settings)
        list(task_by_task(plan, corpus, RunFolder(tmp_path / name), "", None, shared))
        return tmp_path / name, set(trained)

    run("first", {}, shared)
    second, tasks = run("second", other := {"separation.margin": 0.4, "separation.weight": 1}, shared)
    assert tasks == {2}
    assert_same_run(second, run("by itself", other, None)[0])
    assert read_json(second / "result.json")["tasks"][0]["epochs"] == 2
    assert run("third", {"seed": 5}, shared)[1] == {1, 2}


def test_only_the_six_axes_leave_the_stack_key_and_only_four_the_first_tasks(runs):
    plain = runs.plan({})
    for key, value in MEMBERS[1].items():
        assert runs.plan({key: value}).stack_key == plain.stack_key
        is_shared = runs.plan({key: value}).first_task_key == plain.first_task_key
        assert is_shared == (key not in ("sam.rho", "loss.nu"))
    for other in ({"seed": 1}, {"tasks.order": [1, 0]}, {"train.learning_rate": 0.1}, {"memory.size": 5}):
        assert runs.plan(other).stack_key != plain.stack_key
    assert [runs.plan({"method": name}).stack_key for name in ("esco", "ledot")] == [None, None]


def test_a_setting_that_only_a_weight_of_0_makes_idle_stays_in_the_stack_key(runs):
    def key(weight, spans):
        return runs.plan({"separation.weight": weight, "separation.spans": spans}).stack_key

    assert key(1, "events") == key(0, "events") != key(1, "all")


@pytest.mark.parametrize("method", ["esco-sharpseq", "retain"])
def test_a_tasks_tables_are_freed_without_the_cycle_collector(runs, monkeypatch, method):
    """A card that is full starts no collection."""
    held, real = [], Stack.take_steps

    def take_steps(stack):
        for state in (stack.state, *stack.members):
            held.extend(map(weakref.ref, (state.stage.sampler, state.parameters["classifier"], state.step)))
        return real(stack)

    monkeypatch.setattr(Stack, "take_steps", take_steps)
    with without_collection():
        runs.together("stack", MEMBERS[:2], {"method": method, "train.epochs": 1})
        assert [own() is None for own in held] == [True] * 18


@pytest.mark.parametrize(
    ("seconds", "wanted", "room", "expected"),
    [
        ({1: 10, 8: 9.7}, 40, 64, 1),
        ({1: 10, 8: 5, 32: 4.9}, 40, 64, 8),
        ({1: 10, 8: 5, 32: 3}, 40, 64, 64),
        ({1: 10, 8: 5, 20: 4.9}, 40, 20, 8),
        ({1: 10, 8: 5}, 20, 64, 64),
        ({1: 10, 3: 5}, 20, 3, 3),
        ({}, 40, 1, 1),
    ],
)
def test_the_size_is_the_largest_that_pays_and_has_room(monkeypatch, seconds, wanted, room, expected):
    monkeypatch.setattr(StepTimer, "seconds", lambda _, members: seconds[members])
    assert StepTimer(authors_settings(), Sizes()).best_size(wanted, room) == expected


def test_room_follows_the_memory_and_the_pools():
    def room(ratio, gigabytes):
        settings = authors_settings(**{"generator.ratio": ratio, "train.device": "cpu"})
        return room_for(settings, Sizes(), 320_000, Memory(gigabytes * 2**30))

    assert 1 == room(20, 0.1) < room(20, 16) < room(2, 16) < room(20, 999) == sizing.MAX_STACK


@pytest.mark.parametrize("method", [name for name in PRESETS if name not in ("ledot", "hanet", "emp")])
def test_every_preset_on_cached_features_can_be_timed(runs, method):
    plan = runs.plan({"method": method, "prompts.enabled": False, "head.width": 8})
    assert 0 < StepTimer(plan.settings, Sizes(12, 3, 2)).seconds(3) < 60
