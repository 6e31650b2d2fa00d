"""New types and more labels, from a few sentences or from many."""

import shlex
import shutil

import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

import ced
from ced.cli import app
from tests.methods.retain.sentences import few, found, labelled
from tests.mini import GROUPS, TO_CONVERGENCE, window, write_lines
from tests.support import read_json, read_lines, stored_state


def f1_by_type(model, corpus):
    return {name: score["f1"] for name, score in ced.evaluate(model, corpus)["by_type"].items()}


def stored_weights(model):
    return load_file(model / "weights.safetensors")


@pytest.mark.parametrize("size", [20, 0])
def test_five_sentences_teach_a_type_and_cost_the_old_ones_nothing(train, learn, corpus, wide_encoder, size):
    settings = {"tasks.groups": GROUPS[:2], "memory.size": size, "encoder.name": wide_encoder}
    model = first = train("retain", TO_CONVERGENCE | settings) / "model"
    for name in GROUPS[2]:
        model = learn(model, few(name))
    before, after = f1_by_type(first, corpus), f1_by_type(model, corpus)
    assert {name: after[name] for name in before} == before
    assert min(after.values()) > 80
    old, new = stored_weights(first), stored_weights(model)
    assert torch.equal(new["classifier"][:4], old["classifier"])


def test_further_sentences_add_to_those_that_a_type_was_learnt_from(first, learn):
    once = learn(first, labelled("Hire", ["hired"]))
    twice = learn(once, labelled("Hire", ["enlisted"]))
    texts = "town hired late .", "town enlisted late ."
    assert (found(once, *texts), found(twice, *texts)) == ([["Hire"], []], [["Hire"], ["Hire"]])
    assert ced.types(twice)["types"]["Hire"]["mentions"] == 10


def test_one_mention_is_enough_to_find_its_word(first, learn):
    model = learn(first, labelled("Hire", ["hired"], count=1))
    assert found(model, "hired crews roads town .", "crews rain roads .") == [["Hire"], []]


@pytest.mark.parametrize("fully_labelled", [False, True])
def test_a_month_of_ordinary_labels_keeps_a_type_from_a_few_sentences(first, learn, corpus, fully_labelled):
    """The month has one more mention of Hire than its first file had."""
    lines = read_lines(corpus / "train.jsonl")
    month = lines[:36] + [line for line in lines[36:] if line["event_mentions"][0]["event_type"] != "Hire"]
    before = f1_by_type(small := learn(first, few("Hire")), corpus)
    after = f1_by_type(learn(small, month, fully_labelled=fully_labelled), corpus)
    assert all(after[name] >= before[name] for name in before)
    assert min(after.values()) > 80


def test_the_same_labels_give_the_same_model_however_they_are_divided(first, learn, corpus):
    lines = read_lines(corpus / "dev.jsonl")
    parts = [few("Hire"), few("Travel"), labelled("no event", ["raided"]), lines[:30], lines[30:]]
    model = first
    for part in parts:
        model = learn(model, part, force=True)
    at_once = learn(first, [record for part in parts[::-1] for record in part], force=True)
    texts = [" ".join(line["tokens"]) for line in read_lines(corpus / "test.jsonl")]
    for dealt, whole in zip(ced.predict(model, texts), ced.predict(at_once, texts), strict=True):
        assert dealt["events"] == [
            e | {"score": pytest.approx(e["score"], abs=0.01)} for e in whole["events"]
        ]


def test_sentences_without_a_label_change_nothing(first, learn, corpus):
    others = [line | {"event_mentions": []} for line in read_lines(corpus / "train.jsonl")]
    alone, among_others = (stored_weights(learn(first, few("Hire") + more)) for more in ([], others))
    torch.testing.assert_close(alone, among_others, rtol=0, atol=0.01)


def test_fully_labelled_text_says_nothing_of_a_type_that_comes_later(first, learn):
    record = window("town hired late met .", (3, 4, "Meet"))
    model = learn(learn(first, [record], fully_labelled=True), few("Hire"))
    assert found(model, record) == [["Hire", "Meet"]]


def test_updates_outlast_a_task_that_trains_the_head(train, learn, corpus, wide_encoder):
    first = (
        train("retain", TO_CONVERGENCE | {"tasks.groups": GROUPS[:2], "encoder.name": wide_encoder}) / "model"
    )
    denials = labelled("no event", ["raided"], count=1)
    trained = learn(
        learn(first, few("Hire") + denials), read_lines(corpus / "train.jsonl"), "tasks.groups=[[Travel]]"
    )
    assert not torch.equal(stored_weights(trained)["classifier"][:4], stored_weights(first)["classifier"])
    assert min(f1_by_type(trained, corpus).values()) > 80
    assert found(trained, *denials) == [[]]


def test_a_model_that_classifies_spans_learns_where_a_phrase_or_function_word_is_no_event(train, learn):
    settings = TO_CONVERGENCE | {"tasks.groups": GROUPS[:2], "data.candidates": "content_words"}
    records = [
        window("crews shut down roads shut down", (1, 3, "Close")),
        window("the rain town late the", (4, 5, "Cause")),
    ]
    model = learn(train("retain", settings), records, fully_labelled=True)
    events = [document["events"] for document in ced.predict(model, [" ".join(r["tokens"]) for r in records])]
    assert [[(e["trigger"], e["start"]) for e in own] for own in events] == [
        [("shut down", 6)],
        [("the", 19)],
    ]


