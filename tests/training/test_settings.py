"""Every setting reaches the weights. The maths is checked elsewhere, so a few steps on a few rows will do."""

from dataclasses import replace

import pytest
from safetensors.torch import save

from ced.config.entries import read_overrides
from ced.data.tasks import oracle_task
from ced.training.accelerator import accelerated
from ced.training.loop import learn_task, new_learner
from ced.training.opening import LastBackbone
from ced.training.plan import Planner
from tests import mini
from tests.support import same_weights

ROWS = 160
SIX_AXES = {
    "separation.margin": 0.3,
    "separation.weight": 1,
    "sam.rho": 0.2,
    "loss.nu": "20/21",
    "generator.ratio": 2,
    "generator.components": 2,
}
OTHER_VALUES = SIX_AXES | {
    "seed": 1,
    "tasks.order": 1,
    "encoder.neighbours": True,
    "head.init": "uniform",
    "head.dropout": 0,
    "head.depth": 1,
    "head.pooling": "mean",
    "head.standardise": True,
    "head.input_dropout": 0.2,
    "train.min_steps": 30,
    "train.negative_share": 0.5,
    "train.rate_schedule": "one_cycle",
    "train.keep_optimizer": True,
    "train.precision": "bfloat16",
    "loss.reweight": False,
    "loss.distillation": "plain",
    "loss.replay_temperature": 1,
    "memory.size": 5,
    "memory.draw": 1,
    "generator.kind": "none",
    "generator.mix": "even",
    "separation.enabled": False,
    "separation.spans": "events",
    "calibration.enabled": False,
    "sam.mode": "shared",
    "combiner.kind": "fixed",
    "tasks.negatives": "silver",
    "memory.selection": "influence",
    "sam.objectives": "all",
    "rebalance.kind": "finetune",
}
PROMPT_VALUES = {
    "separation.enabled": False,
    "separation.margin": 0.9,  # After one epoch, every cosine is still high.
    "separation.weight": 1,
    "separation.kind": "contrastive",
    "calibration.enabled": False,
    "head.depth": 1,
    "head.pooling": "mean",
    "head.input_dropout": 0.2,
    "prompts.init": "names",
    "prompts.batch_size": 4,
    "prompts.replay_every": 5,
    "prompts.replay_spans": 5,
    "prompts.discount_new": True,
    "memory.size": 5,
    "memory.selection": "influence",
    "loss.distillation": "exemplars",
    "loss.reweight": True,
    "sam.mode": "shared",
}
RETAIN_ABLATIONS = [
    {"encoder.layers": -1},
    {"head.depth": 2},
    {"head.pooling": "join"},
    {"head.dropout": 0},
    {"head.standardise": False},
    {"head.input_dropout": 0.05},
    {"train.min_steps": 20},
    {"train.negative_share": 1},
    {"train.rate_schedule": "constant"},
    {"loss.distillation": "none"},
    {"loss.distillation": "features"},
    {"loss.reweight": True},
    {"memory.size": 0},
    {"memory.size": 0, "generator.kind": "none"},
    {"memory.size": 0, "combiner.kind": "nash"},
    {"memory.draw": 2},
    {"generator.kind": "none"},
    {"generator.mix": "by_ratio"},
    {"sam.mode": "shared"},
    {"sam.mode": "per_objective"},
    {"combiner.kind": "nash"},
    {"separation.enabled": True},
    {"calibration.enabled": True},
    {"rebalance.kind": "bias"},
    {"rebalance.kind": "finetune"},
    {"generator.noise": "independent"},
]
# These choose a run's rows, which the few steps below are simply given.
OF_A_WHOLE_RUN = {
    "tasks.order": 1,
    "tasks.negatives": "silver",
    "tasks.joint": True,
    "tasks.shots": 3,
    "tasks.first_shots": 3,
}
TUNING_VALUES = {
    "encoder.tuning": "full",
    "encoder.tuned_tasks": "first",
    "encoder.learning_rate": 0.01,
    "encoder.lora_rank": 2,
    "encoder.replay_rows": 3,
}


@pytest.fixture(scope="module")
def weights_after(mini_settings):
    """Two tasks of one epoch on the first sentences, without a run's folder or scores."""
    planner, backbones = Planner(), LastBackbone()

    def learn(overrides):
        small = {"train.epochs": 1, "train.min_steps": 0, "train.batch_size": 32, "prompts.batch_size": 12}
        plan = planner.plan(read_overrides(mini_settings | small | overrides))
        settings, corpus = plan.settings, planner.corpus(plan.settings)
        with accelerated(settings.train) as accelerator:
            backbone = backbones(plan, corpus, accelerator.device)
            learner = new_learner(backbone, settings)
            for types in mini.GROUPS[:2]:
                task = oracle_task(corpus, learner.types, tuple(types))
                task = replace(task, train=task.train[:ROWS], dev=task.dev[:8])
                learn_task(learner, task, backbone, settings, accelerator, on_epoch=lambda metrics: None)
        return save(learner.detector.state_dict())

    return learn


def each(values):
    return [{key: value} for key, value in values.items() if key not in OF_A_WHOLE_RUN]


@pytest.mark.parametrize(
    ("base", "changes"),
    [
        ({"method": "esco-sharpseq"}, each(OTHER_VALUES | {"generator.noise": "shared"})),
        ({"method": "sharpseq"}, [{"combiner.kind": kind} for kind in ("pcgrad", "imtl", "mgda", "cagrad")]),
        (
            {"method": "sharpseq", "generator.epochs": 1},
            [{"generator.kind": "vae"}, {"generator.kind": "cvae"}],
        ),
        ({"method": "kt", "memory.size": 3}, [{"memory.selection": "random"}]),
        ({"method": "retain"}, RETAIN_ABLATIONS),
        ({"method": "esco"}, each(PROMPT_VALUES)),
        (
            {"method": "esco", "sam.mode": "per_objective", "loss.reweight": True},
            each({key: OTHER_VALUES[key] for key in ("sam.rho", "loss.nu", "sam.objectives")}),
        ),
        ({"method": "kt", "encoder.tuning": "lora"}, each(TUNING_VALUES)),
    ],
    ids=lambda value: ",".join(map(str, value.values())) if isinstance(value, dict) else "",
)
def test_each_change_gives_weights_of_its_own(weights_after, base, changes):
    changes = [{}, *changes]
    by_weights = {weights_after(base | change): change for change in changes}
    assert list(by_weights.values()) == changes


def test_each_choice_of_rows_changes_a_run(train):
    usual = train("kt", {"train.epochs": 1})
    for key, value in OF_A_WHOLE_RUN.items():
        assert not same_weights(usual, train("kt", {"train.epochs": 1, key: value})), key
