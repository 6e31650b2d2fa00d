"""The batched step of the prompt family against the papers' losses, one sentence at a time."""

from copy import deepcopy

import pytest
import torch
import transformers
from torch.nn import functional

from benchmarks.plain_prompts import plain_output
from benchmarks.prompt_task import second_task, task_settings, write_corpus
from ced.models.pieces import unpack
from ced.training.accelerator import accelerated
from ced.training.step import Step
from tests import mini

TYPES, SLOTS, LENGTHS = 4, 9, [7, 3, 30, 12, 1, 18, 5, 13]
SETTINGS = {
    "head.width": 16,
    "head.dropout": 0,
    "prompts.replay_every": 3,
    "prompts.replay_spans": 5,
    "encoder.precision": "float32",
    "train.precision": "float32",
}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("prompts")
    config = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "initializer_range": 0.3}
    encoder = mini.write_encoder(root / "encoder", max_position_embeddings=64, **config)
    return write_corpus(root / "corpus", LENGTHS, TYPES), encoder


def plain_loss(method, context, batches, encoder):
    """The mean over sentences. Every third one replays the only exemplar, which is of the first type."""
    detector, device = context.learner.detector, context.source.device
    model = transformers.AutoModel.from_pretrained(encoder).to(device)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)

    def each_sentence(inputs, learner=detector):
        sentences = unpack(inputs.cpu().numpy(), room=512)
        for index, length in enumerate(sentences.lengths):
            own = sentences.sentence_of == index
            pieces = torch.tensor(sentences.pieces[index, :length], device=device).long()
            ends = torch.tensor(sentences.span_ends[own], device=device)
            yield own, *plain_output(learner, model, tokenizer, pieces, ends, SLOTS)

    # The teacher is the detector without its newest type.
    teacher = deepcopy(detector)
    teacher.prompts.data, teacher.classifier.data = teacher.prompts[:-1], teacher.classifier[:-1]
    exemplar = context.learner.exemplars["type-0"][:1]
    with torch.no_grad():
        ((_, old_logits, prototype),) = each_sentence(exemplar, teacher)
    ((_, replayed, remembered),) = each_sentence(exemplar)
    recall = -replayed.log_softmax(dim=1)[0, 1]
    distilled = functional.cross_entropy(replayed[:, :-1], (old_logits / 2).softmax(dim=1))
    distilled += 1 - functional.cosine_similarity(remembered.relu(), prototype.relu())[0]

    losses = []
    for number, (own, logits, representation) in enumerate(each_sentence(batches["new"].inputs), start=1):
        loss = functional.cross_entropy(logits, batches["new"].labels[own])
        lambda_2 = 5 / (len(logits) + 5) if number % 3 == 0 else 0
        if method == "emp":
            loss = (1 - lambda_2) * loss + lambda_2 * (TYPES * distilled + 10 * recall) / (TYPES + 10)
        else:  # With one prototype, calibration is 0.
            separation = (functional.cosine_similarity(representation, prototype) + 0.1).relu().mean()
            loss = loss + 0.1 * separation + lambda_2 * recall
        losses.append(loss)
    return torch.stack(losses).mean()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("method", ["emp", "esco"])
@pytest.mark.parametrize(
    "saving",
    [
        {},
        {"prompts.token_budget": 50},
        {"prompts.checkpointing": True},
        {"prompts.token_budget": 1, "prompts.checkpointing": True},
    ],
    ids=["one pass", "budget", "checkpointing", "both"],
)
def test_the_batched_loss_and_gradients_equal_those_one_at_a_time(folders, method, saving, device):
    settings = task_settings(*folders, SETTINGS | saving | {"method": method, "train.device": device})
    with accelerated(settings.train) as accelerator:
        context, stage, _ = second_task(settings, accelerator)
        detector, batches = (
            context.learner.detector,
            stage.sampler.draw(stage.sampler.epoch(torch.Generator())[0]),
        )
        loss = plain_loss(method, context, batches, folders[1])
        expected = torch.autograd.grad(loss, list(detector.parameters()))

        # With plain gradient descent at the rate 1, the update is the gradient.
        before = deepcopy(list(detector.parameters()))
        optimizer = torch.optim.SGD(detector.parameters(), lr=1)
        terms = Step(detector, stage, optimizer, settings, accelerator)(batches).terms

    scales = {"ed": 1, "sim": 0.1, "cal": 1, "r": 1}
    if method == "emp":
        scales = {"ed": 1, "r": 10 / (TYPES + 10)} | dict.fromkeys(["d", "d_features"], TYPES / (TYPES + 10))
    torch.testing.assert_close(
        sum(scale * terms[f"loss/{name}"] for name, scale in scales.items()), loss.detach()
    )
    for old, new, gradient in zip(before, detector.parameters(), expected, strict=True):
        assert gradient.norm() > 1e-4
        assert (old - new - gradient).norm() < 2e-3 * gradient.norm()