def test_a_few_shot_run_is_its_updates_one_by_one(train, corpus, tmp_path):
    model = train("retain", TO_CONVERGENCE | {"tasks.groups": GROUPS[:1]})
    for number, group in enumerate(GROUPS[1:]):
        shots = {"tasks.groups": [group], "tasks.shots": 8, "train.device": "cpu"}
        ced.learn(model, corpus, shots, out=(model := tmp_path / str(number)))
    whole = train("retain", TO_CONVERGENCE | {"tasks.shots": 8})
    torch.testing.assert_close(stored_weights(model), stored_weights(whole / "model"), rtol=0, atol=0)
    layout = stored_weights(model)["kernel.layout"].tolist()
    assert [label for label, anchors, power in layout if (anchors, power) == (8, 1)] == [3, 4, 5, 6]
    assert read_json(whole / "result.json")["test_f1"][-1] > 70


def test_the_command_says_how_far_the_old_types_moved(first, tmp_path):
    file = write_lines(tmp_path / "hire.jsonl", few("Hire"))
    moved = ced.learn(first, file, out=tmp_path / "a")["moved"]
    assert moved["kept"] == moved["events"] == pytest.approx(4 * 24, abs=4)
    shown = CliRunner().invoke(app, ["learn", str(first), str(file), "--out", str(tmp_path / "b")]).stdout
    assert f"{moved['events']} had an old type. Now {moved['kept']} have the same type" in shown

    denials = labelled("no event", ["bombed", "raided", "shelled"], count=12)
    moved = ced.learn(first, write_lines(file, denials), out=tmp_path / "c", force=True)["moved"]
    assert moved["lost"] > 0
    assert moved["events"] == sum(moved[key] for key in ("kept", "to_new_type", "to_other_type", "lost"))


@pytest.fixture(scope="module")
def without_background(train):
    return train("retain", TO_CONVERGENCE | {"tasks.groups": GROUPS[:2], "background.size": 0}) / "model"


@pytest.mark.parametrize("method", ["sharpseq", "finetune"])
def test_any_methods_model_gets_a_background_from_its_corpus_and_is_not_harmed(
    train, learn, corpus, wide_encoder, method
):
    run = train(method, TO_CONVERGENCE | {"tasks.groups": GROUPS[:1], "encoder.name": wide_encoder})
    assert "background/rows" not in stored_state(run / "model")
    after = f1_by_type(learn(run, few("Hire", 6)), corpus)
    assert after.pop("Hire") > 80
    assert after == f1_by_type(run, corpus)


def test_without_its_corpus_a_model_is_refused_with_the_command_that_mends_it(train, learn, corpus, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "corpus")
    settings = {"tasks.groups": GROUPS[:1], "data.path": copy, "train.epochs": 1}
    run, trains = train("kt", settings, out=tmp_path / "my run"), train("bic", settings)
    shutil.rmtree(copy)
    with pytest.raises(ced.UserError, match="--check CORPUS"):
        learn(trains, few("Hire"))
    with pytest.raises(ced.UserError, match="no background") as refusal:
        learn(run, few("Hire"))
    places = {"TEXT": str(corpus / "train.jsonl"), "NEW_MODEL": str(tmp_path / "mended")}
    command = shlex.split(str(refusal.value).partition(": ced ")[2])
    assert CliRunner().invoke(app, [places.get(word, word) for word in command]).exit_code == 0
    assert "Hire" in ced.types(learn(tmp_path / "mended", few("Hire")))["types"]


def test_a_model_that_was_to_hold_no_words_gets_only_the_background_that_it_is_given(
    without_background, learn, corpus, tmp_path
):
    with pytest.raises(ced.UserError, match=r"background\.size=0.*--background TEXT"):
        learn(without_background, few("Hire"))
    text = tmp_path / "text.txt"
    text.write_text("\n".join(" ".join(line["tokens"]) for line in read_lines(corpus / "train.jsonl")))
    ced.learn(without_background, out=tmp_path / "given", background=text)
    before = f1_by_type(without_background, corpus)
    assert f1_by_type(tmp_path / "given", corpus) == before
    for model in (
        learn(tmp_path / "given", few("Hire")),
        learn(without_background, few("Hire"), background=text),
    ):
        after = f1_by_type(model, corpus)
        assert after.pop("Hire") > 80
        assert after == before


def test_a_background_that_cannot_work_is_refused(without_background, train, corpus, tmp_path):
    (short := tmp_path / "short.txt").write_text("crews met again .\n" * 500)
    for model, text, message in [
        (without_background, short, "too few for a background"),
        (without_background, None, "nothing to learn from"),
        (without_background, tmp_path / "absent.txt", "absent.txt"),
        (train("bic", {"train.epochs": 1}), corpus / "train.jsonl", "cannot use a background"),
    ]:
        with pytest.raises(ced.UserError, match=message):
            ced.learn(model, out=tmp_path / "out", background=text)
    assert not (tmp_path / "out").exists()


def test_the_background_keeps_its_size_and_no_word(train, learn, corpus):
    first = train("retain", {"tasks.groups": GROUPS[:2], "background.size": 100, "train.min_steps": 0})
    more = [window("nurse river late again .", (0, 1, "Hire"), document=str(n)) for n in range(200)]
    before, after = stored_state(first / "model"), stored_state(model := learn(first, more * 2, force=True))
    assert len(before["background/rows"]) == len(after["background/rows"]) == 100
    assert not any(b"nurse" in file.read_bytes() for file in model.iterdir())
