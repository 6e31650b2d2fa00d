"""What `ced sweep` and `ced status` print. Those commands import it late, to keep `ced --help` quick."""

from collections import Counter
from datetime import timedelta

from ced.console import print_table, printable, show_value, stacked
from ced.data.candidates import scoring_note
from ced.files import Json
from ced.sweeps.analysis import tie_note
from ced.sweeps.effects import Effect
from ced.sweeps.space import name_of
from ced.sweeps.status import stop_detail

_STATUSES = ("running", "queued", "interrupted", "damaged", "failed", "stopped", "finished")
_MAX_ROWS_OF_A_STATUS = 20


def print_trials(summary: Json) -> None:
    axes = summary["axes"]
    print_table([*map(stacked, axes), "status"], ([*_cells(t, axes), t["status"]] for t in summary["trials"]))
    if summary["unproposed"]:
        print(f"The search will propose {summary['unproposed']:,} more trial(s) from their scores.")
    resources = summary["resources"]
    ranks, gpu, at_once = resources["ranks"], resources["gpu"], resources["at_once"]
    gpus = f"{ranks} GPU if the cluster has any" if gpu is None else f"{gpu:g} GPU"
    room = "" if at_once is None else f" This machine runs {at_once} at once."
    print(f"Each trial takes {resources['cpu']:g} CPU and {gpus}, in {ranks} process(es).{room}")


def print_estimate(summary: Json) -> None:
    rows = [
        [
            f"scheduler={name}" + " (this sweep)" * (name == summary["scheduler"]),
            f"{own['tasks']:,}",
            f"{own['trial_hours']:,.2f}",
            f"{own['hours']:,.2f}",
            f"{own['bytes'] / 1e9:,.2f}",
        ]
        for name, own in (("none", summary["estimate"]["whole"]), ("asha", summary["estimate"]["raced"]))
        if own
    ]
    print_table(["", "tasks", "trial\nhours", "hours\nin all", "disk,\nGB"], rows, left=(0,))
    resources = summary["resources"]
    print(f"That is for {resources['at_once']} trial(s) at once, if no task stops before its last epoch.")
    if resources["ranks"] > 1:
        print("One rank was timed, so a trial of several may be faster.")
    elif 0 < resources["gpu"] < 1:
        print("A trial was timed alone on its GPU, so trials that share one may be slower.")


def print_ranking(summary: Json) -> None:
    if stopped := sum(trial.get("stopped_by") == "asha" for trial in summary["trials"]):
        print(f"The race stopped {stopped} trial(s), which are not ranked. scheduler=none finishes them.")
    if stopped := sum(trial.get("stopped_by") == "user" for trial in summary["trials"]):
        print(f"{stopped} trial(s) were stopped in W&B, and are not ranked. The same --out resumes them.")
    _print_outdated(summary)
    ranking, outdated = summary["ranking"], summary["outdated"]
    if not (ranking or outdated):
        return
    axes = [key for key in summary["axes"] if any(key in setting["values"] for setting in ranking + outdated)]
    places = [(_place(setting, ranking), setting) for setting in ranking]
    places += [("bound", setting) for setting in summary["bounds"]]
    places += [("outdated", setting) for setting in outdated]
    rows = (
        [
            place,
            *_cells(setting, axes),
            setting["runs"],
            f"{setting['dev_f1']:.2f}",
            "tied" if setting["tied"] and setting["rank"] > 1 and place[0].isdigit() else "",
            f"{setting['test_f1']:.2f}",
        ]
        for place, setting in places
    )
    print_table(["rank", *map(stacked, axes), "runs", "dev\nF1", "", "test\nF1"], rows)
    if not ranking:
        return
    if any(setting["runs"] < len(setting["folders"]) for setting in ranking):
        print("The settings differ in their orders or seeds, and are ranked on those that all have.")
    rules = list(dict.fromkeys(setting["candidates"] for setting in ranking))
    for rule in rules:
        ranks = [_place(setting, ranking) for setting in ranking if setting["candidates"] == rule]
        print(f"Rank {', '.join(ranks)}: " * (len(rules) > 1) + scoring_note(rule))
    _print_effects(summary["effects"])
    _print_comparisons(ranking)
    best = ranking[0]
    interval = (
        " (95% interval {:.2f} to {:.2f})".format(*best["test_interval"]) if best["test_interval"] else ""
    )
    scores = f"dev F1 {best['dev_f1']:.2f}, test F1 {best['test_f1']:.2f}{interval}"
    print(f"Best on dev after the last task: {scores}, in")
    print("\n".join(f"  {printable(folder)}" for folder in best["folders"]))
    print(f"Its best model on dev is {printable(summary['best_model'])}")
    if summary.get("best_config"):
        print(f"Its settings are in {printable(summary['best_config'])}, which `ced train` takes.")
    _print_caveats(ranking)


