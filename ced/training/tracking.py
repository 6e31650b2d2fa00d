"""Mirroring a run's history to Weights & Biases. The files are the record, so no failure here is fatal."""

import json
import logging
import math
import os
import re
import shlex
import shutil
import sys
import threading
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from ced.config.schema import Settings
from ced.errors import RunStopped
from ced.files import Json, digest

logger = logging.getLogger(__name__)

_START_SECONDS = 30
_FINISH_SECONDS = 30
_FINISH_SECONDS_AFTER_CTRL_C = 2
# The client retries even a deleted run's refusal, by default for longer than the limits above.
_RETRIES: Json = {"x_graphql_retry_max": 3, "x_graphql_retry_wait_max_seconds": 1}
_DELETED = "previously created and deleted"
# The client asks for the last row too, but does not pass it on.
_RESUME_STATUS = """
query RunResumeStatus($project: String, $entity: String, $name: String!) {
  model(name: $project, entityName: $entity) { bucket(name: $name, missingOk: true) { historyTail stopped } }
}"""
_MAX_GROUP_LENGTH = 128
_OFFLINE_RUNS = "wandb/offline-run-*"
# Variables that name this host, its files or its processes.
_LOCAL_VARIABLE = re.compile(
    r".*_(DIR|FILE|PATHS?|ROOT|EXECUTABLE|PID)|WANDB_(SERVICE|HOST|PROGRAM.*|SETTINGS_SYSTEM)"
)

# What a run has besides its settings and history. The dashboard's panels name these.
SETTING = "setting"
STATUS = "status"
FINAL_DEV_F1 = "final/dev_f1"
FINAL_TEST_F1 = "final/test_f1"


class Tracker:
    """A context with one W&B run. A resumed run sends only the rows that follow the server's last one.

    `setting` is the name that the run shares with its repeats in other orders and seeds. Leaving through
    `GeneratorExit` means that a scheduler has stopped the run, and through `RunStopped` that the user has.
    Neither is a failure.
    """

    def __init__(
        self,
        folder: Path,
        run_id: str,
        name: str,
        settings: Settings,
        setting: str | None = None,
        sweep_id: str | None = None,
    ):
        self._folder, self._id, self._name, self._settings = folder, run_id, name, settings
        self._setting, self._sweep_id = setting or name, sweep_id
        self._is_finished = False
        self._run: Any = None
        self._last_sent = (0.0, 0.0)
        self._stop_pressed = threading.Event()

    def __enter__(self) -> "Tracker":
        mode: str = self._settings.wandb.mode
        if mode == "online":
            mode = os.environ.get("WANDB_MODE") or mode
        if mode == "disabled":
            return self
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        # An offline run cannot be continued. The new run gets the whole history, and replaces it.
        for superseded in list(self._folder.glob(_OFFLINE_RUNS)):
            shutil.rmtree(superseded, ignore_errors=True)
        if mode == "online":
            with harmless("W&B cannot be reached, so this run logs offline"):
                self._start_online()
        if self._run is None:
            with harmless("W&B did not start, so this run is only in its folder"):
                # After a failed start, W&B holds that id as in use.
                self._init(id=f"{self._id}-offline", mode="offline")
        # A continued run inherits its summary, which may say "stopped".
        self._update_summary({STATUS: "unfinished"})
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        is_stopped = kind in (GeneratorExit, RunStopped)
        if is_stopped and not self._is_finished:
            self._update_summary({STATUS: "stopped"})
        if self._run:
            failed = kind is not None and not is_stopped
            finishing = threading.Thread(target=self._finish, args=[failed], daemon=True)
            finishing.start()
            finishing.join(_FINISH_SECONDS_AFTER_CTRL_C if kind is KeyboardInterrupt else 2 * _FINISH_SECONDS)

    def mirror(self, history: list[Json]) -> None:
        """Send the rows that W&B does not have yet."""
        if not self._run:
            return
        with harmless("W&B missed some metrics, which history.jsonl still has"):
            for row in history[bisect_right(history, self._last_sent, key=_position) :]:
                self._last_sent = _position(row)
                self._run.log(row)

    def raise_if_stopped(self) -> None:
        if self._stop_pressed.is_set():
            raise RunStopped(
                "the run was stopped in W&B. Its finished tasks are kept, and the same --out resumes."
            )

    def summarize(self, result: Json) -> None:
        """Only a finished run gets final scores, so no panel can rank a stopped one by an early task's F1."""
        self._is_finished = True
        scores = {FINAL_DEV_F1: result["dev_f1"][-1], FINAL_TEST_F1: result["test_f1"][-1]}
        self._update_summary({STATUS: "finished", "candidates": result["candidates"], **scores})

    def _update_summary(self, values: Json) -> None:
        if self._run:
            with harmless("W&B missed the run's summary, which its folder still has"):
                self._run.summary.update(values)

    def _finish(self, failed: bool) -> None:
        files = shlex.quote(str(Path(self._run.dir).parent))
        command = f"wandb sync {files} --include-online"
        with harmless(f"W&B may lack the last metrics, which `{command}` uploads"):
            self._run.finish(exit_code=int(failed))

    def _start_online(self) -> None:
        import wandb

        if not wandb.login(prompt=False, verify=False):
            return
        # W&B never takes a deleted run's id again, and may stop a stopped run again. Either gets a successor.
        for attempt in count(1):
            run_id = self._id if attempt == 1 else f"{self._id}-{attempt}"
            if (stored := self._stored_run(run_id)).get("stopped"):
                continue
            try:
                self._init(id=run_id, mode="online", resume="allow")
                break
            except wandb.Error as error:
                if _DELETED not in str(error):
                    raise
        # Neither the summary nor the step tells this: the summary can be ahead of the history, and a task
        # that is learnt again can take another number of epochs.
        if tail := json.loads(stored.get("historyTail") or "[]"):
            self._last_sent = _position(json.loads(tail[-1]))
        logger.info("W&B: %s", self._run.url)

    def _stored_run(self, run_id: str) -> Json:
        """What the server says of the run, or nothing if it has none of this id. This waits out an outage."""
        import wandb
        from wandb.apis.public.service_api import ServiceApi  # `wandb.Api` would log in again, and say so.

        login, names = wandb.setup().settings, self._settings.wandb
        place = {"project": names.project, "entity": names.entity or login.entity, "name": run_id}
        answer: Json = ServiceApi(login, _START_SECONDS).execute_graphql(_RESUME_STATUS, place)
        return (answer.get("model") or {}).get("bucket") or {}

    def _init(self, **options: Any) -> None:
        import wandb

        names = self._settings.wandb
        self._run = wandb.init(
            name=self._name,
            dir=self._folder,
            project=names.project,
            entity=names.entity,
            group=names.group and group_name(names.group),
            config=self._settings.nested() | {SETTING: self._setting},
            reinit="create_new",
            settings=wandb.Settings(
                console="off",  # Capturing the console would take it from a debugger.
                silent=True,
                sweep_id=self._sweep_id,  # With WANDB_SWEEP_ID, W&B would take the run for an agent's.
                init_timeout=_START_SECONDS,
                finish_timeout=_FINISH_SECONDS,
                finish_timeout_raises=True,
                stop_fn=self._stop_pressed.set,  # By default it sends SIGINT, which a Ray worker ignores.
                **_RETRIES,
            ),
            **options,
        )
        self._run.define_metric("eval/*", step_metric="task")
        for section in ("loss", "weight", "train"):
            self._run.define_metric(f"{section}/*", step_metric="epoch")


