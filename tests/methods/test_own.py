import re

import pytest
from safetensors.torch import load_file

import ced
from ced.methods.custom.class_code import ClassCode
from tests.mini import GROUPS
from tests.support import ROOT, read_json, read_lines, same_weights

EXAMPLE = ROOT / "examples" / "dark_replay.py"


@pytest.fixture
def train(train):
    """Two tasks of one epoch."""
    short = {"tasks.groups": GROUPS[:2], "train.epochs": 1, "prompts.batch_size": 36}
    return lambda method, overrides=None, out=None: train(method, short | (overrides or {}), out)


@pytest.mark.parametrize("base", ["kt", "esco-sharpseq", "esco"])
def test_a_method_that_adds_nothing_is_its_base(train, method_file, base):
    assert same_weights(train(method_file(f"base = '{base}'")), train(base))


def test_a_loss_with_a_built_in_name_takes_its_place(train, method_file):
    loss = "torch.nn.functional.cross_entropy(rows.logits, rows.labels, reduction='none')"
    same, added = (
        train(method_file(f"def losses(self, rows): return {{'{name}': {loss}}}")) for name in ("ed", "again")
    )
    assert same_weights(same, train("finetune"))
    assert all(
        row["loss/again"] == row["loss/ed"] for row in read_lines(added / "history.jsonl") if "epoch" in row
    )
    assert not same_weights(same, added)


@pytest.mark.parametrize("prompts", [False, True])
def test_an_option_changes_the_weights_in_either_family(train, prompts):
    first, second = (train(EXAMPLE, {"options.weight": w, "prompts.enabled": prompts}) for w in (0.1, "1/2"))
    assert read_json(second / "result.json")["config"]["options"] == {"weight": 0.5, "stiffness": 0.01}
    assert not same_weights(first, second)


def test_hooks_see_the_tasks_types_and_rows(train, method_file):
    file = method_file(
        "settings = {'memory.size': 5}",
        "def note(self, name, rows): self.state[name] = torch.tensor([*rows.logits.shape, rows.labels[0]])",
        "def begin_task(self, task): self.note('begin', task.mentions(task.new_types[0]))",
        "def end_task(self, task): self.note('end', task.exemplars(task.new_types[1]))",
    )
    state = load_file(train(file) / "model" / "state.safetensors")
    assert state["own/state/begin"].tolist() == [24, 3, 3]
    assert state["own/state/end"].tolist() == [5, 5, 4]


def test_a_runs_identity_follows_the_files_text_and_not_its_place(train, method_file, tmp_path):
    out = train(method_file("base = 'finetune'"))
    train(method_file("base = 'finetune'", name="moved.py"), out=out)
    with pytest.raises(ced.UserError, match="different run"):
        train(method_file("base = 'finetune'", "def end_task(self, task): pass"), out=out)


