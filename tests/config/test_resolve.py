import pytest
import yaml

from ced import UserError
from ced.config.entries import read_file, read_overrides
from ced.config.presets import DEMO, PRESETS
from ced.config.resolve import resolve
from tests.support import ROOT


def from_text(folder, text, *overrides):
    path = folder / "run.yaml"
    path.write_bytes(text.encode())
    return resolve(read_file(path) | read_overrides(overrides))


def test_the_six_defaults():
    flat = resolve(read_overrides(["method=esco-sharpseq"])).flat()
    keys = "separation.margin separation.weight sam.rho loss.nu generator.ratio generator.components"
    assert [flat[key] for key in keys.split()] == [-0.1, 0.1, 0.05, 0.8, 10, 4]


def test_no_two_files_have_a_preset_of_one_name():
    files = (ROOT / "ced" / "config" / "presets").glob("*.yaml")
    assert sorted(name for file in files for name in yaml.safe_load(file.read_bytes())) == sorted(PRESETS)


def test_later_wins(tmp_path):
    text = "method: kt\nmemory: {size: 5}\ntrain: {learning_rate: 0.5, epochs: 2}"
    settings = from_text(tmp_path, text, "train.epochs=3")
    assert (settings.head.init, settings.encoder.name) == ("transfer", DEMO["encoder.name"])
    assert (settings.memory.size, settings.train.learning_rate, settings.train.epochs) == (5, 0.5, 3)


def test_a_corpus_switches_the_demo_settings_off(tmp_path):
    settings = from_text(tmp_path, "data.path: corpus")
    assert (settings.encoder.name, settings.train.learning_rate) == ("bert-base-cased", 1e-4)


def test_a_section_may_be_empty(tmp_path):
    assert from_text(tmp_path, "train:\n  # epochs: 3\n") == from_text(tmp_path, "")


def test_values_as_people_type_them(tmp_path):
    text = (
        "\ufeffloss:\r\n  nu: 20/21\r\ntrain.learning_rate: 1e-4\r\ntasks.groups: [[No, 2020], [null_]]\r\n"
    )
    settings = from_text(tmp_path, text, "encoder.layers=4", "wandb.group=a #b: c", "seed=010")
    assert (settings.loss.nu, settings.train.learning_rate, settings.seed) == (20 / 21, 1e-4, 10)
    assert settings.tasks.groups == (("No", "2020"), ("null_",))
    assert (settings.encoder.layers, settings.wandb.group) == ((4,), "a #b: c")


def test_paths_are_relative_to_where_they_are_written(tmp_path, monkeypatch):
    (tmp_path / "configs" / "bert").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    text = "data.path: ../corpus\nencoder.name: bert"
    settings = from_text(tmp_path / "configs", text)
    assert (settings.data.path, settings.encoder.name) == (
        tmp_path / "corpus",
        str(tmp_path / "configs/bert"),
    )
    assert from_text(tmp_path / "configs", text, "data.path=mine").data.path == tmp_path / "mine"


def test_a_resolved_config_resolves_to_itself(mini_settings):
    settings = resolve(read_overrides(mini_settings))
    assert resolve(read_overrides(settings.nested())) == settings


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sam.roh: 1", "no setting 'sam.roh'. Did you mean 'sam.rho'"),
        ("margin: 1", "Did you mean 'separation.margin'"),
        ("lambda: 1", "Did you mean 'separation.weight'"),
        ("encoder: bert", "Did you mean 'encoder.name'"),
        ("method: sharpsec", "Did you mean 'sharpseq'"),
        ("loss.nu: 5/4", "loss.nu cannot be '5/4'. It takes ν.*between 0 and 1"),
        ("loss.nu: 1/0", "loss.nu cannot be"),
        ("loss.nu: 0,8", "loss.nu cannot be"),
        ("sam.rho: nan", "sam.rho cannot be"),
        ("sam.rho: [0.1, 0.2]", r"sam.rho cannot be '\[0.1, 0.2\]'"),
        ("train.epochs: true", "train.epochs cannot be"),
        ("train.epochs: 2.5", "train.epochs cannot be"),
        ("train.epochs:", "train.epochs cannot be ''"),
        ("train: {epochs: null}", "train.epochs cannot be 'null'"),
        ("train:\n  epochs:3", "with the space"),
        ("wandb.project: team/ced", "without its team"),
        ("tasks.order: 5", "0 to 4"),
        ("encoder.layers: [4/3]", "encoder.layers cannot be"),
        ("encoder.layers: [1/0]", "encoder.layers cannot be"),
        ("encoder.layers: 0.5", "encoder.layers cannot be"),
        ("data.path:", "data.path is empty"),
        ("memory.size: 0", "generator.kind=gmm needs exemplars"),
        ("seed: 2", "already set at .*run.yaml:1"),
        ("\tsam: 1", "not valid YAML"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, line, message):
    with pytest.raises(UserError, match=f"run.yaml:2: .*{message}"):
        from_text(tmp_path, f"seed: 1\n{line}\n")


@pytest.mark.parametrize("override", ["sam.rho", "=1", "sam.rho=-1", "encoder.layers=[1,"])
def test_a_bad_override_is_quoted(override):
    with pytest.raises(UserError) as raised:
        resolve(read_overrides([override]))
    assert f"'{override}'" in str(raised.value)