def _place(setting: Json, ranking: list[Json]) -> str:
    """A setting's rank. Among several comparisons, 2.1 is the best of the second."""
    return f"{setting['comparison']}." * (ranking[-1]["comparison"] > 1) + str(setting["rank"])


def _print_comparisons(ranking: list[Json]) -> None:
    if (count := ranking[-1]["comparison"]) > 1:
        print(
            f"The settings form {count} comparisons, which differ in corpus, tasks, negatives or shots and "
            "are ranked apart. The best below is that of the first."
        )


def _print_caveats(ranking: list[Json]) -> None:
    rivals = [setting for setting in ranking if setting["comparison"] == 1]
    if note := tie_note([setting["tied"] for setting in rivals], ranking[0]["covers_documents"]):
        print(note)
    if ranks := [_place(setting, ranking) for setting in ranking if setting["unlearnt_tasks"]]:
        print(f"Warning: a run left a task unlearnt at rank {', '.join(ranks)}. `ced report` shows which.")


def _print_effects(effects: list[Json]) -> None:
    has_methods, rows = len({own["method"] for own in effects}) > 1, []
    for own in effects:
        effect = Effect.of(own)
        change = (
            "{:.2f} ({:.2f} to {:.2f})".format(own["change"], *effect.interval) if effect.interval else "-"
        )
        rows.append(
            [
                f"{own['method']}: " * has_methods + effect.axis,
                change,
                effect.shown_region or "-",
                effect.finding,
            ]
        )
    if any(own["interval"] for own in effects):
        print()
        print_table(["axis", "change in dev F1\n(95% interval)", "best region", ""], rows, left=(0, 2, 3))
        print()


def print_status(summary: Json) -> None:
    trials, counts = summary["trials"], Counter(trial["status"] for trial in summary["trials"])
    rows: list[list[str]] = []
    for status in _STATUSES:
        own = [trial for trial in trials if trial["status"] == status]
        own.sort(key=lambda trial: -trial["dev_f1"][-1] if trial.get("dev_f1") else 0)
        shown = own if status in ("running", "damaged", "failed") else own[:_MAX_ROWS_OF_A_STATUS]
        rows += [[status, trial["name"], _detail(trial)] for trial in shown]
        rows += [[status, f"and {len(own) - len(shown):,} more", ""]] * (len(own) > len(shown))
    print_table(["status", "trial", ""], rows, left=(0, 1, 2))

    parts = [f"{counts[status]:,} {status}" for status in _STATUSES if counts[status]]
    parts += [f"{summary['unproposed']:,} still to be proposed"] * bool(summary["unproposed"])
    print(f"{len(trials) + summary['unproposed']:,} trial(s): {', '.join(parts)}.")
    _print_outdated(summary)
    if summary["ranking"]:
        _print_comparisons(summary["ranking"])
        best = summary["ranking"][0]
        name = name_of(best["values"])
        print(printable(f"Best so far: {name or 'the one setting'}, with dev F1 {best['dev_f1']:.2f}."))
        _print_caveats(summary["ranking"])
        _print_effects(summary["effects"])
    print(printable(_state(summary)))


def _print_outdated(summary: Json) -> None:
    if count := sum(trial.get("outdated", False) for trial in summary["trials"]):
        print(
            f"{count:,} trial(s) have outdated features, so their settings are not ranked. To run one again, "
            "move its folder out of trials/."
        )


def _detail(trial: Json) -> str:
    match trial["status"]:
        case "running":
            return f"task {trial['task']} of {trial['tasks']}, on {trial['node']}"
        case "finished":
            note = f", outdated, in {trial['folder']}" if trial.get("outdated") else ""
            return f"dev F1 {trial['dev_f1'][-1]:.2f}{note}"
        case "stopped":
            return stop_detail(trial)
    return trial.get("error", "")


def _state(summary: Json) -> str:
    driver, left = summary["driver"], summary["seconds_left"]
    who = f"process {driver['pid']} on {driver['host']}" if driver else "its driver"
    match summary["state"]:
        case "running" if left is None:
            return f"The sweep is running, under {who}. The time left is not known until a task has ended."
        case "running":
            return f"The sweep is running, under {who}. The time left is about {_duration(left)}."
        case "dead":
            return (
                f"The sweep is dead: {who} was last heard from {_duration(driver['silent_for'])} ago. "
                "The same `ced sweep` command resumes it."
            )
        case "interrupted":
            return "The sweep is not running. The same `ced sweep` command resumes it."
    return "The sweep has ended."


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _cells(row: Json, axes: list[str]) -> list[str]:
    return [show_value(row["values"].get(key, "-")) for key in axes]
