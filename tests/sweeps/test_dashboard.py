import json
import re
import time
from functools import reduce

import pytest
import wandb
from typer.testing import CliRunner

from ced.cli import app
from ced.errors import UserError
from ced.sweeps.dashboard import save_dashboard
from ced.sweeps.storage.sweep_folder import SweepFolder
from tests.support import python, read_json
from tests.sweeps.harness import plan_trials
from tests.training.wandb_server import KEY, logged_in

AXES = ["method", "sam.rho", "train.epochs", "tasks.order", "seed"]


@pytest.fixture
def server(monkeypatch):
    with logged_in(monkeypatch) as server:
        server.projects.add(("team", "ced"))
        yield server


def save(**changes):
    return save_dashboard(**{"entity": None, "project": "ced", "group": "demo", "axes": AXES} | changes)


def view_at(server, url):
    (view,) = [view for view in server.views.values() if view["name"] == f"nw-{url.partition('?nw=')[2]}-v"]
    return view


def panels(view, kind):
    sections = view["spec"]["section"]["panelBankConfig"]["sections"]
    return [
        panel["config"] for section in sections for panel in section["panels"] if panel["viewType"] == kind
    ]


def run_set(view):
    (runs,) = view["spec"]["section"]["runSets"]
    return runs


def name_of(key):
    return f"{key['section']}:{key['name']}"


def filters(view):
    return [(name_of(test["key"]), test["op"], test["value"]) for test in run_set(view)["filters"]["filters"]]


def both_views(server, url):
    overview = view_at(server, url)
    (link,) = panels(overview, "Markdown Panel")
    return overview, view_at(server, re.search(r"\((.*/table\?.*)\)", link["value"])[1])


def test_the_saved_workspace_has_the_curves_and_a_table_of_finished_trials(server):
    url = save()
    assert url.startswith(f"{server.url}/team/ced?nw=")
    assert set(server.keys) == {KEY}
    overview, table = both_views(server, url)

    assert filters(overview) == [("run:group", "=", "demo")]
    lines = {
        plot["metrics"][0]: plot for plot in panels(overview, "Run History Line Plot") if plot["metrics"]
    }
    for metric in ("eval/dev_f1", "eval/test_f1"):
        plot = lines.pop(metric)
        assert (plot["xAxis"], plot["groupBy"], plot["groupAgg"]) == ("task", "setting.value", "mean")
    weights = [f"weight/{name}" for name in ("ed", "kt", "r", "d")]
    losses = [f"loss/{name}" for name in ("ed", "kt", "r", "d", "sim", "cal")]
    assert {metric: plot["xAxis"] for metric, plot in lines.items()} == dict.fromkeys(
        losses + weights, "epoch"
    )
    (coordinates,) = panels(overview, "Parallel Coordinates Plot")
    assert [column["accessor"] for column in coordinates["columns"]] == [
        "config:method.value",
        "config:train.value.epochs",
        "config:separation.value.margin",
        "config:separation.value.weight",
        "config:sam.value.rho",
        "config:loss.value.nu",
        "config:generator.value.ratio",
        "config:generator.value.components",
        "summary:final/dev_f1",
    ]

    assert filters(table) == [("run:group", "=", "demo"), ("summary:status", "=", "finished")]
    order = [(name_of(key["key"]), key["ascending"]) for key in run_set(table)["sort"]["keys"]]
    assert order == [("summary:final/dev_f1", False)]
    assert run_set(table)["runFeed"]["columnOrder"][1:3] == ["summary:final/dev_f1", "summary:final/test_f1"]


def test_all_that_the_views_name_is_logged_by_a_real_run(server, train):
    run = train("esco-sharpseq", {"wandb.mode": "online", "wandb.group": "demo"})
    run_id, result = read_json(run / "run.json")["wandb_id"], read_json(run / "result.json")
    overview, table = both_views(server, save())

    def logged(name):
        section, _, key = name.partition(":")
        if section == "config":
            return reduce(dict.__getitem__, key.split("."), server.configs[run_id])
        return {"summary": server.summaries[run_id], "run": {"group": server.groups[run_id]}}[section][key]

    names = [column["accessor"] for column in panels(overview, "Parallel Coordinates Plot")[0]["columns"]]
    for plot in panels(overview, "Run History Line Plot"):
        metrics = {key for row in server.rows(run_id) if plot["xAxis"] in row for key in row}
        assert metrics >= set(plot["metrics"])
        assert plot["metrics"] or any(re.search(plot["metricRegex"], metric) for metric in metrics)
        names += [f"config:{plot['groupBy']}"] if "groupBy" in plot else []
    for view in (overview, table):
        assert all(logged(name) == value for name, _, value in filters(view))
        names += [name_of(key["key"]) for key in run_set(view)["sort"]["keys"]]
        names += [name for name in run_set(view)["runFeed"]["columnOrder"] if name != "run:displayName"]
    assert [name for name in names if not isinstance(logged(name), str | int | float)] == []
    assert logged("summary:final/test_f1") == result["test_f1"][-1]


