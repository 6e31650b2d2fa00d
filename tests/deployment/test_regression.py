import pytest
from typer.testing import CliRunner

import ced
from ced.cli import app
from tests.methods.retain.sentences import labelled
from tests.mini import GROUPS, TO_CONVERGENCE, TRIGGERS, window, write_lines


@pytest.mark.parametrize(("method", "forgets"), [("finetune", True), ("retain", False)])
def test_a_check_scores_the_old_types_before_and_after(train, corpus, tmp_path, caplog, method, forgets):
    run = train(method, TO_CONVERGENCE | {"tasks.groups": GROUPS[:1], "train.min_steps": 0})
    update = {"tasks.groups": GROUPS[1:], "train.early_stopping": False}
    check = ced.learn(run, corpus, update, out=tmp_path / "next", check=corpus, force=True)["check"]
    assert check["old_before"].items() <= ced.evaluate(run, corpus).items()
    after = ced.evaluate(tmp_path / "next", corpus)
    assert check["old_after"]["correct"] + check["new_after"]["correct"] == after["correct"]
    assert (check["old_after"]["gold"], check["new_after"]["gold"]) == (16, 32)
    assert check["clear_loss"] == ("Attack falls" in caplog.text) == forgets


def test_a_method_that_must_train_is_checked_on_its_own_dev_split(train, method_file, corpus, tmp_path):
    file = method_file("base = 'finetune'", "def end_task(self, task): ...")
    run = train(file, TO_CONVERGENCE | {"tasks.groups": GROUPS[:1]})
    raids = labelled("Raid", TRIGGERS["Attack"], 24)
    with pytest.raises(ced.TrainingError, match=r"Attack falls .* on the dev split"):
        ced.learn(run, raids, {"method": file}, out=tmp_path / "next")
    assert not (tmp_path / "next" / "model.json").exists()


def test_the_command_prints_the_check_and_refuses_a_useless_one_before_training(trained, corpus, tmp_path):
    unrelated = write_lines(tmp_path / "other.jsonl", [window("nurse hired .", (1, 2, "Hire"))])
    command = ["learn", str(trained()), str(unrelated), "train.min_steps=0", "--out", str(tmp_path / "next")]
    refused = CliRunner().invoke(app, [*command, "--check", str(unrelated)])
    assert (refused.exit_code, (tmp_path / "next").exists()) == (2, False)
    assert "labels none of the model's types" in refused.stderr
    shown = CliRunner().invoke(app, [*command, "--check", str(corpus)]).stdout
    assert f"\n\nOn {corpus / 'test.jsonl'}" in shown
    assert "old types, after" in shown
