import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ced import UserError
from ced.config.schema import HeadSettings, PromptSettings
from ced.models.encoder import Encoder
from ced.models.encoder_spec import find_encoder
from ced.models.pieces import pack, unpack
from ced.models.prompt_detector import PromptDetector
from tests import mini
from tests.support import read_json, read_lines, weights

RAIN, TOWN = mini.VOCABULARY.index("rain"), mini.VOCABULARY.index("town")


def grown(folder, *tasks, **settings):
    encoder = Encoder(find_encoder(str(folder)), (3,), "float32", torch.device("cpu"))
    detector = PromptDetector(encoder, HeadSettings(width=8), PromptSettings(**settings))
    for number, task in enumerate(tasks, start=1):
        detector.grow(torch.randn(len(task), 8), tasks[:number])
    return detector.eval(), encoder.model.get_input_embeddings().weight


def one_span(*pieces):
    return torch.tensor([[0, 0, *pieces]], dtype=torch.int32)


def test_a_prompt_starts_as_the_mean_of_its_names_words(encoder):
    detector, table = grown(encoder, ["Rain", "Rain:Town", "RainTown", "rain_town", "?"])
    both = (table[RAIN] + table[TOWN]) / 2
    unknown = table[mini.VOCABULARY.index("[UNK]")]
    torch.testing.assert_close(detector.prompts, torch.stack([table[RAIN], both, both, both, unknown]))


def test_transfer_copies_the_previous_tasks_prompts_in_a_cycle(encoder):
    detector, _ = grown(encoder, ["Late"], init="previous")
    detector.grow(torch.randn(2, 8), [["Late"], ["a", "b"]])
    detector.prompts.data[1:] = torch.randn(2, 32)
    detector.grow(torch.randn(3, 8), [["Late"], ["a", "b"], ["c", "d", "e"]])
    assert detector.prompts[3:].equal(detector.prompts[[1, 2, 1]])


def test_every_known_prompt_acts_at_test_time(tmp_path):
    detector, _ = grown(mini.write_encoder(tmp_path, initializer_range=0.3), ["Rain"], ["Town"], ["Late"])
    (gradient,) = torch.autograd.grad(detector(one_span(RAIN, TOWN)).representation.sum(), detector.prompts)
    assert (gradient.norm(dim=1) > 0).all()


def test_the_encoders_dropout_is_on_in_training_alone(encoder):
    detector, _ = grown(encoder, ["Rain"])
    detector.trunk = torch.nn.Linear(64, 8)  # Without the head's own dropout.
    for training in (False, True):
        first, second = (detector.train(training)(one_span(RAIN, TOWN)).representation for _ in range(2))
        assert first.equal(second) != training


@pytest.mark.parametrize("architecture", ["roberta", "distilbert", "electra"])
def test_other_encoders_take_a_sentence_that_is_too_long(train, tmp_path, architecture):
    encoder = mini.write_encoder(tmp_path / "encoder", architecture)
    corpus = mini.write_corpus(tmp_path / "corpus")
    long = mini.window(["rain"] * 70 + ["bombed"], (70, 71, "Attack"), (5, 40, "Meet"))
    for split in ("train", "test"):
        mini.write_lines(corpus / f"{split}.jsonl", [*read_lines(corpus / f"{split}.jsonl")[:12], long])
    run = train("esco", {"encoder.name": encoder, "data.path": corpus, "train.epochs": 1})
    assert read_json(run / "result.json")["tasks"][-1]["test"]["gold"] == 14


@given(st.integers(1, 60), st.integers(1, 20), st.integers(1, 20), st.data())
def test_a_span_keeps_its_pieces_however_its_sentence_is_cut(length, room, later_room, data):
    first = data.draw(st.integers(0, length - 1))
    last = data.draw(st.integers(first, min(length, first + min(room, later_room)) - 1))
    rows = pack(np.arange(100), np.array([7]), np.array([length]), np.array([[first, last]]), room)
    sentences = unpack(rows, later_room)
    assert sentences.lengths[0] <= min(room, later_room)
    assert sentences.pieces[0, sentences.span_ends[0]].tolist() == [7 + first, 7 + last]


def test_prompts_train_in_every_task(train, monkeypatch):
    starts, grow = [], PromptDetector.grow

    def noting(detector, *arguments):
        grow(detector, *arguments)
        starts.append(detector.prompts.detach().clone())

    monkeypatch.setattr(PromptDetector, "grow", noting)
    final = weights(train("emp", {"train.weight_decay": 0, "train.epochs": 1}))["prompts"]
    for start, end in zip(starts, [*starts[1:], final], strict=True):
        assert ((end[: len(start)] - start).norm(dim=1) > 1e-3).all()


def test_esco_is_emp_in_the_first_task(train):
    two_tasks = {"tasks.groups": mini.GROUPS[:2], "encoder.layers": [1]}
    emp, esco = (read_lines(train(method, two_tasks) / "history.jsonl") for method in ("emp", "esco"))
    assert emp[:3] == esco[:3]
    assert emp[3]["loss/ed"] != esco[3]["loss/ed"]


def test_too_many_prompts_for_the_encoder_are_refused(train, tmp_path):
    with pytest.raises(UserError, match=r"6 types .* 16 positions"):
        train("emp", {"encoder.name": mini.write_encoder(tmp_path, max_position_embeddings=16)})
