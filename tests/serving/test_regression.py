import pytest
from typer.testing import CliRunner

import ced
from ced.cli import app
from ced.serving.regression import compare
from tests.mini import GROUPS, TO_CONVERGENCE, window, write_lines


@pytest.mark.parametrize(("method", "forgets"), [("finetune", True), ("retain", False)])
def test_a_check_scores_the_old_types_before_and_after(train, corpus, tmp_path, caplog, method, forgets):
    run = train(method, TO_CONVERGENCE | {"tasks.groups": GROUPS[:1], "train.min_steps": 0})
    update = {"tasks.groups": GROUPS[1:], "train.early_stopping": False}
    check = ced.learn(run, corpus, update, out=tmp_path / "next", check=corpus)["check"]
    assert check["old_before"].items() <= ced.evaluate(run, corpus).items()
    after = ced.evaluate(tmp_path / "next", corpus)
    assert check["old_after"]["correct"] + check["new_after"]["correct"] == after["correct"]
    assert (check["old_after"]["gold"], check["new_after"]["gold"]) == (16, 32)
    assert check["clear_loss"] == ("The old types' F1 fell" in caplog.text) == forgets


@pytest.mark.parametrize(("broken", "fixed", "is_loss"), [(4, 0, False), (5, 0, True), (14, 6, False)])
def test_a_loss_is_clear_if_chance_would_not_break_so_many_more_than_it_fixes(broken, fixed, is_loss):
    def missing(sentences):
        errors = [{"sentence": n, "start": 0, "end": 1, "gold": "A", "predicted": None} for n in sentences]
        correct = 100 - len(errors)
        return {"by_type": {"A": {"gold": 100, "predicted": correct, "correct": correct}}, "errors": errors}

    check = compare(missing(range(fixed)), missing(range(50, 50 + broken)))
    assert (check["broken"], check["fixed"], check["clear_loss"]) == (broken, fixed, is_loss)


def test_the_command_prints_the_check_and_refuses_a_useless_one_before_training(trained, corpus, tmp_path):
    unrelated = write_lines(tmp_path / "other.jsonl", [window("nurse hired .", (1, 2, "Hire"))])
    command = ["learn", str(trained()), str(unrelated), "train.min_steps=0", "--out", str(tmp_path / "next")]
    refused = CliRunner().invoke(app, [*command, "--check", str(unrelated)])
    assert (refused.exit_code, (tmp_path / "next").exists()) == (2, False)
    assert "labels none of the model's types" in refused.stderr
    shown = CliRunner().invoke(app, [*command, "--check", str(corpus)]).stdout
    assert f"\n\nOn {corpus / 'test.jsonl'}" in shown
    assert "old types, after" in shown
