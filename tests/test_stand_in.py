"""The product on a stand-in for a GPU, where it must compute what it does on the CPU."""

import pytest
import torch

import ced
from ced.config.presets import PRESETS
from ced.methods import losses
from ced.methods.replay import rows as replay
from ced.models import source
from tests import mini
from tests.methods.retain.sentences import few, labelled
from tests.stand_in import DEVICE, stand_in_device
from tests.support import EXAMPLE_METHODS, read_json, read_lines, weights

ON_DEVICE = {"train.device": "cuda"}
# Few and small steps, as AdamW magnifies rounding. Dropout would draw other masks on the device.
SHORT = {
    "tasks.groups": mini.GROUPS[:2],
    "train.epochs": 1,
    "train.min_steps": 0,
    "train.learning_rate": 1e-3,
    "train.epsilon": 1e-4,
    "head.dropout": 0,
    "head.input_dropout": 0,
    "train.batch_size": 128,
    "prompts.batch_size": 48,
}
VARIANTS = [
    ("sharpseq", {"combiner.kind": "imtl", "generator.kind": "none", "tasks.negatives": "silver"}),
    ("kt", {"memory.selection": "influence", "scores.forward_transfer": True}),
    ("esco", {"separation.kind": "contrastive", "prompts.token_budget": 200, "sam.mode": "shared"}),
    ("emp", {"memory.selection": "influence", "prompts.checkpointing": True, "rebalance.kind": "bias"}),
    ("nash-mtl", {"encoder.tuning": "lora", "memory.selection": "random", "tasks.shots": 5}),
    ("kt", {"encoder.tuning": "full", "encoder.tuned_tasks": "first", "head.standardise": True}),
]
EXAMPLES = [(str(file), {}) for file in EXAMPLE_METHODS]


@pytest.fixture(scope="module")
def short(train, tmp_path_factory):
    still = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "num_hidden_layers": 1}
    encoder = mini.write_encoder(tmp_path_factory.mktemp("still"), **still)
    return lambda method, overrides, **how: train(
        method, SHORT | {"encoder.name": encoder} | overrides, **how
    )


@pytest.mark.parametrize(
    ("method", "overrides"),
    [*((name, {}) for name in PRESETS if name not in ("retain", "hanet")), *VARIANTS, *EXAMPLES],
    ids=lambda value: value.rpartition("/")[2] if isinstance(value, str) else ",".join(value),
)
def test_a_method_trains_on_a_device_as_on_the_cpu(short, caplog, method, overrides):
    with stand_in_device():
        run = short(method, overrides | ON_DEVICE)
    assert read_json(run / "result.json")["tasks"][-1]["hardware"]["device"] == DEVICE.type
    assert "plain" not in caplog.text
    torch.testing.assert_close(weights(run), weights(short(method, overrides)), rtol=1e-2, atol=2e-4)


@pytest.mark.parametrize(
    ("method", "overrides"),
    [
        ("retain", {"train.min_steps": 80}),
        ("retain", {"train.min_steps": 80, "memory.size": 0}),
        ("generated-replay", {"train.epochs": 6, "generator.kind": "cvae", "generator.epochs": 3}),
    ],
)
def test_a_method_that_draws_its_noise_on_the_device_learns_there(train, method, overrides):
    with stand_in_device() as recorder:
        run = train(method, {"tasks.groups": mini.GROUPS[:2]} | overrides | ON_DEVICE)
    assert recorder.replays > 20
    assert read_json(run / "result.json")["test_f1"][-1] > 85


def test_hanet_learns_on_a_device(train):
    few = {"tasks.groups": mini.GROUPS[:2], "tasks.first_shots": 12, "tasks.shots": 2, "train.epochs": 12}
    with stand_in_device():
        run = train("hanet", few | {"options.copies": 1} | ON_DEVICE)
    assert read_json(run / "result.json")["test_f1"][0] > 60
    assert read_lines(run / "history.jsonl")[-2]["loss/aug"] > 0