def test_a_file_saved_by_another_editor_is_the_same_method(train, tmp_path):
    text = EXAMPLE.read_text("utf-8").replace("\n", " \r\n") + "\r\n"
    (tmp_path / "mine.py").write_bytes(text.encode("utf-8-sig"))
    runs = [read_json(train(file) / "run.json") for file in (EXAMPLE, tmp_path / "mine.py")]
    assert runs[0]["identity"] == runs[1]["identity"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("def losses(self rows): pass", "mine.py:3: SyntaxError"),
        ("import no_such_module", "mine.py:3: ModuleNotFoundError"),
        ("base = 'sharpsec'", "Did you mean 'sharpseq'"),
        ("settings = {'memory.sise': 2}", "Did you mean 'memory.size'"),
        ("settings = {'memory.size': -2}", "memory.size cannot be '-2'"),
        ("settings = {'data.path': 'x'}", "cannot set data.path"),
        ("options = {'sizes': [1]}", "a number, text or bool"),
        ("def losses(self, rows): pass", "losses must return a dict"),
        ("def losses(self, rows): return {'x': rows.logits}", "a scalar, or one value per row"),
        ("def replay_losses(self, rows): return {}", "memory.size is 0"),
        ("def end_task(self, task): self.state['x'] = 1", "state['x'] cannot be saved"),
        ("def end_task(self, task): task.mentions('Atack')", "Did you mean 'Attack'"),
        ("def loses(self, rows): return {}", "nothing uses 'loses'. Did you mean 'losses'"),
        ("def loss(self, rows): return {'loss': rows.logits.mean()}", "Did you mean 'losses'"),
        ("def on_end_task(self, task): pass", "Did you mean 'end_task'"),
        ("setting = {'memory.size': 2}", "Did you mean 'settings'"),
        ("def choose_exemplars(self, rows, count): return [0]", "inherit ced.Selection"),
        ("base = 'ledot'", "has code of its own"),
        ("settings = {'combiner.kind': 'own'}", "inherits ced.Combiner"),
        ("raise SystemExit", "mine.py:3: SystemExit"),
        ("def end_task(self, task): raise SystemExit(0)", "end_task called sys.exit()"),
        ("def losses(self, rows): raise SystemExit(0)", "losses called sys.exit()"),
        ("x = ced.objective(lambda self, rows: 0)", "with the brackets"),
        ("d = ced.objective()(lambda self, rows: 0)", "an objective cannot be called 'd'"),
        ("x = ced.objective('replay')(lambda self, rows: 0)", "it has x, but memory.size is 0"),
        ("def begin_task(self, task): self.state['x'] = torch.nn.Linear(1, 1)", "is a module"),
        ("def losses(self, rows): self.state['x'] = torch.nn.Parameter(torch.ones(1))", "in begin_task"),
        ("def end_task(self, task): task.set_weights({'clasifier': 0})", "Did you mean 'classifier'"),
        ("def end_task(self, task): task.set_weights({'classifier': torch.ones(1)})", "the shape [2, 32]"),
        ("def end_task(self, task): task.forward([ced.Span(('rain',), 0, 2)])", "not lie in its sentence"),
    ],
)
def test_a_mistake_in_the_file_is_named(train, method_file, line, message):
    with pytest.raises(ced.UserError, match=re.escape(message)):
        train(method_file(line))


@pytest.mark.parametrize(
    ("option", "message"),
    [({"options.wieght": 1}, "dark_replay.py.*Did you mean 'weight'"), ({"options.weight": "x"}, "a number")],
)
def test_a_mistake_in_an_option_is_named(train, option, message):
    with pytest.raises(ced.UserError, match=message):
        train(EXAMPLE, option)


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("def after_training(self, task): pass", "nothing calls 'after_training'"),
        ("def begin_task(self, task): self.gate = torch.nn.Linear(1, 1)", "self.gate is never trained"),
        ("def begin_task(self, task): self.state['x'] = torch.ones(1).requires_grad_()", "is never trained"),
        ("def begin_task(self, task): self.state['x'] = torch.nn.Parameter(torch.ones(1))", "on state.x"),
        ("def begin_task(self, task): self.heads = {'a': [torch.nn.Linear(1, 1)]}", "self.heads is never"),
        ("def losses(self, rows): self.late = torch.nn.Linear(1, 1); return {}", "self.late is never"),
    ],
)
def test_what_may_be_a_mistake_gets_a_warning(train, method_file, caplog, line, warning):
    train(method_file(line), {"train.epochs": 1, "tasks.joint": True})
    assert warning in caplog.text


def test_a_name_in_both_loss_hooks_is_logged_for_each(train, method_file):
    file = method_file(
        "settings = {'memory.size': 2}",
        "def losses(self, rows): return {'x': torch.tensor(1.0)}",
        "def replay_losses(self, rows): return {'x': torch.tensor(2.0)}",
    )
    last_epoch = read_lines(train(file) / "history.jsonl")[-2]
    assert (last_epoch["loss/x"], last_epoch["loss/x_in_r"]) == (1, 2)


def test_a_name_near_a_hooks_may_be_used_by_a_helper(train, tmp_path, caplog):
    lines = [
        "from ced.methods.custom import Method",
        "class Helper:",
        "    def terms(self, method, rows): return {'x': method.loss(rows)}",
        "class Mine(Method):",
        "    def loss(self, rows): return rows.logits.mean()",
        "    def end_task(self, task): Helper().terms(self, task.mentions('Attack'))",
    ]
    (tmp_path / "mine.py").write_text("\n".join(lines))
    train(tmp_path / "mine.py", {"train.epochs": 1, "tasks.joint": True})
    assert "nothing" not in caplog.text