def test_a_group_too_long_for_wandb_is_shortened_alike_in_runs_and_views(server, train):
    group = "sweep-" * 30
    run = train("joint", {"wandb.mode": "online", "wandb.group": group})
    logged = server.groups[read_json(run / "run.json")["wandb_id"]]
    assert (len(logged), logged[:100]) == (128, group[:100])
    assert filters(view_at(server, save(group=group))) == [("run:group", "=", logged)]
    assert filters(view_at(server, save(group=group + "2"))) != [("run:group", "=", logged)]


def test_saving_again_updates_the_views_of_that_group_only(server):
    url, other = save(), save(group="other")
    assert save(axes=["memory.size"]) == url != other
    assert len(server.views) == 4
    for place, first in [(url, "memory.size"), (other, "method")]:
        assert (
            panels(view_at(server, place), "Parallel Coordinates Plot")[0]["columns"][0]["displayName"]
            == first
        )


def test_names_with_symbols_arrive_unchanged(server):
    server.projects.add(("lab", "my project"))
    group = 'lr=1e+3 <it\'s "ρ"> \\n'
    url = save(entity="lab", project="my project", group=group)
    assert url.startswith(f"{server.url}/lab/my%20project?nw=")
    assert [filters(view)[0][2] for view in both_views(server, url)] == [group, group]


@pytest.mark.parametrize("mode", ["offline", "disabled"])
def test_the_environment_names_the_team_and_its_mode_is_only_for_runs(server, monkeypatch, mode):
    server.projects.add(("lab", "ced"))
    monkeypatch.setenv("WANDB_ENTITY", "lab")
    monkeypatch.setenv("WANDB_MODE", mode)
    assert view_at(server, save())["entityName"] == "lab"


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"WANDB_API_KEY": ""}, "no W&B key .* `wandb login`"),
        ({"WANDB_API_KEY": "short"}, "WANDB_API_KEY invalid"),
        ({"WANDB_API_KEY": "1" * 40}, "refused the W&B key. Run `wandb login --relogin`"),
        ({"WANDB_BASE_URL": "nowhere"}, "(?s)not valid .*base_url"),
        ({"WANDB_BASE_URL": "http://127.0.0.1:9"}, "does not answer at http://127.0.0.1:9 .*WANDB_BASE_URL"),
        ({"WANDB_ENTITY": "lab"}, "no project lab/ced .*`wandb sync`"),
    ],
    ids=["no key", "malformed key", "refused key", "malformed address", "dead server", "no project"],
)
def test_a_failure_is_prompt_and_names_the_fix(server, monkeypatch, variables, message):
    server.refused_keys.add("1" * 40)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(
        "wandb.sdk.lib.wbauth.prompt.prompt_and_save_api_key", lambda **_: pytest.fail("asked")
    )
    monkeypatch.setattr("ced.sweeps.dashboard._ANSWER_SECONDS", 4)
    started = time.monotonic()
    with pytest.raises(UserError, match=message) as caught:
        save()
    wandb.teardown()  # As at the command's exit.
    assert time.monotonic() - started < 30
    assert KEY not in str(caught.value)
    assert not server.views


def test_a_key_that_may_only_read_is_told_so(server):
    server.accepts_views = False
    with pytest.raises(UserError, match=r"permission denied.*may write to the project"):
        save()


def test_it_imports_neither_torch_nor_ray():
    script = "import sys, ced.sweeps.dashboard; print(sorted({'torch', 'ray'} & sys.modules.keys()))"
    assert python("-c", script, check=True).stdout == "[]\n"


def test_the_command_builds_the_dashboard_of_a_sweeps_folder(server, sweep_file, tmp_path):
    out, file = tmp_path / "out", sweep_file("grid: {sam.rho: [0.1]}", **{"wandb.project": "events"})
    refused = CliRunner().invoke(app, ["dashboard", str(out)])
    assert (refused.exit_code, "holds no sweep" in refused.stderr) == (2, True)

    trials, ranges = plan_trials(file), {"sam.rho": {"kind": "loguniform", "low": 0.01, "high": 1}}
    with SweepFolder.at(out).claimed(trials, {"axes": ["sam.rho"], "ranges": ranges}) as (claim, _):
        server.projects.add(("team", "events"))
        url = CliRunner().invoke(app, ["dashboard", str(out)]).stdout.strip()
    assert url.startswith(f"{server.url}/team/events?nw=")
    assert filters(view_at(server, url)) == [("run:group", "=", claim.wandb_group)]
    spec = json.dumps(view_at(server, url))
    assert "Final dev F1 over sam.rho" in spec
    assert re.search(r"xAxisLogScale\W+true", spec)
