"""Starting from a few labels."""

import numpy as np
import pytest
from typer.testing import CliRunner

import ced
from ced.cli import app
from ced.data.score import Score
from tests.methods.retain.sentences import few, found, labelled
from tests.mini import TO_CONVERGENCE, TRIGGERS, write_lines


@pytest.fixture
def command(mini_settings, tmp_path):
    settings = mini_settings | TO_CONVERGENCE | {"method": "retain", "train.min_steps": 0}
    overrides = [f"{key}={value}" for key, value in settings.items() if key != "tasks.groups"]
    return lambda *more: CliRunner().invoke(app, ["train", *overrides, "--out", str(tmp_path / "run"), *more])


def test_two_types_make_two_tasks_and_a_tiny_test_split_gives_no_score(command, tmp_path):
    file = write_lines(tmp_path / "own.jsonl", few("Hire", 6) + few("Pay", 6))
    assert "tasks.groups" in command(f"data.path={file}", "tasks.groups=5").stderr
    done = command(f"data.path={file}")
    assert [own["task"] for own in ced.types(tmp_path / "run")["types"].values()] == [1, 2]
    assert "withheld" in done.stdout
    assert "F1 100" not in done.stderr
    assert "100.00" not in done.stdout


def test_a_printed_score_has_its_interval(command):
    assert "100.00 (96.2 to 100.0)" in command("tasks.groups=1").stdout


def test_the_interval_covers_the_true_f1_nineteen_times_in_twenty():
    draws = np.random.default_rng(0).multinomial(60, [0.45, 0.25, 0.3], size=2000).tolist()
    intervals = np.array([Score(hits, hits + false, hits + missed).interval for hits, false, missed in draws])
    truth = Score(45, 70, 75).f1
    assert ((intervals[:, 0] < truth) & (truth < intervals[:, 1])).mean() == pytest.approx(0.95, abs=0.02)


def test_the_final_model_learns_from_every_split(command, tmp_path):
    hires = [labelled("Hire", [word], 12) for word in TRIGGERS["Hire"]]
    for split, records in zip(("train", "dev", "test"), hires, strict=True):
        write_lines(tmp_path / "corpus" / f"{split}.jsonl", records)
    arguments = f"data.path={tmp_path / 'corpus'}", "train.min_steps=100", "--final-model"
    assert command(*arguments, str(tmp_path / "corpus")).exit_code == 2
    inside = "--out", str(tmp_path / "run" / "inner")
    assert command(*arguments, str(tmp_path / "run"), *inside).exit_code == 2
    assert not (tmp_path / "run").exists()

    assert command(*arguments, str(tmp_path / "final")).exit_code == 0
    texts = [f"town {word} late ." for word in TRIGGERS["Hire"]]
    assert found(tmp_path / "run", *texts) == [["Hire"], [], []]
    assert found(tmp_path / "final", *texts) == [["Hire"]] * 3
    assert ced.types(tmp_path / "final")["types"]["Hire"]["mentions"] == 36
