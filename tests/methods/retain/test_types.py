import pytest
from typer.testing import CliRunner

import ced
from ced.cli import app
from tests.methods.retain.sentences import few, found, labelled
from tests.mini import GROUPS
from tests.support import read_lines, snapshot, stored_state

TEXTS = "town bombed late .", "town scalded late .", "town met late .", "town paid late ."


def counts(model):
    return {name: own["mentions"] for name, own in ced.types(model)["types"].items()}


def test_the_list_has_each_type_with_its_count_and_task(first, learn):
    model = learn(first, few("Hire"))
    assert counts(model) == {"Attack": 24, "Injure": 24, "Meet": 24, "Pay": 24, "Hire": 5}
    shown = CliRunner().invoke(app, ["types", str(model)]).stdout
    assert ["Hire", "5", "3"] in [line.split() for line in shown.splitlines()]


def test_the_command_renames_merges_and_removes_into_a_new_model(first, tmp_path):
    before = snapshot(first)
    changes = ["--rename", "Attack=Harm", "--merge", "Injure=Harm", "--remove", "Pay"]
    done = CliRunner().invoke(app, ["types", str(first), *changes, "--out", str(tmp_path)])
    assert done.exit_code == 0, done.output
    assert snapshot(first) == before
    assert counts(tmp_path) == {"Harm": 48, "Meet": 24}
    assert found(tmp_path, *TEXTS) == [["Harm"], ["Harm"], ["Meet"], []]
    assert not [key for key in stored_state(tmp_path) if key.endswith("/Pay")]


def test_two_types_can_swap_names(first, tmp_path):
    ced.types(first, rename={"Meet": "Pay", "Pay": "Meet"}, out=tmp_path)
    assert found(tmp_path, *TEXTS[2:]) == [["Pay"], ["Meet"]]


def test_a_changed_model_is_scored_and_taught_under_the_new_names(first, learn, corpus, tmp_path):
    ced.types(first, merge={"Injure": "Attack"}, rename={"Meet": "Talk"}, out=tmp_path / "changed")
    model = learn(tmp_path / "changed", labelled("Talk", ["river"]) + labelled("Attack", ["nurse"]))
    assert counts(model) == {"Attack": 53, "Talk": 29, "Pay": 24}
    assert found(model, "crews river .", "crews nurse .", *TEXTS[:3]) == [
        [name] for name in ("Talk", "Attack", "Attack", "Attack", "Talk")
    ]
    scores = ced.evaluate(model, corpus)
    assert set(scores["unknown_types"]) == {"Hire", "Travel"}
    assert {name: own["gold"] for name, own in scores["by_type"].items()} == {
        "Attack": 16,
        "Talk": 8,
        "Pay": 8,
    }


@pytest.mark.parametrize("size", ["small", "large"])
def test_a_removed_type_stays_away_and_its_name_is_free(first, learn, corpus, tmp_path, size):
    ced.types(first, remove=["Pay"], out=tmp_path / "without")
    lines = read_lines(corpus / "train.jsonl")
    others = [line for line in lines if line["event_mentions"][0]["event_type"] != "Pay"]
    model = learn(tmp_path / "without", few("Hire") if size == "small" else others)
    assert "Pay" not in counts(model)
    assert found(model, TEXTS[3]) != [["Pay"]]
    model = learn(model, few("Pay") if size == "small" else lines)
    assert found(model, TEXTS[3]) == [["Pay"]]


@pytest.mark.parametrize("method", ["icarl", "sharpseq", "esco"])
def test_any_methods_model_can_be_changed_and_learns_on(train, corpus, tmp_path, method):
    run = train(method, {"tasks.groups": GROUPS[:2], "train.epochs": 1})
    ced.types(run, rename={"Attack": "Raid"}, remove=["Pay"], out=tmp_path / "a")
    by_type = ced.evaluate(tmp_path / "a", corpus, threshold=0.01)["by_type"]
    assert not {"Attack", "Pay"} & by_type.keys()
    learnt = ced.learn(tmp_path / "a", corpus, out=tmp_path / "b", force=True)
    assert learnt["new_types"] == ["Attack", "Hire", "Pay", "Travel"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rename": {"Atack": "Raid"}}, "no type 'Atack'.*Attack"),
        ({"rename": {"Attack": "Meet"}}, "use --merge"),
        ({"rename": {"Attack": " "}}, "cannot be a type's name"),
        ({"rename": {"Attack": "No event"}}, "cannot be a type's name"),
        ({"merge": {"Attack": "Raid"}}, "no type of the new model"),
        ({"merge": {"Attack": "Pay"}, "remove": ["Pay"]}, "no type of the new model"),
        ({"merge": {"Attack": "Pay"}, "remove": ["Attack"]}, "changed in two ways"),
        ({"remove": ["Attack", "Injure", "Meet", "Pay"]}, "at least one type"),
        ({}, "together with"),
    ],
)
def test_a_mistake_is_refused_and_writes_nothing(first, tmp_path, changes, message):
    with pytest.raises(ced.UserError, match=message):
        ced.types(first, **changes, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
