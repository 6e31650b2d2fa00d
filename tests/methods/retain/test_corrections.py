import json

import pytest
import torch

import ced
from ced.data.conventions import Conventions
from ced.methods.learner import Learner
from ced.methods.retain.labels import EVERY_CLASS, Labels
from ced.methods.retain.pins import first_classes, pins
from ced.models.detector import NEVER
from ced.models.kernel import Kernel
from tests.methods.retain.sentences import few, found, labelled
from tests.mini import TRIGGERS, window, write_lines
from tests.support import read_lines

# They contradict the first model's own exemplars, so an update with them must be forced.
DENIALS = labelled("no event", ["raided"])
OTHER_WORDS = "town bombed late .", "nurse met river ."


def test_a_denied_span_and_its_like_stop_firing_and_other_words_go_on(first, learn):
    alike = "nurse raided river ."
    assert found(first, *DENIALS, alike) == [["Attack"]] * 6
    model = learn(first, DENIALS, force=True)
    assert found(model, *DENIALS, alike, *OTHER_WORDS) == [[]] * 6 + [["Attack"], ["Meet"]]
    assert list(ced.types(model)["types"]) == list(ced.types(first)["types"])


def test_a_span_gets_the_type_that_is_stated(first, learn):
    records = labelled("Pay", ["raided"])
    assert found(learn(first, records, force=True), *records, *OTHER_WORDS) == [["Pay"]] * 5 + [
        ["Attack"],
        ["Meet"],
    ]


@pytest.mark.parametrize("how", ["fully_labelled", "fully_labeled", "argument"])
def test_only_in_fully_labelled_text_is_an_unlabelled_span_no_event(first, learn, how):
    record = window("crews raided town met .", (3, 4, "Meet"))
    assert found(learn(first, [record]), record) == [["Attack", "Meet"]]
    stated = record if how == "argument" else record | {how: True}
    assert found(learn(first, [stated], fully_labelled=how == "argument"), record) == [["Meet"]]


def test_a_fully_labelled_text_needs_no_event(first, learn):
    record = window("crews raided town .")
    assert found(learn(first, [record], fully_labelled=True), record) == [[]]
    with pytest.raises(ced.UserError, match="no event mention"):
        learn(first, [record])


def test_a_correction_outlasts_small_and_large_updates(first, learn, corpus):
    model = learn(learn(first, DENIALS, force=True), few("Hire"))
    assert found(model, *DENIALS) == [[]] * 5
    model = learn(
        model, [line for line in read_lines(corpus / "train.jsonl") if "raided" not in line["tokens"]]
    )
    assert found(model, *DENIALS, *OTHER_WORDS) == [[]] * 5 + [["Attack"], ["Meet"]]


def test_the_later_of_two_statements_holds(first, learn):
    model = learn(learn(first, DENIALS, force=True), labelled("Attack", ["raided"]))
    assert found(learn(model, few("Hire")), *DENIALS) == [["Attack"]] * 5


def test_a_type_from_a_few_sentences_can_be_corrected(first, learn):
    denials = [window("nurse enlisted river .", (1, 2, "no event"))]
    model = learn(first, labelled("Hire", TRIGGERS["Hire"], count=6))
    assert found(model, *denials) == [["Hire"]]
    model = learn(model, denials)
    assert found(model, *denials, "town hired late .") == [[], ["Hire"]]
    assert found(learn(model, labelled("Hire", ["hired"])), *denials) == [[]]


def test_a_new_types_own_sentences_come_out_right(first, learn):
    records = labelled("Raid", ["raided"])
    assert found(learn(first, records, force=True), *records) == [["Raid"]] * 5


@pytest.mark.parametrize("name", ["no event", "No_Event", "NO-EVENT"])
def test_the_label_is_read_however_it_is_typed(first, tmp_path, name):
    file = write_lines(tmp_path / "a.jsonl", labelled(name, ["raided"]))
    learnt = ced.learn(first, file, out=tmp_path / "model", force=True)
    assert (learnt["new_types"], learnt["mentions"], learnt["no_events"]) == ([], {}, 5)


def test_a_tagged_file_can_hold_corrections(first, tmp_path):
    (tmp_path / "a.conll").write_text("crews O\nraided B-no_event\ntown O\n. O\n")
    ced.learn(first, tmp_path / "a.conll", out=tmp_path / "model")
    assert found(tmp_path / "model", "crews raided town .") == [[]]


def test_labels_that_cannot_be_right_are_refused(first, learn):
    both = window("crews raided .", (1, 2, "no event"), (1, 2, "Attack"))
    with pytest.raises(ced.UserError, match="'raided' is labelled both 'Attack' and no event"):
        learn(first, [both])
    with pytest.raises(ced.UserError, match=r"fully_labelled.*true or false"):
        learn(first, [window("crews met .", (1, 2, "Meet")) | {"fully_labelled": json.dumps(False)}])


@pytest.mark.parametrize(("earlier", "later"), [("Attack", "no event"), ("Meet", "Attack")])
def test_the_later_of_two_statements_holds_within_one_file_too(first, learn, earlier, later):
    records = [window("town river late .", (1, 2, name), document=name) for name in (earlier, later)]
    assert found(learn(first, records), records[0]) == [[later] * (later != "no event")]


def test_a_correction_holds_against_the_sum_of_merged_classes():
    """Each class alone is below NA, and the two together are above it."""
    conventions = Conventions(shown_as={"Enlist": "Hire", "Pay": None})
    firsts = first_classes(Learner(None, [("Hire", "Pay", "Enlist")], conventions=conventions))
    assert firsts.tolist() == [0, 1, 2, 1]
    vectors = torch.randn(20, 16, generator=torch.Generator().manual_seed(0))
    space, logits = Kernel.fitted_to(vectors, layers=1), torch.tensor([[0, -0.4, NEVER, -0.4]])
    denial = Labels(vectors[:1], *torch.tensor([[0], [EVERY_CLASS], [1], [1]]))
    terms = pins(space, [], space.place(denial.vectors), logits, denial, firsts)
    assert space.with_terms(terms)(denial.vectors, logits).softmax(dim=1)[0, 0] > 0.7
