from math import e, log

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ced.methods import baselines, esco, kt, losses, sharpseq
from ced.methods.retain import objectives as retain_objectives
from ced.models.detector import Output


def logits_of(*probabilities):
    return torch.tensor(probabilities, dtype=torch.float64).log()


def cosines_with_axes(representation):
    return esco.Prototypes(torch.tensor([1, 2]), torch.eye(2)).cosines(Output(None, representation))


def test_classification_weighs_events_by_omega():
    loss = losses.classification(logits_of([0.5, 0.5], [0.75, 0.25]), torch.tensor([0, 1]), omega=3)
    assert loss.mean.item() == pytest.approx((log(2) + 3 * log(4)) / 4)


@given(st.integers(1, 1000), st.integers(1, 100_000), st.floats(0.01, 0.99))
def test_nu_is_the_share_of_na(events, negatives, nu):
    omega = sharpseq.event_weight(events, negatives, nu)
    assert negatives / (negatives + omega * events) == pytest.approx(nu)


def test_distillation_softens_both_sides_and_sees_only_old_classes():
    # Temperature 2 takes square roots: the teacher's 9:1 becomes 3:1 and the student's 1:4 becomes 1:2.
    student, teacher = logits_of([1, 4, 1000]), logits_of([9, 1])
    assert losses.distillation(student, teacher).mean.item() == pytest.approx(0.75 * log(3) + 0.25 * log(1.5))


def test_replay_distillation_softens_the_teacher_alone_in_every_row():
    student, teacher = logits_of(*[[1, 4, 1000]] * 2, [1, 1, 5]), logits_of(*[[9, 1]] * 3)
    expected = (2 * (0.75 * log(5) + 0.25 * log(1.25)) + log(2)) / 3
    assert sharpseq.replay_distillation(student, teacher, 2).mean.item() == pytest.approx(expected)


@pytest.mark.parametrize("temperature", [1, 2])
def test_replay_distillation_rests_where_the_teachers_logits_are_divided_by_the_temperature(temperature):
    teacher = logits_of([1, 9, 4])
    student = (teacher / temperature).requires_grad_()
    sharpseq.replay_distillation(student, teacher, temperature).mean.backward()
    assert student.grad.abs().max() < 1e-6


def test_knowledge_transfer_adds_the_rows_that_resemble_old_types():
    # Sharpened, 2:1 gives NA 0.8 and is in; 4:1 gives it 16/17 and is out.
    student, teacher = logits_of([1, 4, 7], [1, 4, 7]), logits_of([2, 1], [4, 1])
    plain = losses.distillation(student, teacher).totals.sum().item()
    expected = (plain + 0.8 * log(5) + 0.2 * log(1.25)) / 3
    assert kt.knowledge_transfer(student, teacher).mean.item() == pytest.approx(expected)


def test_separation_sums_over_prototypes_and_averages_over_counted_rows():
    cosines = cosines_with_axes(torch.tensor([[3.0, 4.0], [-5.0, 0.0], [1.0, 1.0]]))
    counted = torch.tensor([True, True, False])
    assert esco.separation(cosines, counted, -0.1).mean.item() == pytest.approx((0.7 + 0.9 + 0 + 0.1) / 2)
    assert esco.active_hinges(cosines, counted, -0.1).mean.item() == 3 / 4
    assert esco.separation(cosines, torch.zeros(3, dtype=torch.bool), -0.1).mean.item() == 0


def test_calibration_has_no_temperature():
    cosines = cosines_with_axes(torch.tensor([[0.0, 7.0]]))
    assert esco.calibration(cosines, torch.tensor([1])).mean.item() == pytest.approx(-log(e / (e + 1)))


def test_feature_distillation_is_one_minus_the_cosine():
    hidden, teacher = torch.tensor([[3.0, 4.0], [0.0, 2.0]]), torch.tensor([[1.0, 0.0], [0.0, 9.0]])
    assert baselines.feature_distillation(hidden, teacher).mean.item() == pytest.approx(0.4 / 2)


def test_the_contrastive_loss_compares_a_span_with_its_own_sentences_exemplar():
    cosines = torch.tensor([[0.9, 0.7], [0.9, 0.1], [0.9, 0.9], [0.3, 0.9]])
    replayed, own = torch.tensor([[0.0, 0.5], [0.2, 0.0]]), torch.tensor([1, 0])
    loss = esco.contrast(cosines, replayed, own, partners=torch.tensor([0, 0, -1, 1]))
    assert loss.totals.tolist() == pytest.approx([0.21, 0, 0, 0.11])


def test_a_sample_weight_weighs_a_row_and_a_loss_scale_scales_it():
    loss = losses.Loss(torch.tensor([1.0, 3.0, 8.0]))
    shares, loss_scale = torch.tensor([0.5, 0.5, 1]), torch.tensor([1, 1, 0.25])
    assert loss.reweighted(shares, None).mean.item() == (2 + 8) / 2
    assert loss.reweighted(shares, loss_scale).mean.item() == (2 + 2) / 2


def test_a_background_row_takes_the_teachers_word_and_an_event_keeps_its_label():
    student, teacher = logits_of(*[[1, 2, 5]] * 2), logits_of(*[[3, 1]] * 2)
    loss = retain_objectives.background_classification(student, torch.tensor([0, 2]), teacher, omega=3)
    assert loss.mean.item() == pytest.approx((0.75 * log(8) + 0.25 * log(4) + 3 * log(8 / 5)) / 4)