def _position(row: Json) -> tuple[float, float]:
    """A row's place in the history, in which a task's scores follow its epochs."""
    return row.get("task", 0), row.get("epoch", math.inf)


def group_name(name: str) -> str:
    """The name as W&B accepts it. A long one ends in a hash, so that two groups stay apart."""
    return name if len(name) <= _MAX_GROUP_LENGTH else f"{name[: _MAX_GROUP_LENGTH - 9]}-{digest(name)[:8]}"


def credentials() -> dict[str, str]:
    """The environment variables with which a process on another host logs as this one would."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("WANDB_") and not _LOCAL_VARIABLE.fullmatch(name)
    }
    netrc_files = [os.environ.get("NETRC") or "~/.netrc", "~/_netrc"]
    # Importing wandb takes seconds, and with no key it has nothing to add.
    if variables.get("WANDB_API_KEY") or any(Path(file).expanduser().exists() for file in netrc_files):
        with harmless("W&B's login could not be read, so trials on other hosts may log offline"):
            variables |= _stored_login()
    return variables


def _stored_login() -> dict[str, str]:
    """What `wandb login` and `wandb offline` keep in files. A key must travel with the server it is for."""
    from wandb.sdk import wandb_setup
    from wandb.sdk.lib import wbauth

    settings = wandb_setup.singleton().settings  # The public `wandb.setup()` also starts a process.
    login = {
        "WANDB_API_KEY": os.environ.get("WANDB_API_KEY") or wbauth.read_netrc_auth(host=settings.base_url),
        "WANDB_BASE_URL": settings.base_url,
        "WANDB_ENTITY": settings.entity,
        "WANDB_MODE": None if settings.mode == "online" else settings.mode,
    }
    return {name: value for name, value in login.items() if value}


def end_wandb_service() -> None:
    """Only for a process that is ours: it also ends any W&B run of the caller's."""
    if wandb := sys.modules.get("wandb"):
        # W&B waits for its helper process without limit, and the helper can miss the order to end.
        teardown = harmless("W&B did not shut down cleanly")(wandb.teardown)
        ending = threading.Thread(target=teardown, daemon=True)
        ending.start()
        ending.join(_FINISH_SECONDS)


def explain_syncing(folder: Path, run_folders: str = "") -> None:
    """Say how to upload the offline runs, if there are any, in the run folders that match the pattern."""
    pattern = run_folders + _OFFLINE_RUNS
    if any(folder.glob(pattern)):
        command = f"wandb sync {shlex.quote(str(folder))}/{pattern}"
        logger.info("W&B logged offline. To upload, run `wandb login` and then: %s", command)


@contextmanager
def harmless(consequence: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("%s (%s: %s).", consequence, type(error).__name__, str(error).rstrip("."))
