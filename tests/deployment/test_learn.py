import pytest
from typer.testing import CliRunner

import ced
from ced.cli import app
from ced.training import model_folder
from tests.mini import GROUPS, TO_CONVERGENCE, window, write_lines
from tests.support import read_json, read_lines, snapshot, stored_state, weights


def only(types, lines):
    """The same sentences, in which only these types are labelled."""
    return [
        line | {"event_mentions": [m for m in line["event_mentions"] if m["event_type"] in types]}
        for line in lines
    ]


@pytest.mark.parametrize(
    ("method", "part"), [("retain", ""), ("sharpseq", ""), ("kt", "train.jsonl"), ("esco", "")]
)
def test_learning_task_by_task_equals_one_run(train, corpus, tmp_path, method, part):
    corpus /= part
    short = {"data.path": corpus, "train.epochs": 1 if method == "esco" else 2, "train.min_steps": 0}
    model = train(method, short | {"tasks.groups": GROUPS[:1]}) / "model"
    for number, group in enumerate(GROUPS[1:]):
        # So short a training may harm an old type, here as in the whole run.
        own = {"tasks.groups": [group], "train.device": "cpu"}
        ced.learn(model, corpus, own, out=tmp_path / str(number), force=True)
        model = tmp_path / str(number)
    whole = train(method, short) / "model"
    assert read_json(model / "model.json")["sha256"] == read_json(whole / "model.json")["sha256"]


@pytest.mark.parametrize("size", [20, 0])
def test_old_types_survive_new_data_that_leaves_them_unlabelled(train, corpus, tmp_path, size):
    run = train(
        "retain", TO_CONVERGENCE | {"tasks.groups": GROUPS[:2], "memory.size": size, "train.min_steps": 0}
    )
    new = write_lines(tmp_path / "new.jsonl", only(GROUPS[2], read_lines(corpus / "train.jsonl")))
    before = snapshot(run)
    shown = CliRunner().invoke(app, ["learn", str(run), str(new), "--out", str(tmp_path / "a" / "model")])
    assert "knows 6 types, 2 of them new" in shown.stdout
    assert snapshot(run) == before
    assert (
        min(score["f1"] for score in ced.evaluate(tmp_path / "a" / "model", corpus)["by_type"].values()) > 80
    )


def test_further_mentions_teach_a_known_type_a_new_word(trained, tmp_path):
    texts = [["crews", "rain", "late"][: n % 4] for n in range(40)]
    records = [window([*before, "river", "."], (len(before), len(before) + 1, "Meet")) for before in texts]
    learnt = ced.learn(trained(), write_lines(tmp_path / "more.json", records), out=tmp_path / "model")
    assert (learnt["new_types"], learnt["mentions"]) == ([], {"Meet": 40})

    def types(model):
        return [[e["type"] for e in d["events"]] for d in ced.predict(model, ["crews river .", "town met ."])]

    assert (types(trained()), types(tmp_path / "model")) == ([[], ["Meet"]], [["Meet"], ["Meet"]])
    before, after = (
        ced.types(model)["types"]["Meet"]["mentions"] for model in (trained(), tmp_path / "model")
    )
    assert after == before + 40


@pytest.mark.parametrize(
    ("method", "overrides"),
    [
        *((name, {}) for name in ("finetune", "icarl", "eeil", "bic", "esco-sharpseq", "emp", "esco")),
        ("retain", {"memory.size": 0}),
        ("sharpseq", {"generator.kind": "cvae", "generator.epochs": 1, "memory.selection": "influence"}),
    ],
)
def test_every_kind_of_method_takes_new_and_known_types_together(train, corpus, tmp_path, method, overrides):
    run = train(method, {"tasks.groups": GROUPS[:1], "train.epochs": 1, "train.min_steps": 0} | overrides)
    few = write_lines(tmp_path / "few.jsonl", read_lines(corpus / "train.jsonl")[:24])
    learnt = ced.learn(run, few, out=tmp_path / "model")
    assert learnt["mentions"] == dict.fromkeys(["Attack", "Injure", "Hire", "Meet", "Pay", "Travel"], 4)
    assert weights(tmp_path)["classifier"].isfinite().all()
    assert len(weights(tmp_path)["classifier"]) == 6


def test_a_method_in_a_file_is_run_only_when_named(train, corpus, method_file, tmp_path):
    file = method_file(
        "base = 'kt'", "def end_task(self, task):", "    self.state[task.new_types[0]] = torch.ones(1)"
    )
    run, source = train(file, {"tasks.groups": GROUPS[:1]}), file.read_text()
    file.write_text("raise SystemExit('this was run')")
    assert len(list(ced.predict(run, ["crews met"]))) == 1
    with pytest.raises(ced.UserError, match="method="):
        ced.learn(run, corpus, out=tmp_path / "model")
    file.write_text(source)
    ced.learn(run, corpus, {"method": file}, out=tmp_path / "model")
    assert {"own/state/Attack", "own/state/Hire"} <= stored_state(tmp_path / "model").keys()


def test_an_interrupted_command_leaves_no_model_and_can_be_given_again(train, corpus, stop_at, tmp_path):
    run = train("finetune", {"tasks.groups": GROUPS[:1]})
    stop_at(model_folder, "write_checked", call=1)
    with pytest.raises(KeyboardInterrupt):
        ced.learn(run, corpus, out=tmp_path)
    with pytest.raises(ced.UserError, match="holds no model"):
        ced.predict(tmp_path, [])
    assert len(ced.learn(run, corpus, out=tmp_path)["types"]) == 6


def test_a_run_of_one_task_with_exemplars_is_not_taken_for_one_without(train, tmp_path):
    one_task = {"tasks.groups": 1, "train.epochs": 1, "train.min_steps": 0}
    train("retain", one_task, out=tmp_path)
    with pytest.raises(ced.UserError, match=r"its memory\.size is 20, not 0"):
        train("retain", one_task | {"memory.size": 0}, out=tmp_path)


def test_mistakes_are_refused_and_write_nothing(trained, train, corpus, tmp_path):
    model, out = trained() / "model", tmp_path / "out"
    for used, overrides, place, message in [
        (model, [], model, "never changes"),
        (model, [], corpus, "exists already"),
        (model, [], corpus / "train.jsonl" / "model", "cannot be written"),
        (model, ["memory.size=5"], out, "memory.size is fixed by the model"),
        (model, ["method=kt"], out, "the method that trained it, retain"),
        (model, ["tasks.groups=[[Hire, Pay]]"], out, "already knows Pay"),
        (model, ["tasks.groups=2"], out, "list the types"),
        (model, ["train.epochs=0"], out, "train.epochs cannot be '0'"),
        (corpus, [], out, "holds no model"),
        (train("bic", {"train.epochs": 1}), [], out, "the corpus has no new type"),
    ]:
        with pytest.raises(ced.UserError, match=message):
            ced.learn(used, corpus, overrides, out=place)
    assert not list(tmp_path.iterdir())
