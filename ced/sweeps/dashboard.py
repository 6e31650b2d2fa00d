"""A sweep's workspace in Weights & Biases: its panels, and saving them over the earlier ones."""

import hashlib
import os
import re
import time
import unicodedata
from http import HTTPStatus
from urllib.parse import quote

os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # Before wandb can read it.

import wandb
import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as ws
from wandb.sdk import wandb_setup
from wandb.sdk.lib import wbauth
from wandb.sdk.lib.service.service_connection import WandbApiFailedError
from wandb_workspaces._graphql import execute_graphql, get_app_url
from wandb_workspaces.workspaces.internal import upsert_view2

from ced.errors import UserError
from ced.files import Json
from ced.sweeps.spec import REPEATS
from ced.training.tracking import FINAL_DEV_F1, FINAL_TEST_F1, SETTING, STATUS, group_name

_SIX_AXES = (
    "separation.margin",
    "separation.weight",
    "sam.rho",
    "loss.nu",
    "generator.ratio",
    "generator.components",
)
_OBJECTIVES = {"ed": "detection", "kt": "knowledge transfer", "r": "replay", "d": "distillation"}
_LOSSES = _OBJECTIVES | {"sim": "separation", "cal": "calibration"}
_RUNS_PER_PANEL = 50
_ANSWER_SECONDS = 10
_CANCEL_SECONDS = 1

_FIND_VIEW = """
query View($entityName: String, $name: String, $viewName: String) {
    project(name: $name, entityName: $entityName) {
        allViews(viewType: "project-view", viewName: $viewName) { edges { node { id } } }
    }
}
"""


def save_dashboard(
    *, entity: str | None, project: str, group: str, axes: list[str], ranges: Json | None = None
) -> str:
    """Save the workspace of a group of runs, or update it, and return its URL.

    A view has one filter for all its panels. The curves should show running trials and the table of the
    best must not, so the table is a second view, to which the first links.
    """
    server, group = _server_with_login(), group_name(group)
    try:
        api = wandb.Api(timeout=_ANSWER_SECONDS)
        entity = entity or api.settings["entity"] or api.default_entity
        if not entity:
            raise UserError("the W&B key has no default team. Name one in WANDB_ENTITY.")
        project_url = get_app_url(api).rstrip("/") + quote(f"/{entity}/{project}")
        table = _save(api, _best_trials(entity, project, group, axes), f"best trials of {group}")
        overview = _overview(entity, project, group, axes, ranges or {}, f"{project_url}/table?nw={table}")
        return f"{project_url}?nw={_save(api, overview, f'overview of {group}')}"
    except (wandb.Error, WandbApiFailedError) as error:
        # W&B's helper process may still be answering a request that timed out. If Python exits meanwhile,
        # the helper misses the order to end, and the exit waits for it.
        time.sleep(_CANCEL_SECONDS)
        raise UserError(_explain(error, server)) from None


def _overview(
    entity: str, project: str, group: str, axes: list[str], ranges: Json, table_url: str
) -> ws.Workspace:
    link = f"[The best trials]({table_url}): the finished ones, by dev F1 after the last task."
    sections: dict[str, list] = {
        "F1 by task": [_f1_by_task("dev"), _f1_by_task("test")],
        "Settings and scores": [
            _parallel_coordinates(axes, ranges),
            panels.MarkdownPanel(markdown=link),
            *(_f1_over_range(axis, own) for axis, own in ranges.items()),
        ],
        "Losses": [
            *(_by_epoch(f"loss/{name}", f"Loss: {title}") for name, title in _LOSSES.items()),
            # Other methods, and the user's own, name other losses.
            panels.LinePlot(title="Every loss", x="epoch", metric_regex="^loss/"),
        ],
        "Nash weights": [_by_epoch(f"weight/{n}", f"Weight: {title}") for n, title in _OBJECTIVES.items()],
    }
    return ws.Workspace(
        entity=entity,
        project=project,
        name=_view_title(group),
        sections=[
            ws.Section(name=name, panels=content, is_open=True, layout_settings=_two_columns(len(content)))
            for name, content in sections.items()
        ],
        settings=ws.WorkspaceSettings(max_runs=_RUNS_PER_PANEL),
        runset_settings=_best_first(_in_group(group), [f"summary:{STATUS}", f"summary:{FINAL_DEV_F1}"]),
    )


def _best_trials(entity: str, project: str, group: str, axes: list[str]) -> ws.Workspace:
    columns = [f"summary:{FINAL_DEV_F1}", f"summary:{FINAL_TEST_F1}", *map(_config_column, axes)]
    return ws.Workspace(
        entity=entity,
        project=project,
        name=_view_title(f"{group}: best trials"),
        runset_settings=_best_first(f"{_in_group(group)} and Summary('{STATUS}') == 'finished'", columns),
    )


