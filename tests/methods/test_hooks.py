"""What a method of one's own can see and do."""

import pytest
import torch
from safetensors.torch import load_file

import ced
from ced.training.step import Step
from tests.mini import GROUPS, TRIGGERS
from tests.support import read_json, read_lines, same_weights, weights

SHORT = {"tasks.groups": GROUPS[:2], "train.epochs": 1}
BACKBONES = {
    "cached": {},
    "prompts": {"prompts.enabled": True, "prompts.batch_size": 48},
    "tuned": {"encoder.tuning": "lora"},
    "tuned once": {"encoder.tuning": "lora", "encoder.tuned_tasks": "first"},
}


def state_of(run):
    return load_file(run / "model" / "state.safetensors")


@pytest.mark.parametrize("backbone", BACKBONES)
def test_hooks_see_words_vectors_and_na_rows_and_can_run_the_detector_again(train, backbone):
    seen = {}

    class Looking(ced.Method):
        def losses(self, rows):
            for span, label in zip(rows.spans, rows.labels.tolist(), strict=True):
                assert not label or span.words[0] in TRIGGERS[rows.types[label - 1]]
            assert rows.inputs.shape == (len(rows.labels), 64)
            return {}

        def end_task(self, task):
            mentions = task.mentions(task.new_types[0])
            again, from_words = task.forward(mentions), task.forward(mentions.spans)
            for rows in (again, from_words):
                torch.testing.assert_close(rows.logits, mentions.logits, atol=1e-4, rtol=1e-4)
            (gradient,) = torch.autograd.grad(again.logits[:, 1].sum(), again.parameters["classifier"])
            torch.testing.assert_close(gradient[0], mentions.representation.relu().sum(dim=0))
            seen["labels"] = torch.cat([rows.labels for rows in task.batches(200)]).bincount().tolist()
            seen["epochs"] = task.settings["train.epochs"]

    train(Looking, SHORT | BACKBONES[backbone])
    assert seen == {"labels": [480, 0, 0, 24, 24], "epochs": 1}


@pytest.mark.parametrize("sam", ["none", "shared"])
def test_a_parameter_in_state_trains_and_goes_on_in_the_next_task(train, sam):
    class Seeking(ced.Method):
        def begin_task(self, task):
            self.state.setdefault("x", torch.nn.Parameter(torch.zeros(())))

        def losses(self, rows):
            return {"far": -self.state["x"]}

    # Under a constant gradient, each of AdamW's steps is as long as its rate. The tasks have 9 steps each.
    run = train(Seeking, SHORT | {"sam.mode": sam, "train.weight_decay": 0})
    assert state_of(run)["own/parameter/x"].item() == pytest.approx(18 * 0.01, rel=1e-3)


def test_sam_perturbs_a_methods_parameter_for_its_own_objective(train):
    class Seeking(ced.Method):
        def begin_task(self, task):
            self.state["x"] = torch.nn.Parameter(torch.zeros(()))

        @ced.objective()
        def rise(self, rows):
            return self.state["x"]

    one_step = {"tasks.joint": True, "train.epochs": 1, "train.batch_size": 1000}
    run = train(Seeking, one_step | {"sam.mode": "per_objective", "sam.rho": 0.3})
    assert read_lines(run / "history.jsonl")[0]["loss/rise"] == pytest.approx(0.3)


def test_a_combiner_weighs_a_methods_objectives_by_name(train):
    class Ignoring(ced.Method, ced.Combiner):
        @ced.objective()
        def noise(self, rows):
            return rows.logits.square().mean(dim=1)

        def weigh_objectives(self, gram, names):
            return [float(name == "ed") for name in names]

    run = train(Ignoring, SHORT)
    first_epoch = read_lines(run / "history.jsonl")[0]
    assert (first_epoch["weight/ed"], first_epoch["weight/noise"]) == (1, 0)
    assert same_weights(run, train("finetune", SHORT))
    assert not same_weights(run, train(Ignoring, SHORT | {"combiner.kind": "nash"}))


@pytest.mark.parametrize("base", ["finetune", "nash-mtl"])
def test_an_objective_outside_the_shared_layers_keeps_its_weight_under_a_combiner(train, base):
    class Seeking(ced.Method):
        def begin_task(self, task):
            self.state.setdefault("x", torch.nn.Parameter(torch.zeros(())))

        @ced.objective()
        def far(self, rows):
            return -self.state["x"]

    Seeking.base, settings = base, SHORT | {"train.weight_decay": 0}
    run = train(Seeking, settings | {"combiner.kind": "nash"})
    assert state_of(run)["own/parameter/x"].item() == pytest.approx(18 * 0.01, rel=1e-3)
    assert same_weights(run, train(base, settings))


def test_the_weights_that_a_task_shows_are_copies(train):
    kept = []

    class Keeping(ced.Method):
        def begin_task(self, task):
            rows = task.exemplars()
            kept.extend(shown.parameters["trunk.0.bias"] for shown in (task, rows, task.forward(rows)))
            kept.append(kept[0].clone())

    train(Keeping, {"train.epochs": 1, "tasks.joint": True})
    assert all(torch.equal(bias, kept[-1]) for bias in kept)


@pytest.mark.parametrize("part", [ced.Selection, ced.Combiner])
def test_a_part_that_the_base_never_calls_gets_a_warning(train, caplog, part):
    train(type("Mine", (ced.Method, part), dict.fromkeys(part.__abstractmethods__, lambda *_: 1 / 0)), SHORT)
    assert f"its ced.{part.__name__} was not called" in caplog.text


