"""Each kind's objectives, with their weights and terms, on one row whose values were worked by hand."""

from math import log

import pytest
import torch

from ced.config.schema import Settings
from ced.methods.contract import NEW, REPLAY, Batch, Coefficients, Objective, View
from ced.methods.esco import Prototypes, with_esco_losses
from ced.methods.registry import DISTILLATIONS
from ced.models.detector import Output

# NA, one old type and one new one. The student's odds are 1:4:5, and the teacher's 9:1.
OUTPUT = Output(torch.tensor([[1.0, 4, 5]]).log(), torch.tensor([[3.0, 4.0]]))
TEACHER = {"teacher": torch.tensor([[9.0, 1]]).log(), "teacher_hidden": torch.tensor([[1.0, 0.0]])}
BATCHES = {
    NEW: Batch(torch.empty(1), torch.tensor([0]), **TEACHER),
    REPLAY: Batch(torch.empty(1), torch.tensor([1]), **TEACHER),
}
ED, R = log(10), log(2.5)
# At temperature 2 the teacher's odds are 3:1. On new rows the student's are softened too, to 1:2.
KT, D = 0.75 * log(3) + 0.25 * log(1.5), 0.75 * log(5) + 0.25 * log(1.25)
SOFT = 0.9 * log(10) + 0.1 * log(2.5)
PLAIN = {"ed": (1 / 3, ED), "kt": (2 / 3, KT), "r": (1 / 3, R), "d": (2 / 3, D)}


def total(terms):
    return sum(term.scale * term.loss.mean.item() for term in terms.values())


def view():
    return View(BATCHES, {}, lambda inputs: OUTPUT)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("none", {"ed": (1, ED), "r": (1, R)}),
        ("plain", PLAIN),
        # The sharpened teacher gives NA 81/82, so the row resembles no old type.
        ("transfer", PLAIN),
        ("features", PLAIN | {"kt": (2 / 3, KT + 0.4), "d": (2 / 3, D + 0.4)}),
        ("exemplars", {"ed": (1, ED), "r": (1, R * 10 / 12), "d": (1, (D + 0.4) * 2 / 12)}),
        ("background", {"ed": (1, SOFT), "r": (1, SOFT)}),
    ],
)
def test_a_distillations_objectives(kind, expected):
    objectives = DISTILLATIONS[kind](Settings(), old_classes=2, classes=3).objectives()
    found = {objective.name: (objective.weight, total(objective.terms(view()))) for objective in objectives}
    assert found == {name: pytest.approx(pair, rel=1e-5) for name, pair in expected.items()}
    assert [o.name for o in objectives if o.sharpness_aware] == [n for n in expected if n in ("ed", "kt")]


def test_transfer_also_trains_on_a_row_that_resembles_an_old_type():
    batches = {NEW: BATCHES[NEW]._replace(teacher=torch.zeros(1, 2))}
    terms = DISTILLATIONS["transfer"](Settings(), 2, 3).transfer(View(batches, {}, lambda inputs: OUTPUT))
    assert total(terms) == pytest.approx((log(3 * 1.5) / 2 + log(5 * 1.25) / 2) / 2)


@pytest.mark.parametrize(
    ("section", "options", "expected"),
    [
        # The row's cosines with the two prototypes are 0.6 and 0.8.
        ("separation", {}, 0.1 * (0.7 + 0.9)),
        ("separation", {"margin": 0.7, "weight": 2}, 2 * 0.1),
        ("separation", {"spans": "events"}, 0),
        ("calibration", {}, log(1 + torch.e**0.2)),
    ],
)
def test_escos_terms_join_their_own_objective_alone(section, options, expected):
    settings = Settings.validate({section: {"enabled": True, **options}})
    prototypes, found = Prototypes(torch.tensor([1, 2]), torch.eye(2)), {}
    coefficients = Coefficients(1.0, settings.separation.margin, settings.separation.weight, torch.eye(2))
    for name in PLAIN:
        empty = Objective(name, NEW, lambda view: {}, sharpness_aware=True)
        found[name] = total(with_esco_losses(empty, settings, prototypes, coefficients).terms(view()))
    joined = "ed" if section == "separation" else "r"
    assert found == pytest.approx(dict.fromkeys(PLAIN, 0) | {joined: expected}, rel=1e-5)
