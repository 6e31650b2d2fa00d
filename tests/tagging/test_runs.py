"""A tagger through the whole loop: its scores, its predictions and its updates."""

import random

import pytest
import torch
from typer.testing import CliRunner

import ced
from ced.cli import app
from ced.config.presets import PRESETS
from ced.data.corpus import unlabelled_corpus
from ced.data.sentence import WordSpan
from ced.models.encoder import Encoder
from ced.models.encoder_spec import find_encoder
from tests.mini import TO_CONVERGENCE, window, write_lines
from tests.support import read_json, read_lines, same_weights, weights
from tests.tagging.stream import GROUPS, sentence

CPU = ["train.device=cpu"]
COUNTS = ("correct", "predicted", "gold")


def events(model, text, **options):
    (document,) = ced.predict(model, [text], CPU, **options)
    return [(event["trigger"], event["type"]) for event in document["events"]]


@pytest.mark.parametrize("method", PRESETS)
def test_the_score_of_a_run_is_that_of_predicting_from_raw_text(tag, phrases, method):
    run = tag(
        method, {"train.epochs": 2, "train.min_steps": 0, "train.learning_rate": 0.02, "encoder.layers": [1]}
    )
    last, scored = read_json(run / "result.json")["tasks"][-1], ced.evaluate(run, phrases, CPU, mode="text")
    assert [last["test"][key] for key in COUNTS] == [scored[key] for key in COUNTS]
    assert (last["test_by_type"], scored["gold"]) == (scored["by_type"], 51)


def test_function_words_and_phrases_that_training_never_had_are_found(tagger):
    assert events(tagger, "crews shut down roads.") == [("shut down", "Close")]
    assert events(tagger, "rain the town bombed") == [("the", "Cause"), ("bombed", "Attack")]
    assert events(tagger, "crews sailed the river") == [("sailed the river", "Travel")]
    assert events(tagger, "crews sailed the river", threshold=0.3) == [("sailed the river", "Travel")]
    assert events(tagger, "") == events(tagger, "of .") == []


def test_users_see_types_and_never_inside_classes(tagger):
    result = read_json(tagger / "result.json")
    assert [task["types"] for task in result["tasks"]] == GROUPS
    listed = ced.types(tagger)["types"]
    assert {name: (own["mentions"], own["learnt_as"]) for name, own in listed.items()} == {
        name: (32, [name]) for group in GROUPS for name in group
    }
    spans = [span for line in read_lines(tagger / "predictions.jsonl") for span in line["spans"]]
    assert sum(span["gold"] == span["predicted"] for span in spans) == result["tasks"][-1]["test"]["correct"]
    assert "(inside)" not in ced.report(tagger, format="html")


def test_renaming_merging_and_removing_take_whole_triggers(tagger, tmp_path):
    ced.types(tagger, rename={"Close": "End"}, merge={"Attack": "End"}, remove=["Travel"], out=tmp_path / "m")
    assert events(tmp_path / "m", "crews shut late roads bombed") == [("shut late", "End"), ("bombed", "End")]
    assert all(name != "Travel" for _, name in events(tmp_path / "m", "crews sailed the river"))


def test_five_sentences_teach_a_phrase_with_a_new_function_word(tagger, phrases, tmp_path):
    rng = random.Random(1)
    file = write_lines(tmp_path / "new.jsonl", [sentence(rng, "Hire", "hired on") for _ in range(5)])
    learnt = ced.learn(tagger, file, CPU, out=(model := tmp_path / "model"), check=phrases)
    assert (learnt["new_types"], learnt["mentions"]) == (["Hire"], {"Hire": 5})
    assert events(model, "town nurse hired on rain.") == [("hired on", "Hire")]
    assert learnt["check"]["broken"] == 0


def test_a_phrase_can_be_denied(tagger, tmp_path):
    assert events(tagger, "crews shut late roads .")
    file = write_lines(tmp_path / "new.jsonl", [window("crews shut late roads .", (1, 3, "no event"))])
    ced.learn(tagger, file, CPU, out=tmp_path / "model")
    assert events(tmp_path / "model", "crews shut late roads .") == []


@pytest.mark.parametrize("more", [{}, {"tasks.shots": 5}])
def test_learning_group_after_group_gives_the_run(tag, phrases, tmp_path, more):
    """The first group has the triggers with function words, so both ways read the same words."""
    groups = GROUPS[::-1]
    first = tag("retain", {"tasks.groups": groups[:1]})
    ced.learn(
        first, phrases, {"tasks.groups": groups[1:], "train.device": "cpu", **more}, out=tmp_path / "model"
    )
    assert same_weights(tmp_path, tag("retain", {"tasks.groups": groups, **more}))


def test_a_run_sees_neighbours_where_many_triggers_are_long(tagger, train, tag):
    def sees(run):
        return read_json(run / "run.json")["config"]["encoder"]["neighbours"], weights(run)[
            "standardisation"
        ].shape[1]

    short = train("retain", {"train.min_steps": 0})
    assert (sees(tagger), sees(short)) == ((True, 128), (False, 64))
    for method in ("emp", "ledot"):
        with pytest.raises(ced.UserError, match=r"encoder\.neighbours=(false|auto)"):
            tag(method, {"encoder.neighbours": True})


def test_neighbours_are_the_upper_layer_of_the_adjacent_words(encoder):
    model = Encoder(find_encoder(str(encoder)), (0, 1), "float32", torch.device("cpu"))
    corpus = unlabelled_corpus([(["rain", "shut", "roads"], [WordSpan(n, n + 1) for n in range(3)])])
    plain, wide = torch.empty(3, 2, 2, 32), torch.empty(3, 2, 4, 32)
    model.encode(corpus, plain.view(3, -1).numpy())
    model.encode(corpus, wide.view(3, -1).numpy(), neighbours=True)
    assert torch.equal(wide[:, :, :2], plain)
    assert torch.equal(wide[1, 0, 2:], plain[[0, 2], 0, 1])


def test_the_papers_protocol_is_labelled_and_never_averaged_with_raw_text(tag, tagger, tmp_path):
    papers = tag("retain", TO_CONVERGENCE | {"data.candidates": "content_words", "seed": 1})
    report = " ".join(ced.report(tagger, papers, format="markdown", only=["scores"]).split())
    assert report.count("Scores are from raw text") == report.count("Scores follow the papers") == 1
    for format in ("csv", "latex"):
        lines = ced.report(tagger, papers, format=format, only=["scores"]).splitlines()
        shown = "".join(line for line in lines if not line.startswith("%"))
        assert shown.count("raw text") == shown.count("given candidates") == 1
    with pytest.raises(ced.UserError, match="cannot tag words"):
        ced.predict(papers, ["rain"], ["data.candidates=tags"])


@pytest.mark.parametrize(("rule", "note"), [("auto", "from raw text"), ("all_words", "the papers' protocol")])
def test_the_command_says_what_kind_of_score_it_prints(mini_settings, tmp_path, rule, note):
    keys = {key: value for key, value in mini_settings.items() if key != "tasks.groups"}
    overrides = [f"{key}={value}" for key, value in (keys | {"data.candidates": rule}).items()]
    result = CliRunner().invoke(app, ["train", "method=joint", *overrides, "--out", str(tmp_path)])
    assert note in result.stdout.partition("test F1")[2]