def test_learning_a_group_draws_its_shots_as_a_run_does(train, corpus, tmp_path):
    shots = {"tasks.shots": 3, "train.epochs": 1}
    first = train("kt", shots | {"tasks.groups": GROUPS[:1]})
    ced.learn(first, corpus, {"tasks.groups": GROUPS[1:2]}, out=tmp_path / "model")
    assert same_weights(tmp_path, train("kt", shots | SHORT))


def test_a_methods_exemplars_and_samples_are_the_ones_replayed(train):
    replayed, first = set(), {}

    class Marked(ced.Method, ced.Selection, ced.Generator):
        settings = {"memory.size": 2}  # noqa: RUF012

        def choose_exemplars(self, rows, count):
            first.setdefault(rows.types[rows.labels[0] - 1], rows.inputs[3, 0].item())
            return [3]

        def fit_generator(self, name, vectors):
            self.state[name] = torch.full([64], float(len(name)))

        def generate(self, name, count, rng):
            return self.state[name].expand(count, -1)

        def replay_losses(self, rows):
            replayed.update(rows.inputs[:, 0].tolist())
            return {}

    train(Marked, SHORT | {"generator.mix": "even"})
    assert replayed == {first["Attack"], first["Injure"], 6.0}


def test_a_method_sets_the_weights_with_no_gradient_step(train):
    class Constant(ced.Method):
        settings = {"train.epochs": 0}  # noqa: RUF012

        def end_task(self, task):
            task.set_weights({"classifier": torch.ones_like(task.parameters["classifier"])})

    run = train(Constant, {"train.epochs": 0})
    assert (weights(run)["classifier"] == 1).all()
    assert [task["epochs"] for task in read_json(run / "result.json")["tasks"]] == [0, 0, 0]
    assert "class Constant" in ced.report(run, format="html")


@pytest.mark.parametrize(
    ("part", "hooks", "message"),
    [
        (ced.Selection, {}, "the class lacks choose_exemplars"),
        (ced.Selection, {"choose_exemplars": lambda *_: None}, "must return a tensor, and not NoneType"),
        (ced.Selection, {"choose_exemplars": lambda *_: [24]}, "each from 0 to 23"),
        (ced.Selection, {"choose_exemplars": lambda *_: [0.5]}, "each from 0 to 23"),
        (ced.Generator, {"fit_generator": lambda *_: 0, "generate": lambda *_: [0]}, r"shape \[200, 64\]"),
        (ced.Combiner, {"weigh_objectives": lambda *_: [1]}, "one weight for each of ed, kt, r, d"),
        (ced.Combiner, {"weigh_objectives": lambda _, gram, names: gram[0] / 0}, "must be finite"),
    ],
)
def test_a_parts_wrong_answer_is_named(train, part, hooks, message):
    with pytest.raises(ced.UserError, match=message):
        train(type("Mine", (ced.Method, part), {"base": "kt", **hooks}), SHORT)


def test_a_model_of_a_class_learns_further_once_the_class_is_named_again(train, corpus, tmp_path):
    class Counting(ced.Method):
        def end_task(self, task):
            self.state["tasks"] = self.state.get("tasks", torch.tensor(0)) + 1

    run = train(Counting, SHORT)
    with pytest.raises(ced.UserError, match="name it again"):
        ced.learn(run, corpus, out=tmp_path / "model")
    ced.learn(run, corpus, {"method": Counting}, out=tmp_path / "model")
    assert state_of(tmp_path)["own/state/tasks"] == 3


@pytest.mark.parametrize("base", ["finetune", "sharpseq"])
def test_parameters_train_rightly_whatever_the_layout_of_their_gradients(train, base):
    signs = torch.tensor([[1.0, 1, 1], [-1, -1, 1]])

    class Seeking(ced.Method):
        def begin_task(self, task):
            for name in ("summed", "transposed", "left", "right"):
                self.state.setdefault(name, torch.nn.Parameter(torch.zeros(2, 3)))

        def losses(self, rows):
            return {
                "summed": -self.state["summed"].sum(),
                "transposed": -(self.state["transposed"].T * signs.T.contiguous()).sum(),
                "shared": -((self.state["left"] + self.state["right"]) * signs).sum(),
            }

    Seeking.base = base
    state = state_of(train(Seeking, SHORT))
    distance = state["own/parameter/summed"].mean()
    assert distance > 0
    for name in ("summed", "transposed", "left", "right"):
        direction = signs.abs() if name == "summed" else signs
        torch.testing.assert_close(state[f"own/parameter/{name}"], distance * direction)


def test_after_step_sees_and_sets_the_weights_after_each_step_of_both_stages(train, monkeypatch):
    steps, seen = [], []

    def step(self, batches, real=Step.__call__):
        steps.append(self._gradients._detector.training)
        return real(self, batches)

    class Zeroing(ced.Method):
        base = "eeil"

        def after_step(self, task):
            seen.append(bool(task.parameters["trunk.0.bias"].any()))
            task.set_weights({"trunk.0.bias": 0 * task.parameters["trunk.0.bias"]})
            task.exemplars()  # These rows have no dropout, but the next step must.

    monkeypatch.setattr(Step, "__call__", step)
    run = train(Zeroing, SHORT)
    assert seen == steps == [True] * len(steps)
    assert any("loss/balanced" in row for row in read_lines(run / "history.jsonl"))
    assert not weights(run)["trunk.0.bias"].any()
