"""The tables that the commands end with."""

from collections import Counter
from itertools import groupby
from pathlib import Path

import yaml
from rich import filesize

from ced.console import print_table, printable
from ced.data.candidates import RULES, scoring_note
from ced.data.readers.flaws import FLAWS
from ced.data.score import MIN_MENTIONS, Score
from ced.files import Json
from ced.models.recipe import FEATURE_VERSION

_CACHE_STATES = {
    "outdated": "from an earlier release, and no longer used",
    "unfinished": "being written, or left by a killed run",
    "damaged": "damaged, and encoded again when needed",
    "unreadable": "you may not read it",
}


def print_plan(manifest: Json) -> None:
    """Print a run's settings, as a config file that gives the same run."""
    print(yaml.safe_dump(manifest["config"], default_flow_style=False, sort_keys=False), end="")


def print_run(result: Json) -> None:
    from ced.training.run_folder import UNLEARNT_F1, StoredResult  # Not for `ced --help`.

    stored = StoredResult.model_validate(result)

    def row(task: Json) -> list[object]:
        dev, test = Score.of(task["dev"]), Score.of(task["test"])
        shares = (
            f"{share:.2f}" if test.gold >= MIN_MENTIONS else "-" for share in (test.precision, test.recall)
        )
        parts = (
            f"{s.f1:.2f}" if s.gold >= MIN_MENTIONS else "-" for s in stored.new_and_old(task["task"] - 1)
        )
        return [task["task"], len(task["types"]), task["epochs"], dev.shown, *shares, test.shown, *parts]

    headings = ["task", "new types", "epochs", "dev F1", "test P", "test R", "test F1", "on new", "on old"]
    print_table(headings, map(row, result["tasks"]))
    if tasks := stored.unlearnt_tasks:
        print(
            f"Warning: task {', '.join(map(str, tasks))} was not learnt, as test F1 on its new types was "
            f"below {UNLEARNT_F1}. That inflates backward transfer. Try more train.epochs or a higher "
            "train.learning_rate."
        )
    if result["tasks"][-1]["test"]["gold"] < MIN_MENTIONS:
        print(f"A score needs {MIN_MENTIONS} mentions in its split. Label more text to get one.")
        return
    print("In brackets is each F1's 95% interval. The last columns are test F1 on the new and the old types.")
    for key in ("backward_transfer", "forward_transfer"):
        if result[key] is not None:
            print(f"{key.replace('_', ' ').capitalize()}: {result[key]:+.2f}")
    print(scoring_note(result["candidates"]))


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
