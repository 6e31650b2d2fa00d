"""Checkpoints within a task."""

import json
import shutil
from zipfile import ZipFile

import pytest

import ced
from ced.training import loop
from ced.training.run_folder import RunFolder
from tests.mini import GROUPS
from tests.support import ROOT, assert_same_run, read_json, read_lines

SHORT = {"tasks.groups": GROUPS[:2], "train.epochs": 3, "train.min_steps": 0}
CASES = {
    "esco": {"prompts.batch_size": 24},
    "sharpseq": {"train.ema_decay": 0.9, "train.patience": 1, "train.epochs": 6},
    "retain": {"train.ema_decay": 0.5},
    "icarl": {},
    "eeil": {"train.epochs": 1},
    "bic": {"scores.forward_transfer": True, "train.epochs": 2},
    "ledot": {},
    "kt": {"encoder.tuning": "lora", "encoder.tuned_tasks": "first", "train.epochs": 2},
    "hanet": {"options.copies": 1, "train.epochs": 2},
}
COUNTS_STEPS = "def losses(self, rows): {0} += 1; return {{'x': {0} * rows.logits.square().mean() / 99}}"


class Resumer:
    def __init__(self, train, monkeypatch):
        self._train, self.trained = train, 0

        def train_epoch(*arguments, real=loop.train_epoch):
            self.trained += 1
            return real(*arguments)

        def write_epochs(folder, content, real=RunFolder.write_epochs):
            real(folder, content)
            raise KeyboardInterrupt

        monkeypatch.setattr(loop, "train_epoch", train_epoch)
        monkeypatch.setattr(RunFolder, "write_epochs", write_epochs)

    def __call__(self, method, settings, out, attempts=50):
        """Stop the run at each checkpoint, and start it again. Returns how often it was stopped."""
        for stops in range(attempts):
            try:
                self._train(method, SHORT | settings, out)
                return stops
            except KeyboardInterrupt:
                pass
        return attempts


@pytest.fixture
def resumer(train, monkeypatch):
    return Resumer(train, monkeypatch)


@pytest.fixture(scope="module")
def unbroken(train):
    return train("kt", SHORT)


@pytest.mark.parametrize("method", CASES)
def test_a_run_that_is_stopped_after_every_epoch_trains_each_once_and_ends_the_same(
    train, resumer, request, tmp_path, method
):
    expected = train(method, SHORT | CASES[method])  # It is too short for a checkpoint, so it is not stopped.
    epochs = resumer.trained
    request.getfixturevalue("checkpoint_every_epoch")
    assert resumer(method, CASES[method], tmp_path) == epochs
    assert resumer.trained == 2 * epochs
    assert_same_run(tmp_path, expected)


@pytest.mark.parametrize(
    ("begin", "counter", "stops"),
    [
        ("self.state['n'] = torch.zeros(())", "self.state['n']", 6),
        ("self.n = 0", "self.n", 0),
        ("self.n = [torch.zeros(())]", "self.n[0].data", 0),
        ("self.n = self.state['n'] = torch.zeros(())", "self.n", 0),
    ],
)
def test_a_method_gets_checkpoints_unless_they_would_lose_what_it_changes(
    train, resumer, request, method_file, tmp_path, caplog, begin, counter, stops
):
    method = method_file(f"def begin_task(self, task): {begin}", COUNTS_STEPS.format(counter))
    expected = train(method, SHORT)
    assert "self.n" not in caplog.text
    request.getfixturevalue("checkpoint_every_epoch")
    assert resumer(method, {}, tmp_path / "run") == stops
    assert_same_run(tmp_path / "run", expected)
    assert caplog.text.count("self.n ") == (0 if stops else 2)


@pytest.mark.usefixtures("checkpoint_every_epoch")
@pytest.mark.parametrize("damage", ["emptied", "cut off", "a flipped bit"])
def test_a_damaged_one_costs_only_its_task(unbroken, resumer, tmp_path, caplog, damage):
    resumer("kt", {}, tmp_path, attempts=5)
    file = tmp_path / "checkpoints" / "epochs.zip"
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes({"emptied": b"", "cut off": file.read_bytes()[:-50], "a flipped bit": content}[damage])
    assert resumer("kt", {}, tmp_path) == 3
    assert str(file) in caplog.text
    assert_same_run(tmp_path, unbroken)


@pytest.mark.usefixtures("checkpoint_every_epoch")
def test_it_goes_when_its_task_ends_and_is_not_taken_for_the_next(unbroken, resumer, stop_at, tmp_path):
    resumer("kt", {}, tmp_path, attempts=3)
    file = tmp_path / "checkpoints" / "epochs.zip"
    of_the_first_task = file.read_bytes()
    stop_at(loop, "train_epoch", 1)
    resumer("kt", {}, tmp_path, attempts=1)
    assert [path.name for path in file.parent.iterdir()] == ["task-1"]
    file.write_bytes(of_the_first_task)
    assert resumer("kt", {}, tmp_path) == 3
    assert_same_run(tmp_path, unbroken)


@pytest.mark.usefixtures("checkpoint_every_epoch")
def test_its_time_counts_and_a_newer_format_is_refused(resumer, tmp_path):
    resumer("kt", {}, tmp_path, attempts=1)
    with ZipFile(file := tmp_path / "checkpoints" / "epochs.zip") as archive:
        record, tensors = json.loads(archive.read("epochs.json")), archive.read("tensors.safetensors")

    def resume_with(changes):
        with ZipFile(file, "w") as archive:
            archive.writestr("epochs.json", json.dumps(record | changes))
            archive.writestr("tensors.safetensors", tensors)
        resumer("kt", {}, tmp_path)

    with pytest.raises(ced.UserError, match=r"epochs\.zip.*format 2"):
        resume_with({"format": 2})
    resume_with({"seconds": 1e6})
    assert [task["seconds"] > 1e6 for task in read_json(tmp_path / "result.json")["tasks"]] == [True, False]


def test_a_stored_one_resumes(train, stop_at, tmp_path):
    """It is from the second of five epochs in the further stage of the second task."""
    fixtures = ROOT / "tests" / "fixtures"
    run = shutil.copytree(fixtures / "unfinished-task", tmp_path / "run")
    with ZipFile(run / "checkpoints" / "epochs.zip") as archive:
        stored = [
            row for stage in json.loads(archive.read("epochs.json"))["stages"] for row in stage["epochs"]
        ]
    stop_at(loop, "train_epoch", 4)
    small = {"encoder.name": fixtures / "format-1" / "encoder", "head.width": 8, "memory.size": 3}
    train("eeil", SHORT | small | {"train.ema_decay": 0.5}, run)
    rows = [row for row in read_lines(run / "history.jsonl") if row["task"] == 2 and "epoch" in row]
    assert [{key: row[key] for key in own} for row, own in zip(rows[:5], stored, strict=True)] == stored
    assert [row["loss/balanced"] for row in rows[5:]] == pytest.approx([1.2646, 1.1846, 1.1606], rel=1e-3)
