"""New types from a few sentences."""

import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

import ced
from ced.cli import app
from ced.updating.evidence import Evidence, centre
from tests.mini import GROUPS, TO_CONVERGENCE, window, write_lines
from tests.support import read_json, read_lines, stored_state
from tests.updating.sentences import few, found, labelled


def f1_by_type(model, corpus):
    return {name: score["f1"] for name, score in ced.evaluate(model, corpus)["by_type"].items()}


def stored_weights(model):
    return load_file(model / "weights.safetensors")


@pytest.mark.parametrize("size", [20, 0])
def test_five_sentences_teach_a_type_and_cost_the_old_ones_nothing(train, learn, corpus, size):
    model = first = (
        train("retain", TO_CONVERGENCE | {"tasks.groups": GROUPS[:2], "memory.size": size}) / "model"
    )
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


def test_a_whole_corpus_trains_the_head_and_takes_over_from_the_few_sentences(first, learn, corpus):
    small = learn(first, labelled("Hire", ["hired"]))
    large = learn(small, read_lines(corpus / "train.jsonl"))
    assert [len(stored_weights(model)["kernel.layout"]) for model in (small, large)] == [1, 0]
    assert min(f1_by_type(large, corpus).values()) > 80


def test_a_type_from_a_few_sentences_survives_later_training(first, learn, corpus):
    lines = read_lines(corpus / "train.jsonl")
    travel = [
        line | {"event_mentions": [m for m in line["event_mentions"] if m["event_type"] == "Travel"]}
        for line in lines
    ]
    small = learn(first, few("Hire"))
    large = learn(small, travel)
    assert not torch.equal(stored_weights(large)["classifier"][:4], stored_weights(first)["classifier"])
    assert min(f1_by_type(large, corpus).values()) > 80


def test_a_few_shot_run_is_its_updates_one_by_one(train, corpus, tmp_path):
    model = train("retain", TO_CONVERGENCE | {"tasks.groups": GROUPS[:1]})
    for number, group in enumerate(GROUPS[1:]):
        shots = {"tasks.groups": [group], "tasks.shots": 8, "train.device": "cpu"}
        ced.learn(model, corpus, shots, out=(model := tmp_path / str(number)))
    whole = train("retain", TO_CONVERGENCE | {"tasks.shots": 8})
    torch.testing.assert_close(stored_weights(model), stored_weights(whole / "model"), rtol=0, atol=0)
    layout = stored_weights(model)["kernel.layout"].tolist()
    assert [label for label, _, mentions, *_ in layout if mentions == 8] == [3, 4, 5, 6]
    assert read_json(whole / "result.json")["test_f1"][-1] > 70


def test_the_command_says_how_far_the_old_types_moved(first, tmp_path):
    file = write_lines(tmp_path / "hire.jsonl", few("Hire"))
    moved = ced.learn(first, file, out=tmp_path / "a")["moved"]
    assert moved["kept"] == moved["events"] == pytest.approx(4 * 24, abs=4)
    shown = CliRunner().invoke(app, ["learn", str(first), str(file), "--out", str(tmp_path / "b")]).stdout
    assert f"{moved['events']} had an old type. Now {moved['kept']} have the same type" in shown

    denials = labelled("no event", ["bombed", "raided", "shelled"], count=12)
    moved = ced.learn(first, write_lines(file, denials), out=tmp_path / "c")["moved"]
    assert moved["lost"] > 0
    assert moved["events"] == sum(moved[key] for key in ("kept", "to_new_type", "to_other_type", "lost"))


@pytest.fixture(scope="module")
def without_background(train):
    return train("retain", TO_CONVERGENCE | {"tasks.groups": GROUPS[:2], "background.size": 0}) / "model"


def test_a_model_without_a_background_says_so_and_can_be_given_one(
    without_background, learn, corpus, tmp_path, caplog
):
    learn(without_background, few("Hire"))
    assert "has no background" in caplog.text

    caplog.clear()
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
    assert "has no background" not in caplog.text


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
    before, after = stored_state(first / "model"), stored_state(model := learn(first, more * 2))
    assert len(before["background/rows"]) == len(after["background/rows"]) == 100
    assert not any(b"nurse" in file.read_bytes() for file in model.iterdir())


def test_a_neighbour_is_judged_as_if_the_regression_had_never_seen_it():
    points = torch.nn.functional.normalize(torch.rand(30, 8, generator=torch.Generator().manual_seed(0)))
    mentions, negatives, neighbours = points.split([4, 6, 20])

    def evidence(own):
        return Evidence.of(mentions, negatives, own, torch.ones(len(own)), centre(points, 2))

    plain = [evidence(neighbours[torch.arange(20) != n]).at(neighbours[[n]])[0, 0] for n in range(20)]
    torch.testing.assert_close(evidence(neighbours).as_if_unseen(neighbours)[:, 0], torch.stack(plain))
