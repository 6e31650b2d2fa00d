"""Going on from a sweep: best.yaml, a run.json as a config, axes on the command line, and `--top`."""

import shutil
from pathlib import Path

import pytest

import ced
from ced.config.entries import read_overrides
from ced.config.presets import PRESETS
from ced.config.resolve import defaults_of, resolve
from ced.config.reuse import config_of
from ced.config.schema import FIELDS, Settings
from ced.config.stored import replaced_defaults
from ced.sweeps.best import top_sweep
from ced.sweeps.search import Search
from ced.sweeps.spec import _TAKE_LISTS
from ced.sweeps.storage.sweep_folder import SweepFolder
from ced.training.plan import Planner
from tests import mini
from tests.support import read_json
from tests.sweeps.harness import plan_trials, run_command
from tests.test_stored_formats import FIXTURES, HERE

pytestmark = pytest.mark.usefixtures("without_ray")
SMALL = HERE | {"method": "kt", "head.width": 8, "memory.size": 2}


@pytest.fixture
def stored(tmp_path):
    """A finished sweep of an earlier release: two memory sizes, and fine-tuning."""
    return shutil.copytree(FIXTURES / "finished-sweep", tmp_path / "stored")


@pytest.fixture
def moved(mini_settings):
    """Where the stored sweep's corpus and encoder are now."""
    return HERE | {"data.path": mini_settings["data.path"]}


def test_best_yaml_and_a_run_json_give_the_run_again_and_top_reruns_it(sweep_file, tmp_path, caplog):
    lines = ["grid: {memory.size: [1, 3], tasks.order: [1]}", "include: [{method: finetune, head.width: 4}]"]
    printed = run_command("sweep", sweep_file(*lines, **SMALL), "--out", out := tmp_path / "out")
    assert str(out / "best.yaml") in printed
    status = ced.status(out)
    best = Path(status["best_model"]).parent
    caplog.clear()
    for config in (out / "best.yaml", best / "run.json", best / "result.json"):
        assert ced.train(config, dry_run=True)["identity"] == read_json(best / "run.json")["identity"]
    assert "no effect" not in caplog.text

    same = ced.sweep(out, ["seed=2147483647"], top=3, out=tmp_path / "same", dry_run=True)["trials"]
    assert [trial["folder"][-16:] for trial in same] == [row["folders"][0][-16:] for row in status["ranking"]]
    assert "chosen on seed 2147483647" in caplog.text

    run_command("sweep", out, "--top", 1, "train.epochs=1", "--out", confirm := tmp_path / "confirm")
    (config,) = (read_json(path)["config"] for path in confirm.rglob("result.json"))
    assert (config["seed"], config["tasks"]["order"], config["train"]["epochs"]) == (1, 1, 1)
    assert ced.status(confirm)["ranking"][0]["values"] == status["ranking"][0]["values"]


@pytest.mark.parametrize("is_axis", [False, True])
def test_top_on_another_encoder_takes_the_layers_at_the_same_share_of_its_depth(
    stored, moved, tmp_path, is_axis
):
    for path in stored.rglob("run.json"):
        path.write_text(path.read_text().replace("/mnt/encoder", HERE["encoder.name"]))
    deeper = str(mini.write_encoder(tmp_path / "deeper"))
    overrides = read_overrides(moved | {"encoder.name": [deeper] if is_axis else deeper})
    spec = top_sweep(SweepFolder.at(stored), 2, overrides)
    assert "encoder.revision" not in spec.base  # The hub has no such commit of another model.
    # The stored runs read the last of their encoder's layers.
    assert {trial.plan.settings.encoder.layers for trial in Search(spec, Planner()).trials} == {(3,)}


def test_a_run_json_keeps_no_value_of_its_preset_when_the_method_is_overridden(stored, moved):
    run = next(path for path in stored.rglob("run.json") if read_json(path)["config"]["method"] == "kt")
    config = ced.train(run, moved | {"method": "sharpseq"}, dry_run=True)["config"]
    assert (config["head"]["width"], config["sam"]["mode"]) == (8, "per_objective")


@pytest.mark.parametrize("method", ["kt", "mine.py"])
def test_a_run_on_the_demo_corpus_keeps_its_settings_on_another_corpus(method):
    defaults = defaults_of(PRESETS["kt"], is_demo=True)
    settings = Settings().replace(defaults | {"method": method, "encoder.revision": "abc"})
    run = {"config": settings.nested(), "replaced_defaults": replaced_defaults(settings, defaults)}
    entries = read_overrides(config_of(run, "run.json") | {"method": "kt", "data.path": "corpus"})
    again = resolve(entries)
    assert (again.encoder, again.train) == (settings.encoder, settings.train)


def test_a_damaged_run_json_is_named(tmp_path):
    (tmp_path / "run.json").write_text('{"identity": "0", "config": {"seed": "x"}}')
    assert "run.json" in run_command("train", tmp_path / "run.json", status=2)


def test_top_takes_new_seeds_and_further_axes_and_lets_overrides_win(stored, moved, tmp_path):
    def rerun(top, overrides):
        return ced.sweep(stored, moved | overrides, top=top, out=tmp_path / "out", dry_run=True)["trials"]

    ranked = [row["values"] for row in ced.status(stored)["ranking"]]
    trials = rerun(2, {"seed": [4, 5], "head.width": [4, 8]})
    assert [trial["values"] for trial in trials] == [
        values | {"seed": seed, "head.width": width}
        for values in ranked[:2]
        for width in (4, 8)
        for seed in (4, 5)
    ]
    assert len(rerun(3, {"method": "kt", "memory.size": 7, "loss.soften_student": False})) == 1


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--top", 4], "has 3"),
        (["--top", 0], "1 or more"),
        (["--top", 1, "samples=2"], "samples"),
        (["--top", 1, "--out", "."], "another --out"),
        ([], "--top"),
    ],
)
def test_a_mistake_with_top_is_named(stored, arguments, named, monkeypatch):
    monkeypatch.chdir(stored)
    assert named in run_command("sweep", stored, *arguments, status=2)


def test_a_list_on_the_command_line_makes_an_axis_or_replaces_one(sweep_file):
    file = sweep_file("grid: {sam.rho: {uniform: [0.1, 1]}}")
    trials = plan_trials(file, ["sam.rho=[0.3]", "seed=[1,2]", "tasks.order=[2,1,0]", "encoder.layers=[0,1]"])
    assert [trial.values for trial in trials] == [{"sam.rho": 0.3, "seed": seed} for seed in (1, 2)]
    assert trials[0].plan.settings.tasks.order == (2, 1, 0)
    trials = plan_trials(file, ["sam.rho=0.3", "samples=1", "grid.tasks.order=[0,1]"])
    assert [trial.values for trial in trials] == [{"tasks.order": 0}, {"tasks.order": 1}]


def test_a_plain_config_can_be_swept(sweep_file):
    config = sweep_file().with_name("base.yaml")
    assert [trial.values for trial in plan_trials(config, {"seed": [1, 2]})] == [{"seed": 1}, {"seed": 2}]


@pytest.mark.parametrize("override", ["seed=[]", "sede=[1,2]", "seed=[1,x]", "samples=[1,2]"])
def test_a_wrong_list_is_named(sweep_file, override):
    assert override in run_command("sweep", sweep_file("grid: {sam.rho: [1]}"), override, status=2)


def test_the_keys_that_take_lists_are_known():
    assert {key for key, field in FIELDS.items() if "tuple" in repr(field.type)} == set(_TAKE_LISTS)