def test_a_run_that_began_with_a_misspelt_hook_still_resumes(train, method_file, monkeypatch, caplog):
    file, short = method_file("def loses(self, rows): return {}"), {"train.epochs": 1, "tasks.joint": True}
    with monkeypatch.context() as first_release:
        first_release.setattr("ced.methods.custom.definition._misnamed_hook", lambda *_: None)
        run = train(file, short)
    train(file, short, out=run)
    assert "Did you mean 'losses'" in caplog.text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("X = {'weight': [1]}", "X = {'weight': [2]}"),
        ("X = torch.ones(2000)", "X = torch.ones(2000); X[1000] = 2"),
        ("X = argparse.Namespace(weight=1)", "X = argparse.Namespace(weight=2)"),
        ("class X:\n def f(self): return 1", "class X:\n def f(self): return 2"),
        ("@torch.no_grad()\ndef X(a=1): return a", "@torch.no_grad()\ndef X(a=2): return a"),
        ("X = functools.partial(max, 1)", "X = functools.partial(max, 2)"),
        (
            "def f(a): return a\nX = functools.partial(f, 1)",
            "def f(a): return -a\nX = functools.partial(f, 1)",
        ),
        ("class C: pass\nX = C(); X.weight = 1", "class C: pass\nX = C(); X.weight = 2"),
        ("X = lambda: [Y for _ in 'a']\nY = 1", "X = lambda: [Y for _ in 'a']\nY = 2"),
        ("Y = {'a', 'b'}; X = [lambda: Y]", "Y = {'a', 'c'}; X = [lambda: Y]"),
    ],
)
def test_a_classs_hash_covers_what_it_reads_from_its_notebook(before, after):
    assert hash_with(before) == hash_with(before) != hash_with(after)


def test_a_classs_hash_leaves_out_a_notebooks_variable_with_the_name_of_a_local_one():
    assert hash_with("X = 0; rows = 1") == hash_with("X = 0; rows = 2")


def hash_with(cell):
    notebook = {"__name__": "notebook"}
    method = "class Mine(ced.Method):\n def losses(self, rows): return X"
    exec(f"import argparse, functools, torch, ced\n{cell}\n{method}", notebook)
    return ClassCode(notebook["Mine"]).hash


def test_a_copy_of_an_earlier_releases_file_runs_with_its_imports(train, tmp_path):
    lines = [
        "from ced.errors import UserError",
        "from ced.extension import Method, Rows, Selection, Span, Task, objective",
        "from ced.lazy import functional, torch",
        "class Mine(Method):",
        "    def losses(self, rows): return {'x': functional.relu(torch.tensor(2.0))}",
    ]
    (tmp_path / "mine.py").write_text("\n".join(lines))
    assert read_lines(train(tmp_path / "mine.py") / "history.jsonl")[0]["loss/x"] == 2


def test_a_changed_copy_of_a_presets_file_is_a_method(train, tmp_path):
    text = (ROOT / "ced" / "methods" / "ledot.py").read_text("utf-8")
    (tmp_path / "mine.py").write_text(text.replace('losses["cls"]', 'losses["drift"]'), "utf-8")
    run = train(tmp_path / "mine.py", {"options.words": 9})
    assert same_weights(run, train("ledot", {"options.words": 9}))
    assert "loss/drift" in read_lines(run / "history.jsonl")[-2]


def test_a_class_that_is_no_method_is_refused(train):
    with pytest.raises(ced.UserError, match=r"method.*ced\.Method"):
        train(dict)


def test_a_class_is_known_by_its_code(train):
    def make(weight):
        class Calm(ced.Method):
            def losses(self, rows):
                return {"calm": weight * rows.logits.square().mean()}

        return Calm

    out = train(make(0.1))
    assert read_json(out / "run.json")["config"]["method"] == "class Calm"
    train(make(0.1), out=out)
    with pytest.raises(ced.UserError, match="its method has other code"):
        train(make(0.2), out=out)
