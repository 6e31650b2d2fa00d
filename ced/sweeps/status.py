"""`ced status`: where a sweep stands, from its folder alone."""

import time

from ced.errors import UserError
from ced.files import Json
from ced.sweeps.analysis import standings
from ced.sweeps.begun import begun_identities
from ced.sweeps.space import name_of
from ced.sweeps.storage.sweep_folder import SweepFolder


def sweep_status(folder: SweepFolder) -> Json:
    if not (manifest := folder.checked_manifest()):
        raise UserError(f"{folder} holds no sweep. Give the folder that `ced sweep` has as --out.")
    note, is_live = folder.storage.last_driver()
    news, begun = note if note and is_live else {}, set(begun_identities(folder.storage))

    trials = []
    for (identity, values), outcome in zip(
        manifest["trials"].items(), folder.outcomes_of(manifest["trials"]), strict=True
    ):
        tasks = manifest.get("tasks", {}).get(identity)
        trial = {"name": name_of(values) or identity, "values": values, "tasks": tasks} | outcome
        if outcome["status"] == "pending":
            trial |= place_of(identity, news, is_live, identity in begun)
        trials.append(trial)

    unproposed = manifest.get("unproposed", 0)
    if is_live or note:
        state = "running" if is_live else "dead"
    elif (
        unproposed
        or "damage" in manifest
        or any(trial["status"] in ("queued", "interrupted", "damaged") for trial in trials)
    ):
        state = "interrupted"
    else:
        state = "ended"
    now = time.time()
    return {
        "folder": str(folder),
        "axes": manifest["axes"],
        "state": state,
        "driver": note
        and {"host": note["host"], "pid": note["pid"], "silent_for": max(0, now - note["seen"])},
        "trials": trials,
        "unproposed": unproposed,
        "seconds_left": news.get("ends") and max(0, news["ends"] - now),
        **standings(trials),
    }


def place_of(identity: str, news: Json, is_live: bool, has_begun: bool) -> Json:
    """The status of a trial that has not ended. `news` is the note of a live driver, or else empty."""
    if place := news.get("running", {}).get(identity):
        return {"status": "running", "node": place["node"], "task": place["task"]}
    will_run = is_live and identity not in news.get("left_out", ())
    return {"status": "interrupted" if has_begun and not will_run else "queued"}


def stop_detail(outcome: Json) -> str:
    who, scores = "by ASHA" if outcome["stopped_by"] == "asha" else "in W&B", outcome["dev_f1"]
    return f"{who} after task {len(scores)}, at dev F1 {scores[-1]:.2f}" if scores else f"{who} during task 1"
