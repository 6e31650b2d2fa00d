"""The tables that the commands end with."""

from collections import Counter
from itertools import groupby
from pathlib import Path

from rich import filesize

from ced.console import print_table, printable, show_value, stacked
from ced.data.candidates import RULES, scoring_note
from ced.data.findings import FLAWS
from ced.files import Json
from ced.model.encoder_spec import FEATURE_VERSION

_CACHE_STATES = {
    "outdated": "from an earlier release, and no longer used",
    "unfinished": "being written, or left by a killed run",
    "damaged": "damaged, and encoded again when needed",
    "unreadable": "you may not read it",
}


def print_run(result: Json) -> None:
    rows = [
        [task["task"], len(task["types"]), task["epochs"], f"{task['dev']['f1']:.2f}"]
        + [f"{task['test'][measure]:.2f}" for measure in ("precision", "recall", "f1")]
        for task in result["tasks"]
    ]
    print_table(["task", "new types", "epochs", "dev F1", "test P", "test R", "test F1"], rows)
    for key in ("backward_transfer", "forward_transfer"):
        if result[key] is not None:
            print(f"{key.replace('_', ' ').capitalize()}: {result[key]:+.2f}")
    print(scoring_note(result["candidates"]))


def print_trials(summary: Json) -> None:
    axes = summary["axes"]
    print_table([*map(stacked, axes), "status"], ([*_cells(t, axes), t["status"]] for t in summary["trials"]))
    resources = summary["resources"]
    ranks, gpu, at_once = resources["ranks"], resources["gpu"], resources["at_once"]
    gpus = f"{ranks} GPU if the cluster has any" if gpu is None else f"{gpu:g} GPU"
    room = "" if at_once is None else f" This machine runs {at_once} at once."
    print(f"Each trial takes {resources['cpu']:g} CPU and {gpus}, in {ranks} process(es).{room}")


def print_ranking(summary: Json) -> None:
    if stopped := sum(trial["status"] == "stopped" for trial in summary["trials"]):
        print(
            f"ASHA stopped {stopped} trial(s), whose settings are not ranked. scheduler=none finishes them."
        )
    if not (ranking := summary["ranking"]):
        return
    axes = [key for key in summary["axes"] if any(key in setting["values"] for setting in ranking)]
    rows = (
        [
            rank,
            *_cells(setting, axes),
            len(setting["folders"]),
            f"{setting['dev_f1']:.2f}",
            f"{setting['test_f1']:.2f}",
        ]
        for rank, setting in enumerate(ranking, start=1)
    )
    print_table(["rank", *map(stacked, axes), "runs", "dev\nF1", "test\nF1"], rows)
    rules = list(dict.fromkeys(setting["candidates"] for setting in ranking))
    for rule in rules:
        ranks = [str(n) for n, setting in enumerate(ranking, start=1) if setting["candidates"] == rule]
        print(f"Rank {', '.join(ranks)}: " * (len(rules) > 1) + scoring_note(rule))
    best = ranking[0]
    print(f"Best on dev after the last task: dev F1 {best['dev_f1']:.2f}, test F1 {best['test_f1']:.2f}, in")
    print("\n".join(f"  {folder}" for folder in best["folders"]))
    print(f"Its best model on dev is {summary['best_model']}")


def print_check(report: Json) -> None:
    from ced.data.corpus import name_some  # Not for `ced --help`, as it loads NumPy.

    print(f"Format: {', '.join(report['formats']) or 'unknown'}")
    for reading in report["readings"]:
        print(printable("{file}: {reading}".format(**reading)))
    if sample := report["sample"]:
        events = ", ".join("{trigger!r} is {type}".format(**event) for event in sample["events"])
        print(printable(f"A sentence as it is read: {sample['text']:.300} ({events:.300})"))
    if splits := report["splits"]:
        for name, split in splits.items():
            print(printable(f"{name}: {split['origin']}"))
        print()
        columns = ["documents", "sentences", "mentions", "negatives"]
        rows = (
            [name, *(f"{s[c]:,}" for c in columns), f"{s['coverage']:.1f}%"] for name, s in splits.items()
        )
        print_table(["split", *columns, "coverage"], rows)
        print(f"\nCandidates are {RULES[report['candidates']]}.")
        print("Coverage is the share of gold triggers that a model could find in raw text.\n")
        print_table(["type", *splits], ([name, *counts.values()] for name, counts in report["types"].items()))
        print()
        if reason := report.get("not_split"):
            print(printable(f"`ced learn` can use it, but `ced train` cannot: {reason}"))
        for shared in report["shared_documents"]:
            pair, documents = " and ".join(shared["splits"]), shared["documents"]
            print(printable(f"{pair} share {len(documents)} document(s): {name_some(documents)}"))
    for flaw in report["flaws"]:
        print(printable("{file}:{line}: {kind}: {detail}".format(**flaw)))
    counts = Counter(flaw["kind"] for flaw in report["flaws"])
    for kind, count in counts.items():
        print(f"{count} {FLAWS.get(kind, 'record(s) are broken; the counts leave them out')}.")
    if "stopped_by" in report:
        print(printable(f"Nothing was counted: {report['stopped_by']}"))
    if not counts:
        print("No flaws.")


def print_findings(findings: list[Json]) -> None:
    for node, own in groupby(findings, lambda finding: finding["node"]):
        print(printable(node))
        for finding in own:
            status = finding["status"].replace("failed", "FAILED")
            print(f"  {status:8} {finding['check']:14} {printable(finding['detail'])}")


def print_cache(summary: Json) -> None:
    def cells(table: Json) -> list[str]:
        size_and_use = [_size([table]), table["last_used"][:16].replace("T", " ")]
        if table["state"] != "ready":
            name, note = Path(table["file"]).name, _CACHE_STATES[table["state"]]
            return [name, *"----", *size_and_use, table.get("kept_because", note)]
        version = table["feature_version"]
        note = "" if version == FEATURE_VERSION else f"for runs and models of feature version {version}"
        return [
            table["corpus"] or "-",
            f"{table['spans']:,}",
            f"{table['encoder']} ({table['revision'][:7]})",
            ", ".join(map(str, table["layers"])),
            table["precision"],
            *size_and_use,
            table.get("kept_because", note),
        ]

    tables, folder = summary["tables"], printable(summary["folder"])
    if removed := summary["removed"]:
        print(f"Removed {len(removed)} table(s), {_size(removed)}.")
    if not tables:
        print(f"The cache in {folder} is empty.")
        return
    headings = ["corpus", "spans", "encoder", "layers", "precision", "size", "last use", ""]
    print_table(headings, map(cells, tables), left=(0, 2, 3, 4, 6, 7))
    ending = " are kept." if "kept_because" in tables[0] else ". `ced cache --clear` removes them."
    print(f"{len(tables)} table(s), {_size(tables)}, in {folder}{ending}")


def _size(tables: list[Json]) -> str:
    return filesize.decimal(sum(table["bytes"] for table in tables))


def _cells(row: Json, axes: list[str]) -> list[str]:
    return [show_value(row["values"].get(key, "-")) for key in axes]
