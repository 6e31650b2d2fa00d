"""The configs, sweeps and manual in the repository agree with the code."""

import json
import re
from collections import Counter, defaultdict
from importlib.resources import files

import jsonschema
import pytest
import yaml

import ced
from ced.config.entries import read_file, read_overrides
from ced.config.relevance import ignored_keys
from ced.config.schema import DESCRIPTIONS, Settings
from ced.data.groups import published_groups
from ced.training.plan import Planner
from docs import settings_table
from tests import mini
from tests.support import ROOT, python
from tests.sweeps.harness import plan_trials

SIX_AXES = "separation.margin separation.weight sam.rho loss.nu generator.ratio generator.components"
# Per corpus and order. A cell that came to the same run as another would lower its count.
ROWS = {
    "sharpseq-main": 12,
    "sharpseq-generators": 6,
    "sharpseq-combiners": 10,
    "sharpseq-ratio": 4,
    "sharpseq-components": 4,
    "sharpseq-reweighting": 4,
    "esco-main": 7,
    "esco-transfer": 2,
    "esco-ablations": 4,
    "esco-memory": 14,
    "esco-selection": 4,
    "esco-contrastive": 2,
    "six-axes": 32,
    # The baselines, and the settings that are drawn before any score is known.
    "six-axes-search": 3 + 5,
}


def each_file(pattern):
    return pytest.mark.parametrize("path", sorted(ROOT.glob(pattern)), ids=lambda p: str(p.relative_to(ROOT)))


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """Overrides for a corpus with the published type names, and an encoder with room for their prompts."""
    folder = tmp_path_factory.mktemp("stand-ins")
    types = {name for corpus in ("maven", "ace05") for group in published_groups(corpus) for name in group}
    for split in ("train", "dev", "test"):
        records = [mini.window("rain again", (0, 1, name), document=split) for name in sorted(types)]
        mini.write_lines(folder / "corpus" / f"{split}.jsonl", records)
    encoder = mini.write_encoder(folder / "encoder", max_position_embeddings=512)
    return {"data.path": str(folder / "corpus"), "encoder.name": str(encoder)}


@each_file("configs/**/*.yaml")
def test_a_config_can_be_planned_and_sets_only_what_its_method_uses(path, stand_ins):
    entries = read_file(path)
    plan = Planner().plan(entries | read_overrides(stand_ins))
    assert len(plan.task_types) == 5
    assert entries.keys().isdisjoint(ignored_keys(plan.settings))


@each_file("tune/*/*.yaml")
def test_a_papers_sweep_has_each_row_in_the_five_orders(path, stand_ins):
    plans = [trial.plan for trial in plan_trials(path, stand_ins)]
    # Joint training has no order, and runs once.
    orders = Counter(plan.settings.tasks.order for plan in plans if len(plan.task_types) == 5)
    joint = sum(len(plan.task_types) == 1 for plan in plans)
    assert orders == dict.fromkeys(range(5), ROWS[path.stem] - joint)
    assert {plan.settings.tasks.groups for plan in plans} == {path.parent.name}
    assert ("scheduler" in read_file(path)) == path.stem.startswith("six-axes")  # A table needs every row.


def test_retains_sweep_has_the_preset_among_its_settings(stand_ins):
    settings = [trial.plan.settings for trial in plan_trials(ROOT / "tune" / "retain.yaml", stand_ins)]
    assert Planner().plan(read_overrides(stand_ins | {"method": "retain"})).settings in settings


@each_file("benchmarks/claims/*.yaml")
def test_a_claims_sweep_runs_its_settings_in_the_same_orders(path, stand_ins):
    orders = defaultdict(set)
    for trial in plan_trials(path, stand_ins | {"encoder.layers": 1}):
        if not trial.plan.settings.tasks.joint:  # A bound has no order.
            orders[trial.setting].add(trial.plan.task_types)
    first, *others = orders.values()
    assert others
    assert all(own == first for own in others)


def test_both_corpora_have_every_sweep():
    shipped = {path.relative_to(ROOT / "tune").as_posix() for path in ROOT.glob("tune/**/*.yaml")}
    expected = {f"{corpus}/{name}.yaml" for corpus in ("maven", "ace05") for name in ROWS}
    assert shipped == {"demo.yaml", "retain.yaml", *expected} - {"ace05/six-axes-search.yaml"}


@pytest.mark.parametrize(
    "name",
    [
        "tune/demo.yaml",
        "tune/maven/six-axes.yaml",
        "tune/maven/six-axes-search.yaml",
        "benchmarks/six_axes.yaml",
    ],
)
def test_all_six_axes_vary(name, stand_ins):
    trials = plan_trials(ROOT / name, stand_ins | {"encoder.layers": 1})
    assert all(
        len({trial.values[key] for trial in trials if not trial.is_included}) > 1 for key in SIX_AXES.split()
    )


@each_file("launch/*.yaml")
def test_a_cluster_file_fits_rays_schema(path):
    schema = json.loads((files("ray") / "autoscaler" / "ray-schema.json").read_text())
    jsonschema.validate(yaml.safe_load(path.read_text()), schema)


def test_the_cloud_file_installs_what_the_tested_cluster_file_does():
    lab, cloud = (yaml.safe_load((ROOT / "launch" / f"{n}.yaml").read_text()) for n in ("cluster", "cloud"))
    assert cloud["file_mounts"] == lab["file_mounts"]
    assert all((ROOT / source).exists() for source in lab["file_mounts"].values())
    assert cloud["setup_commands"][-len(lab["setup_commands"]) :] == lab["setup_commands"]


def test_the_submitted_script_insists_on_an_out():
    refusal = python(ROOT / "launch" / "submit_sweep.py", "tune/demo.yaml", "samples=1")
    assert refusal.returncode == 2
    assert "needs --out" in refusal.stderr


def test_the_manuals_table_of_settings_is_current():
    page = settings_table.PAGE.read_text("utf-8")
    assert page == settings_table.with_current_table(page), "run `make docs`"
    defaults = re.findall(r"^\| `([a-z_.]+)` \| `(.*?)` \|", page, re.M)
    assert [key for key, _ in defaults] == list(DESCRIPTIONS)
    assert Settings().replace({key: yaml.safe_load(typed) for key, typed in defaults}) == Settings()


def test_the_manual_lists_the_public_names():
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert set(re.findall(r"`ced\.([A-Za-z]\w+)", page)) == set(ced.__all__)


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