@pytest.mark.parametrize("method", ["sharpseq", "icarl", "esco"])
def test_a_stored_model_predicts_scores_and_learns_on_a_device(short, corpus, tmp_path, monkeypatch, method):
    monkeypatch.setenv("CED_CACHE", str(tmp_path / "cache"))
    run = short(method, {"train.learning_rate": 0.02, "train.epochs": 6, "prompts.batch_size": 24})

    def use(device):
        here = {"train.device": device}
        (document,) = ced.predict(run, ["town bombed rain. crews paid late."], here)
        gently = {"train.epochs": 1, "train.learning_rate": 1e-3}
        ced.learn(run, corpus, here | gently, out=tmp_path / device / "model", force=True)
        return document["events"], ced.evaluate(run, corpus, here)["f1"]

    with stand_in_device():
        events, f1 = use("cuda")
    expected, expected_f1 = use("cpu")
    assert expected
    assert (events, f1) == ([pytest.approx(event, abs=1e-3) for event in expected], expected_f1)
    torch.testing.assert_close(weights(tmp_path / "cuda"), weights(tmp_path / "cpu"), rtol=1e-2, atol=2e-4)


def test_small_updates_and_corrections_work_on_a_device(train, corpus, tmp_path):
    run = train("retain", mini.TO_CONVERGENCE | {"tasks.groups": mini.GROUPS[:2], "background.size": 0})
    lessons = [
        few("Hire"),
        labelled("no event", ["raided"]),
        few("Hire", 7),
        read_lines(corpus / "dev.jsonl") * 7,
    ]
    texts = ["town hired late.", "crews raided roads town.", "town bombed late."]
    with stand_in_device():
        ced.learn(run, None, ON_DEVICE, out=(model := tmp_path / "given"), background=corpus / "train.jsonl")
        for number, records in enumerate(lessons):
            file = mini.write_lines(tmp_path / f"{number}.jsonl", records)
            model = ced.learn(model, file, ON_DEVICE, out=tmp_path / str(number), force=True)["folder"]
        documents = list(ced.predict(tmp_path / "2", texts, ON_DEVICE))
    assert [[event["type"] for event in own["events"]] for own in documents] == [["Hire"], [], ["Attack"]]
    assert ced.evaluate(model, corpus, {"train.device": "cpu"})["f1"] > 80


def test_a_run_resumes_on_a_device_from_a_table_that_does_not_fit(short, stop_at, monkeypatch, tmp_path):
    monkeypatch.setattr(source, "_MAX_SHARE_OF_FREE_MEMORY", 0)
    stop_at(replay.Replay, "draw", 1)
    with stand_in_device():
        with pytest.raises(KeyboardInterrupt):
            short("kt", ON_DEVICE, out=tmp_path)
        assert len(read_json(tmp_path / "progress.json")["tasks"]) == 1
        short("kt", ON_DEVICE, out=tmp_path)
    torch.testing.assert_close(weights(tmp_path), weights(short("kt", {})), rtol=1e-2, atol=2e-4)


def test_a_planted_fault_passes_on_the_cpu_and_is_caught_on_the_device(short, monkeypatch):
    def with_weights_on_the_host(logits, labels, omega=1.0):
        return losses.Loss(torch.ones(len(labels)) * torch.nn.functional.cross_entropy(logits, labels))

    monkeypatch.setattr(losses, "classification", with_weights_on_the_host)
    short("finetune", {})
    with stand_in_device(), pytest.raises(RuntimeError, match="tensors of two devices"):
        short("finetune", ON_DEVICE)


def step_with_a_transposed_gradient(device):
    parameter = torch.nn.Parameter(torch.ones(2, 2, device=device))
    parameter.grad = torch.ones(2, 2, device=device).T
    torch.optim.AdamW([parameter], fused=True).step()


MISTAKES = {
    "sum": lambda device: torch.ones(2, device=device) + torch.ones(2),
    "stack": lambda device: torch.stack([torch.ones((), device=device), torch.ones(())]),
    "index": lambda device: torch.ones(2)[torch.zeros(1, dtype=torch.long, device=device)],
    "index_select": lambda device: torch.ones(2, device=device).index_select(0, torch.tensor([0])),
    "host generator": lambda device: torch.randn(2, device=device, generator=torch.Generator()),
    "device generator": lambda device: torch.randn(2, generator=torch.Generator(device)),
    "numpy": lambda device: torch.ones(2, device=device).numpy(),
    "strides": step_with_a_transposed_gradient,
}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_stand_in_refuses(mistake):
    MISTAKES[mistake]("cpu")
    with stand_in_device(), pytest.raises((RuntimeError, TypeError), match=r"device|strides|subclass"):
        MISTAKES[mistake](DEVICE)


@needs_gpu
@pytest.mark.parametrize("mistake", MISTAKES)
def test_cuda_refuses_the_same(mistake):
    with pytest.raises((RuntimeError, TypeError), match="device"):
        MISTAKES[mistake]("cuda")
