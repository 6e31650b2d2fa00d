"""An encoder that is trained."""

import numpy as np
import pytest
import torch
import transformers
from peft import LoraConfig, inject_adapter_in_model

import ced
from ced.config.entries import read_overrides
from ced.data.tasks import oracle_task
from ced.methods.composed import ComposedStrategy
from ced.methods.context import TaskContext
from ced.methods.contract import NEW, REPLAY
from ced.randomness import Randomness
from ced.training.loop import new_learner
from ced.training.opening import open_backbone
from ced.training.plan import Planner
from tests import mini
from tests.support import read_json, stored_state, weights

SHORT = {"tasks.groups": mini.GROUPS[:2], "train.epochs": 3, "encoder.learning_rate": 3e-3}


def opened(settings):
    planner = Planner()
    plan = planner.plan(read_overrides(settings))
    backbone = open_backbone(plan, planner.corpus(plan.settings))
    return plan.settings, backbone, new_learner(backbone, plan.settings)


@pytest.mark.parametrize("tuning", ["lora", "full"])
@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert", "albert"])
def test_vectors_and_gradients_are_those_of_the_whole_model(mini_settings, tmp_path, tuning, architecture):
    folder = mini.write_encoder(tmp_path, architecture)
    _, backbone, learner = opened(
        mini_settings | {"method": "kt", "encoder.tuning": tuning, "encoder.name": folder}
    )
    detector, model = learner.detector.eval(), transformers.AutoModel.from_pretrained(folder)
    tuned = detector.encoder_weights()
    if tuning == "lora":
        targets = [name.removesuffix(".lora_A.default.weight") for name in tuned if "lora_A" in name]
        inject_adapter_in_model(LoraConfig(r=8, lora_alpha=16, target_modules=targets), model)
    for name, weight in tuned.items():
        model.get_parameter(name).data.copy_(weight.data.add_(torch.randn_like(weight), alpha=0.05))

    rows, corpus = np.array([0, 1, 9]), backbone.corpus
    ours = detector(backbone.source(learner).inputs(rows))
    tokenizer, expected = transformers.AutoTokenizer.from_pretrained(folder), []
    for number, start, _ in corpus.spans[rows]:
        ids = tokenizer(
            list(corpus.sentences[number].words), is_split_into_words=True, return_tensors="pt"
        ).input_ids
        expected.append(model.eval()(ids).last_hidden_state[0, [0, 1 + start, 1 + start]].flatten())
    found, expected = torch.cat([ours.sentence_vectors, ours.vectors], dim=1), torch.stack(expected)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(found)
    torch.testing.assert_close(
        torch.autograd.grad(found, list(tuned.values()), direction),
        torch.autograd.grad(expected, list(map(model.get_parameter, tuned)), direction),
        atol=2e-3,
        rtol=1e-3,
    )


def test_a_step_has_whole_sentences_and_weighs_its_few_exemplars_as_the_whole_replay(mini_settings):
    settings, backbone, learner = opened(mini_settings | {"method": "kt", "encoder.tuning": "lora"})
    learner.tasks.append(("Attack", "Injure"))
    learner.detector.grow(torch.zeros(2, 32))
    learner.exemplars = dict.fromkeys(learner.types, backbone.source(learner).inputs(np.arange(20)))
    task = oracle_task(backbone.corpus, learner.types, ("Meet",))
    sampler = ComposedStrategy(TaskContext(learner, task, backbone, settings, Randomness(0, 2))).stage.sampler
    steps = sampler.epoch(torch.Generator())
    assert sorted(torch.cat(steps).tolist()) == list(range(len(task.train)))
    full = max(steps, key=len)
    assert len(np.unique(backbone.corpus.spans[task.train.rows[full], 0])) < 64 / 3
    batches = sampler.draw(full)
    assert len(batches[REPLAY].labels) == 16
    assert sampler.batch_shares(batches) == pytest.approx({NEW: 64 / 104, REPLAY: 40 / 104})


@pytest.mark.parametrize(
    ("method", "tuning", "tasks"),
    [
        ("kt", "lora", "all"),
        ("kt", "full", "all"),
        ("retain", "lora", "first"),
        ("sharpseq", "full", "first"),
    ],
)
def test_a_model_stores_what_was_trained_and_predicts_and_learns(
    train, corpus, tmp_path, method, tuning, tasks
):
    longer = {"head.width": 96, "train.epochs": 8, "train.batch_size": 48, "train.learning_rate": 0.006}
    tuned = {"encoder.tuning": tuning, "encoder.tuned_tasks": tasks}
    longer |= {"train.min_steps": 0, "train.negative_share": 1}
    run = train(method, SHORT | longer | tuned)

    def encoder_of(folder):
        stored = weights(folder) | stored_state(folder / "model")
        return {name: tensor for name, tensor in stored.items() if name.startswith("encoder")}

    assert {"lora_" in name for name in encoder_of(run)} == {tuning == "lora"}
    state = stored_state(run / "model")
    assert not [name for name in state if name.startswith("moments") and "encoder" in name]
    f1 = read_json(run / "result.json")["test_f1"][-1]
    assert ced.evaluate(run, corpus, mode="candidates")["f1"] == f1 > 70
    ced.learn(run, corpus, ["train.early_stopping=false", "train.epochs=12"], out=tmp_path / "model")
    (document,) = ced.predict(tmp_path, ["crews hired nurse late."])
    assert [event["type"] for event in document["events"]] == ["Hire"]
    before, after = encoder_of(run), encoder_of(tmp_path)
    assert all(map(torch.equal, before.values(), after.values())) == (tasks == "first")


def test_after_the_first_task_features_are_cached_and_the_encoder_rests(train, monkeypatch, tmp_path):
    from ced.models.tuned_detector import TunedDetector

    monkeypatch.setenv("CED_CACHE", str(tmp_path))
    known, score = set(), TunedDetector.score
    monkeypatch.setattr(
        TunedDetector, "score", lambda self, rows: known.add(len(self.classifier)) or score(self, rows)
    )
    for temperature in (1, 2):  # It acts from the second task on, so both runs tune the same encoder.
        train(
            "kt",
            SHORT
            | {
                "encoder.tuning": "lora",
                "encoder.tuned_tasks": "first",
                "loss.replay_temperature": temperature,
            },
        )
    assert known == {2}
    assert [table["encoder"].endswith(", tuned") for table in ced.cache()["tables"]] == [True]
