"""What each setting does to a task's stage, its losses or its optimizer. The maths has tests of its own."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from ced.config.entries import read_overrides
from ced.methods import esco, sharpseq
from ced.methods.composed import ComposedStrategy
from ced.methods.context import TaskContext
from ced.methods.contract import NEW, REPLAY, View
from ced.methods.optim import combiners
from ced.methods.replay import autoencoders
from ced.methods.replay.selection import herd
from ced.methods.teacher import Targets, Teacher
from ced.models.source import VectorSource
from ced.randomness import Randomness
from ced.training.accelerator import accelerated
from ced.training.loop import learn_task, new_learner
from ced.training.opening import LastBackbone
from ced.training.optimizer import build_optimizer, set_rate
from ced.training.plan import Planner
from ced.training.synthetic import (
    GivenVectors,
    Sizes,
    authors_settings,
    fifth_task,
    fill_with_noise,
    trained_learner,
)
from tests import mini

SIZES, ROWS = Sizes(inputs=6, old_types=3, new_types=2, mentions=10), 600
SOURCE = VectorSource(fill_with_noise(np.empty((ROWS, SIZES.inputs), np.float32)), torch.device("cpu"))
TASK = fifth_task(ROWS, SIZES)
NEGATIVES = int((TASK.train.labels == 0).sum())


def context_with(changes):
    """The second task of `esco-sharpseq`, or of another `method`, on random vectors."""
    small = {"method": "esco-sharpseq", "head.width": 8, "train.epochs": 1, "train.min_steps": 0}
    settings = authors_settings(**small | {"train.device": "cpu", "train.precision": "float32"} | changes)
    learner = trained_learner(settings, SIZES)
    return TaskContext(learner, TASK, GivenVectors(SOURCE), settings, Randomness(settings.seed, 2))


def begin(changes):
    return (context := context_with(changes)), ComposedStrategy(context)


def epoch(stage):
    return list(stage.sampler.draw_each(stage.sampler.epoch(torch.Generator().manual_seed(0))))


def terms_on_all_rows(context, stage):
    batches = stage.sampler.draw(torch.cat(list(stage.sampler.epoch(torch.Generator()))))
    view = View(batches, {}, context.learner.detector.eval())
    return view, {key: term for objective in stage.objectives for key, term in objective.terms(view).items()}


def learn(context):
    rows = []
    with accelerated(context.settings.train) as accelerator:
        learn_task(context.learner, TASK, context.backbone, context.settings, accelerator, rows.append)
    return rows


def test_the_seed_decides_the_first_weights():
    first, same, other = (context_with({"seed": seed}).learner.detector.trunk[0].weight for seed in (1, 1, 2))
    assert first.equal(same)
    assert not first.equal(other)


@pytest.mark.parametrize(
    ("changes", "shapes"),
    [
        ({"head.width": 5}, [(5, 6), (5, 5)]),
        ({"head.depth": 3}, [(8, 6), (8, 8), (8, 8)]),
        ({"head.depth": 1, "head.pooling": "mean"}, [(8, 3)]),
    ],
)
def test_the_heads_layers(changes, shapes):
    trunk = context_with(changes).learner.detector.trunk
    assert [layer.weight.shape for layer in trunk if isinstance(layer, torch.nn.Linear)] == shapes


@pytest.mark.parametrize(
    ("key", "depth"), [("head.dropout", 1), ("head.dropout", 2), ("head.input_dropout", 2)]
)
def test_a_dropout_rate_is_the_share_of_zeros_in_training(key, depth):
    detector = context_with({"head.dropout": 0, "head.depth": depth, key: 0.4}).learner.detector.train()
    shares = []
    for module in detector.modules():
        if isinstance(module, torch.nn.Dropout) and module.p:
            module.register_forward_hook(
                lambda _, given, out: shares.append((out[given[0] != 0] == 0).float().mean())
            )
    with Randomness(0, 1).as_default("test", torch.device("cpu")):
        detector(SOURCE.inputs(TASK.train.rows))
    assert shares == [pytest.approx(0.4, abs=0.05)]


@pytest.mark.parametrize(("init", "follows_old_rows"), [("transfer", True), ("uniform", False)])
def test_only_transferred_weights_take_the_old_types_scale(init, follows_old_rows):
    context = context_with({"head.init": init})
    context.learner.detector.classifier.data *= 1000
    ComposedStrategy(context)
    assert (context.learner.detector.classifier[-2:].norm(dim=1) > 50).tolist() == [follows_old_rows] * 2


@pytest.mark.parametrize(("min_steps", "epochs"), [(0, 2), (12, 2), (13, 3)])
def test_epochs_are_added_until_there_are_enough_steps(min_steps, epochs):
    _, strategy = begin({"train.epochs": 2, "train.batch_size": 100, "train.min_steps": min_steps})
    assert strategy.stage.epochs == epochs
    assert [len(step[NEW].labels) for step in epoch(strategy.stage)] == [100] * 6


def test_an_epoch_has_the_share_of_negatives():
    labels = torch.cat([step[NEW].labels for step in epoch(begin({"train.negative_share": 0.25})[1].stage)])
    assert ((labels == 0).sum(), (labels != 0).sum()) == (-(-NEGATIVES // 4), ROWS - NEGATIVES)


@pytest.mark.parametrize(("schedule", "rates"), [("constant", [0.5] * 3), ("one_cycle", [0, 0.5, 0])])
def test_adamw_gets_its_settings(schedule, rates):
    changes = {"learning_rate": 0.5, "weight_decay": 0.3, "epsilon": 0.01, "rate_schedule": schedule}
    context, found = context_with({f"train.{key}": value for key, value in changes.items()}), []
    optimizer = build_optimizer(context.learner.detector, context.settings, {})
    (group,) = optimizer.param_groups
    for progress in (0, 0.3, 1):
        set_rate(optimizer, context.settings.train, progress)
        found.append(group["lr"])
    assert (found, group["weight_decay"], group["eps"]) == (pytest.approx(rates), 0.3, 0.01)


@pytest.mark.parametrize("keeps", [True, False])
def test_the_moments_pass_to_the_next_task_if_they_are_kept(keeps):
    learn(context := context_with({"train.keep_optimizer": keeps}))
    assert ("classifier" in context.learner.moments) == keeps


@pytest.mark.parametrize(("precision", "dtype"), [("float32", torch.float32), ("bfloat16", torch.bfloat16)])
def test_the_steps_compute_in_the_precision(precision, dtype):
    context, seen = context_with({"train.precision": precision, "method": "finetune"}), set()
    context.learner.detector.trunk[0].register_forward_hook(
        lambda layer, _, out: seen.add((layer.training, out.dtype))
    )
    learn(context)
    assert {kind for is_training, kind in seen if is_training} == {dtype}


@pytest.mark.parametrize(
    ("changes", "share"),
    [({"loss.nu": 0.3}, 0.3), ({"loss.nu": "20/21"}, 20 / 21), ({"loss.reweight": False}, NEGATIVES / ROWS)],
)
def test_nu_is_nas_share_of_the_detection_loss(changes, share):
    context, strategy = begin(changes)
    view, terms = terms_on_all_rows(context, strategy.stage)
    weights = terms["loss/ed"].loss.weights
    assert (weights[view.batches[NEW].labels == 0].sum() / weights.sum()).item() == pytest.approx(
        share, rel=1e-4
    )


@pytest.mark.parametrize(
    ("changes", "logged"),
    [
        ({}, "ed sim kt r cal d"),
        ({"separation.enabled": False}, "ed kt r cal d"),
        ({"calibration.enabled": False}, "ed sim kt r d"),
        ({"loss.distillation": "none"}, "ed sim r cal"),
        ({"method": "kcn"}, "ed kt kt_features r d d_features"),
    ],
)
def test_the_terms_of_the_loss(changes, logged):
    context, strategy = begin(changes)
    _, terms = terms_on_all_rows(context, strategy.stage)
    assert [key.removeprefix("loss/") for key in terms if key.startswith("loss/")] == logged.split()


def test_the_terms_get_their_temperature_margin_weight_and_spans():
    changes = {"separation.margin": 0.3, "separation.weight": 2, "separation.spans": "events"}
    context, strategy = begin(changes | {"loss.replay_temperature": 3})
    view, terms = terms_on_all_rows(context, strategy.stage)
    (output, new), (replayed, replay) = view[NEW], view[REPLAY]
    separation = esco.separation(esco.Prototypes.of(context).cosines(output), new.labels != 0, 0.3)
    assert (terms["loss/sim"].loss.mean, terms["loss/sim"].scale) == (separation.mean, 2)
    assert terms["loss/d"].loss.mean == sharpseq.replay_distillation(replayed.logits, replay.teacher, 3).mean


@pytest.mark.parametrize(("method", "rests"), [("kt", True), ("nash-mtl", False)])
def test_only_a_softened_student_is_left_alone_where_it_equals_its_teacher(method, rests):
    context, strategy = begin({"method": method, "head.dropout": 0})
    view, terms = terms_on_all_rows(context, strategy.stage)
    (slope,) = torch.autograd.grad(terms["loss/d"].loss.mean, view[REPLAY][0].logits)
    assert (slope.abs().max() < 1e-7) == rests


@pytest.mark.parametrize(("objectives", "names"), [("new", ["ed", "kt"]), ("all", ["ed", "kt", "r", "d"])])
def test_the_objectives_that_sam_acts_on(objectives, names):
    _, strategy = begin({"sam.objectives": objectives})
    assert [objective.name for objective in strategy.stage.objectives if objective.sharpness_aware] == names


@pytest.mark.parametrize("mode", ["shared", "per_objective"])
def test_sam_takes_the_loss_further_uphill_with_a_larger_rho(mode):
    one_step = {"method": "sharpseq", "train.batch_size": ROWS, "head.dropout": 0}
    changes = [{"sam.mode": "none"}, *({"sam.mode": mode, "sam.rho": rho} for rho in (0, 0.05, 0.2))]
    rows = [learn(context_with(one_step | change))[0] for change in changes]
    without, *losses = (row["loss/ed"] + row["loss/kt"] for row in rows)
    assert pytest.approx(without) == losses[0] < losses[1] < losses[2]


@pytest.mark.parametrize("kind", ["fixed", "nash", "pcgrad", "imtl", "mgda", "cagrad"])
def test_the_stage_gets_its_combiner(kind):
    combiner = begin({"combiner.kind": kind})[1].stage.combiner or combiners.Fixed()
    assert type(combiner).__name__.lower() == kind


@pytest.mark.parametrize(
    ("changes", "rows", "real_share"),
    [
        ({"generator.kind": "none", "memory.draw": 3}, 3, 1),
        ({"generator.kind": "none", "memory.draw": "all", "memory.size": 5}, 5, 1),
        ({"generator.mix": "even", "memory.draw": 3}, 6, 1 / 2),
        ({"generator.mix": "by_ratio", "generator.ratio": 3, "memory.size": 4}, 4, 1 / 4),
    ],
)
def test_the_replayed_rows_of_each_type_and_step(changes, rows, real_share):
    context, strategy = begin(changes | {"train.batch_size": ROWS // 4})
    batches = [step[REPLAY] for step in epoch(strategy.stage)]
    assert [batch.labels.bincount().tolist() for batch in batches] == [[0, *[rows] * 3]] * 4
    replayed, exemplars = (
        torch.cat([batch.inputs for batch in batches]),
        torch.cat([*context.exemplars.values()]),
    )
    assert (replayed[:, None] == exemplars).all(dim=2).any(dim=1).float().mean() == real_share


@pytest.mark.parametrize("selection", ["herding", "random", "influence"])
def test_the_exemplars_are_so_many_of_a_types_mentions(selection):
    context, strategy = begin({"memory.size": 4, "memory.selection": selection})
    strategy.remember()
    mentions, kept = SOURCE.inputs(context.mention_rows("new-0")), context.exemplars["new-0"]
    assert (kept[:, None] == mentions).all(dim=2).any(dim=0).sum() == len(kept) == 4
    assert kept.equal(mentions[herd([context.observe(mentions).hidden], 4)[0]]) == (selection == "herding")


def test_a_mixture_has_its_components():
    context, strategy = begin({"generator.components": 2})
    strategy.remember()
    assert context.learner.state["mixtures"]["means/new-0"].shape == (2, SIZES.inputs)


@pytest.mark.parametrize(("kind", "types"), [("vae", [1, 1]), ("cvae", [2])])
def test_an_autoencoder_is_of_a_type_or_of_a_task_and_trains_for_its_epochs(monkeypatch, kind, types):
    calls, fit = [], autoencoders.fit_autoencoder
    monkeypatch.setattr(
        autoencoders, "fit_autoencoder", lambda rows, n: calls.append((len(rows), n)) or fit(rows, n)
    )
    begin({"generator.kind": kind, "generator.epochs": 2})[1].remember()
    assert calls == [(count, 2) for count in types]


@pytest.mark.parametrize(
    ("changes", "logged"),
    [
        ({"loss.distillation": "none"}, "loss/r"),
        ({"loss.distillation": "features", "loss.reweight": True}, "loss/d_features"),
        ({"memory.size": 0, "combiner.kind": "nash"}, "weight/r"),
        ({"memory.size": 0, "generator.kind": "none"}, "loss/ed"),
        ({"memory.draw": 2, "sam.mode": "per_objective"}, "loss/r"),
        ({"generator.kind": "none", "separation.enabled": True}, "loss/sim"),
        ({"generator.mix": "by_ratio", "calibration.enabled": True}, "loss/cal"),
        ({"rebalance.kind": "bias"}, "loss/r"),
        ({"rebalance.kind": "finetune"}, "loss/balanced"),
    ],
)
def test_retain_trains_with_the_other_methods_parts(changes, logged):
    context = context_with({"method": "retain", "background.size": 16} | changes)
    if not context.settings.memory.size:
        context.learner.exemplars.clear()
    assert learn(context)[-1][logged] > 0


@pytest.fixture(scope="module")
def planned(mini_settings):
    planner = Planner()

    def plan(changes):
        found = planner.plan(read_overrides(mini_settings | changes))
        return found, planner.corpus(found.settings)

    return plan


@pytest.fixture(scope="module")
def second_task(planned):
    """With the mini encoder, after a first task that took no step."""
    backbones = LastBackbone()

    def start(changes):
        plan, corpus = planned(changes)
        backbone = backbones(plan, corpus, torch.device("cpu"))
        learner = new_learner(backbone, plan.settings)
        task = plan.task(corpus, [], 1)
        first = ComposedStrategy(
            context := TaskContext(learner, task, backbone, plan.settings, Randomness(0, 1))
        )
        learner.tasks.append(task.new_types)
        first.remember()
        context = replace(context, task=plan.task(corpus, learner.types, 2))
        return context, ComposedStrategy(context).stage

    return start


@pytest.mark.parametrize(
    ("changes", "mentions"),
    [
        ({}, [48, 48]),
        ({"tasks.shots": 3}, [48, 6]),
        ({"tasks.first_shots": 2}, [4, 48]),
        ({"tasks.joint": True}, [144]),
    ],
)
def test_the_mentions_of_the_first_two_tasks(planned, changes, mentions):
    (plan, corpus), known, found = planned(changes), [], []
    for number, types in enumerate(plan.task_types[:2], start=1):
        found.append((plan.task(corpus, known, number).train.labels > len(known)).sum())
        known += types
    assert found == mentions


@pytest.mark.parametrize(
    ("negatives", "shares_rows"), [("oracle", True), ("silver", False), ("disjoint", False)]
)
def test_only_oracle_tasks_share_their_negatives(planned, negatives, shares_rows):
    plan, corpus = planned({"tasks.negatives": negatives})
    first, second = plan.task(corpus, [], 1), plan.task(corpus, mini.GROUPS[0], 2)
    assert np.isin(first.train.rows, second.train.rows).any() == shares_rows


def test_the_layers_and_the_neighbours_widen_a_span_vector(second_task):
    changes = [{}, {"encoder.layers": [0, -1]}, {"encoder.neighbours": True}]
    one, two, with_neighbours = (
        second_task({"method": "finetune"} | own)[0].learner.detector.vector_width for own in changes
    )
    assert (one, two) == (64, 128)
    assert with_neighbours > one


@pytest.mark.parametrize("discounts", [True, False])
def test_the_sentences_and_exemplars_of_a_step_with_prompts(second_task, discounts):
    changes = {"batch_size": 12, "replay_every": 4, "replay_spans": 15, "discount_new": discounts}
    _, stage = second_task({"method": "esco"} | {f"prompts.{key}": value for key, value in changes.items()})
    new, replay = epoch(stage)[0].values()
    assert (new.sample_weight.sum().item(), len(replay.labels)) == (pytest.approx(12), 3)
    spans = torch.stack([(new.partners == row).sum() for row in range(3)])
    lambda_2 = 15 / (spans + 15)
    torch.testing.assert_close(replay.loss_scale, lambda_2 * 3 / 12)
    assert (new.loss_scale is not None) == discounts
    if discounts:
        torch.testing.assert_close(
            new.loss_scale, torch.where(new.partners < 0, 1, 1 - lambda_2[new.partners])
        )


@pytest.mark.parametrize(("kind", "term"), [("margin", "loss/sim"), ("contrastive", "loss/con")])
def test_the_kind_of_separation(second_task, kind, term):
    context, stage = second_task({"method": "esco", "separation.kind": kind, "prompts.replay_every": 1})
    terms = stage.objectives[0].terms(View(epoch(stage)[0], {}, context.learner.detector))
    assert {key for key in terms if key.startswith("loss/")} == {"loss/ed", term}


def test_a_tuned_encoder_has_its_rank_rate_and_replayed_rows(second_task):
    changes = {"tuning": "lora", "lora_rank": 2, "learning_rate": 0.3, "replay_rows": 3}
    context, stage = second_task(
        {"method": "kt"} | {f"encoder.{key}": value for key, value in changes.items()}
    )
    _, encoder = build_optimizer(context.learner.detector, context.settings, {}).param_groups
    assert (encoder["lr"], {min(weight.shape) for weight in encoder["params"]}) == (0.3, {2})
    assert len(epoch(stage)[0][REPLAY].labels) == 3


def test_a_teacher_that_runs_on_the_drawn_rows_gives_what_a_recorded_one_does():
    thinned = {"train.negative_share": 0.1, "loss.distillation": "features"}
    stages = [begin(thinned | {"train.epochs": epochs})[1].stage for epochs in (1, 20)]
    assert [type(stage.sampler.new.targets) for stage in stages] == [Teacher, Targets]
    (live,), (recorded,) = map(epoch, stages)
    torch.testing.assert_close(live[NEW]._asdict(), recorded[NEW]._asdict(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("changes", "dtype"), [({}, torch.bfloat16), ({"head.pooling": "mean"}, torch.float32)]
)
def test_replayed_rows_are_drawn_in_bfloat16_where_the_first_layer_would_cast_them(changes, dtype):
    halved, whole = (
        epoch(begin(changes | {"train.precision": own})[1].stage)[0][REPLAY].inputs
        for own in ("bfloat16", "float32")
    )
    assert halved.dtype == dtype
    assert halved.equal(whole.to(dtype))


def test_tables_observed_together_get_the_outputs_of_each_alone():
    context, tables = context_with({}), SOURCE.inputs(np.arange(40)).split([1, 30, 9])
    expected = [context.observe(table)[:2] for table in tables]
    torch.testing.assert_close([output[:2] for output in context.observe_each(tables)], expected)


def test_pools_beside_exemplars_of_half_precision_are_kept_in_that_and_drawn_in_float32():
    context, exact = context_with({}), context_with({})
    for own in (context, exact):
        own.learner.exemplars = {name: rows.half().float() for name, rows in own.learner.exemplars.items()}
    exact.learner.exemplars["old-0"] += 1e-6
    stages = [ComposedStrategy(own).stage for own in (context, exact)]
    assert [stage.sampler._replay._inputs.dtype for stage in stages] == [torch.float16, torch.float32]
    halved, whole = (epoch(stage)[0][REPLAY].inputs for stage in stages)
    torch.testing.assert_close(halved, whole, rtol=1e-3, atol=1e-5)