def _f1_by_task(split: str) -> panels.LinePlot:
    return panels.LinePlot(
        title=f"{split.capitalize()} F1: mean and range over orders and seeds",
        x="task",
        y=[f"eval/{split}_f1"],
        groupby=panels.Config(SETTING),
        groupby_aggfunc="mean",
        groupby_rangefunc="minmax",
    )


def _by_epoch(metric: str, title: str) -> panels.LinePlot:
    """A line for each run. Early stopping puts a setting's runs in different tasks at the same epoch."""
    return panels.LinePlot(title=title, x="epoch", y=[metric])


def _f1_over_range(axis: str, about: Json) -> panels.ScatterPlot:
    return panels.ScatterPlot(
        title=f"Final dev F1 over {axis}",
        x=panels.Config(axis),
        y=panels.SummaryMetric(FINAL_DEV_F1),
        log_x=about["kind"] == "loguniform",
    )


def _parallel_coordinates(axes: list[str], ranges: Json) -> panels.ParallelCoordinatesPlot:
    column = panels.ParallelCoordinatesPlotColumn
    on_log_scale = [axis for axis, about in ranges.items() if about["kind"] == "loguniform"]
    choosing = [axis for axis in axes if axis not in (*_SIX_AXES, *REPEATS)]
    return panels.ParallelCoordinatesPlot(
        title="From settings to final dev F1",
        columns=[
            *(
                column(metric=panels.Config(axis), display_name=axis, log=axis in on_log_scale or None)
                for axis in (*choosing, *_SIX_AXES)
            ),
            column(metric=panels.SummaryMetric(FINAL_DEV_F1), display_name="final dev F1"),
        ],
    )


def _two_columns(panel_count: int) -> ws.SectionLayoutSettings:
    return ws.SectionLayoutSettings(columns=2, rows=(panel_count + 1) // 2)


def _best_first(filters: str, columns: list[str]) -> ws.RunsetSettings:
    order = [ws.Ordering(ws.Summary(FINAL_DEV_F1), ascending=False)]
    return ws.RunsetSettings(filters=filters, order=order, pinned_columns=columns)


def _config_column(key: str) -> str:
    """W&B wraps each top-level entry of a config, so `sam.rho` is at `sam.value.rho`."""
    section, *rest = key.split(".")
    return "config:" + ".".join([section, "value", *rest])


def _in_group(group: str) -> str:
    """A filter for the group. Symbols are escaped, as the library rewrites `=`, `<` and `>` in quotes too."""
    escaped = re.sub(r"\W", lambda symbol: f"\\U{ord(symbol[0]):08x}", group)
    return f"Metric('Group') == '{escaped}'"


def _view_title(text: str) -> str:
    """Replace symbols such as `=` and `+`, which the library refuses as emojis."""
    return "".join("-" if unicodedata.category(letter).startswith("S") else letter for letter in text)


def _save(api: wandb.Api, workspace: ws.Workspace, identity: str) -> str:
    """Save the view under a fixed name, and return that. `Workspace.save` would make a copy each time."""
    name = hashlib.sha256(identity.encode()).hexdigest()[:11]
    view = workspace._to_model()
    view.name = f"nw-{name}-v"
    place = {"entityName": view.entity, "name": view.project, "viewName": view.name}
    if not (project := execute_graphql(api, _FIND_VIEW, place).get("project")):
        raise UserError(
            f"W&B has no project {view.entity}/{view.project} that this key can see. If the sweep logged "
            "offline, upload its runs first, with the `wandb sync` line that `ced sweep` prints."
        )
    if earlier := project["allViews"]["edges"]:
        view.id = earlier[0]["node"]["id"]
    upsert_view2(view)
    return name


def _server_with_login() -> str:
    """The server's URL, if there is a key for it.

    Without one `wandb.Api` would prompt, and `wandb.login` sees none under WANDB_MODE=offline.
    """
    try:
        server = wandb_setup.singleton().settings.base_url
        login = wbauth.authenticate_session(host=server, source="ced", prompt=False, update_session=False)
    except (wandb.Error, ValueError) as error:
        raise UserError(
            f"W&B's settings are not valid ({error}). Correct the WANDB_ variable, or run `wandb login "
            "--relogin`."
        ) from None
    if not login:
        raise UserError(f"there is no W&B key for {server}. Run `wandb login`, or set WANDB_API_KEY.")
    return server


def _explain(error: Exception, server: str) -> str:
    cause = error.__cause__ if isinstance(error.__cause__, WandbApiFailedError) else error
    status = getattr(getattr(cause, "response", None), "http_status", None)
    if status == HTTPStatus.UNAUTHORIZED:
        return f"{server} refused the W&B key. Run `wandb login --relogin`, or correct WANDB_API_KEY."
    if status in (HTTPStatus.FORBIDDEN, HTTPStatus.OK):  # GraphQL reports its own errors with a 200.
        return f"{server} refused the dashboard ({cause}). Use a key that may write to the project."
    return f"W&B does not answer at {server} ({cause}). Check the network and WANDB_BASE_URL, and try again."
