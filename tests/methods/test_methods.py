"""The maths of the presets that have code."""

from math import e, log

import pytest
import torch
import transformers

import ced
from ced.methods import hanet, ledot
from tests import mini
from tests.support import read_lines


def test_transport_between_equal_distributions_costs_what_the_kernel_lets_leak():
    half, cost = torch.full([1, 2], 0.5), torch.tensor([[0.0, 0.1], [0.1, 0.0]])
    leaked = e**-2 / (1 + e**-2)
    assert ledot.transport_cost(half, half, cost, 5).item() == pytest.approx(0.1 * leaked)


def test_transport_meets_both_marginals():
    # All the mass is on the first type, so the plan is the words' distribution itself.
    types, words = torch.tensor([[1.0, 0.0]]), torch.tensor([[0.25, 0.75]])
    cost = torch.tensor([[0.2, 2.0], [0.0, 0.0]])
    assert ledot.transport_cost(types, words, cost, 3).item() == pytest.approx(0.25 * 0.2 + 0.75 * 2)
    # The second word takes only 0.25, so the second type must send 0.25 to the first word.
    cost = torch.tensor([[0.0, 1.0], [0.5, 0.0]])
    found = ledot.transport_cost(torch.full([1, 2], 0.5), words.flip(1), cost, 100)
    assert found.item() == pytest.approx(0.25 * 0.5, abs=1e-3)


@pytest.mark.parametrize("architecture", ["bert", "roberta"])
def test_the_restricted_head_gives_the_whole_heads_logits_for_its_pieces(architecture):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 20}
    model = transformers.AutoModelForMaskedLM.from_config(
        transformers.AutoConfig.for_model(architecture, **sizes)
    )
    torch.nn.init.normal_(model.get_output_embeddings().bias)
    whole, pieces = model.eval()(torch.tensor([[3, 4]]), output_hidden_states=True), torch.tensor([7, 2])
    head, _ = ledot._restricted_head(model, pieces, torch.device("cpu"))
    torch.testing.assert_close(head(whole.hidden_states[-1]), whole.logits[..., pieces])


def test_ledot_refuses_an_encoder_without_a_masked_word_head(train, tmp_path):
    with pytest.raises(ced.UserError, match="needs a masked-word head"):
        train("ledot", {"encoder.name": mini.write_encoder(tmp_path, "roberta")})


def test_the_contrastive_loss_by_hand():
    # Each row has one positive at the cosine 1, and two negatives at 0.96.
    vectors = torch.tensor([[3.0, 4.0], [6.0, 8.0], [4.0, 3.0], [4.0, 3.0]])
    loss = hanet.contrastive_loss(vectors, torch.tensor([1, 1, 2, 2]))
    assert loss.item() == pytest.approx(log(1 + 2 * e ** (-0.04 / 0.07)), rel=1e-4)
    assert hanet.contrastive_loss(vectors[:0], torch.tensor([])).item() == 0


def test_a_shuffled_sentence_keeps_its_words_and_each_span_whole():
    sentence = tuple("abcdefgh")
    spans = [ced.Span(sentence, 1, 3), ced.Span(sentence, 2, 4), ced.Span(sentence, 7, 8)]
    torch.manual_seed(0)
    copies = [hanet.shuffled(spans) for _ in range(20)]
    assert {tuple("".join(span.words) for span in copy) for copy in copies} == {("bc", "cd", "h")}
    assert {tuple(sorted(copy[0].sentence)) for copy in copies} == {sentence}
    assert len({copy[0].sentence for copy in copies}) > 10


def test_hanets_feature_distillation_measures_how_far_the_encoder_moves(train, tmp_path):
    encoder = mini.write_encoder(tmp_path, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    few = {"tasks.groups": mini.GROUPS[:2], "tasks.first_shots": 4, "tasks.shots": 4, "options.copies": 0}
    few["encoder.name"] = encoder
    still, moving = (
        read_lines(train("hanet", few | {"encoder.learning_rate": rate}) / "history.jsonl")[-2][
            "loss/features"
        ]
        for rate in (1e-9, 1e-2)
    )
    assert still < 1e-5 < 1e-3 < moving


def test_hanet_refuses_a_frozen_encoder(train):
    with pytest.raises(ced.UserError, match="trains the encoder in every task"):
        train("hanet", {"encoder.tuning": "none"})
