"""The commands that use, change or deploy a stored model."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

import ced
from ced.cli import model_tables
from ced.cli.running import Overrides, explaining
from ced.files import Json

Model = Annotated[Path, typer.Argument(metavar="MODEL")]
TextAndOverrides = Annotated[list[str] | None, typer.Argument(metavar="[FILE | -] [key=value ...]")]
Threshold = Annotated[
    float | None,
    typer.Option(metavar="0..1", help="The least probability of an event's type. Lower finds more events."),
]
TextField = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The column of a table, or the key of JSON lines, that holds the text."
    ),
]
Paragraphs = Annotated[
    bool, typer.Option("--paragraphs", help="The text is hard-wrapped: only a blank line ends a paragraph.")
]
Format = Annotated[
    str, typer.Option(metavar="jsonl|label-studio", help="label-studio writes tasks with pre-annotations.")
]


def predict(
    model: Model,
    arguments: TextAndOverrides = None,
    submission: Annotated[
        Path | None, typer.Option(metavar="ZIP", help="Write MAVEN's leaderboard file for its test FILE.")
    ] = None,
    threshold: Threshold = None,
    text_field: TextField = None,
    paragraphs: Paragraphs = False,
    format: Format = "jsonl",
) -> None:
    """Find the events in lines of text, a table, a folder or a corpus. Writes a JSON line for each."""
    file, overrides = _file_and_overrides(arguments)
    if submission:
        if threshold is not None:
            raise ced.UserError("--submission gives the model's own decisions. Leave out --threshold.")
        ced.write_submission(model, file or "-", overrides, out=submission)
        return
    options: Json = {"text_field": text_field, "paragraphs": paragraphs, "format": format}
    _write(ced.predict(model, _source(file), overrides, threshold=threshold, **options), format)


def evaluate(
    model: Model,
    corpus: Annotated[Path, typer.Argument(metavar="CORPUS")],
    overrides: Overrides = None,
    mode: Annotated[
        str | None,
        typer.Option(metavar="candidates|text", help="By default candidates, if the corpus lists them."),
    ] = None,
    threshold: Threshold = None,
    errors: Annotated[bool, typer.Option("--errors", help="List each wrong span in its sentence.")] = False,
) -> None:
    """Score a model by type, on a corpus's candidates or end to end from its text."""
    result = ced.evaluate(model, corpus, overrides or [], mode=mode, threshold=threshold, errors=errors)
    model_tables.print_evaluation(result)


def learn(
    model: Model,
    out: Annotated[Path, typer.Option(metavar="NEW_MODEL", help="The folder for the new model.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[CORPUS] [key=value ...]")] = None,
    check: Annotated[
        Path | None, typer.Option(metavar="CORPUS", help="Score the old types on this, before and after.")
    ] = None,
    fully_labelled: Annotated[
        bool, typer.Option("--fully-labelled", help="Whatever the corpus does not label is no event.")
    ] = False,
    background: Annotated[
        Path | None, typer.Option(metavar="TEXT", help="Unlabelled text for the model to remember.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Write the model even if a type gets worse.")
    ] = False,
) -> None:
    """Teach a model new types, more of those it knows, and corrections. It needs none of the old data."""
    corpus, overrides = _file_and_overrides(arguments)
    learnt = ced.learn(
        model,
        corpus,
        overrides,
        out=out,
        check=check,
        background=background,
        fully_labelled=fully_labelled,
        force=force,
    )
    model_tables.print_learnt(learnt)


def types(
    model: Model,
    overrides: Overrides = None,
    rename: Annotated[list[str] | None, typer.Option(metavar="TYPE=NAME", help="Repeatable.")] = None,
    merge: Annotated[
        list[str] | None, typer.Option(metavar="TYPE=OTHER", help="Make TYPE a part of OTHER. Repeatable.")
    ] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="TYPE", help="Repeatable.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="NEW_MODEL", help="The folder for the new model.")
    ] = None,
) -> None:
    """List a model's types with their counts; or rename, merge and remove types, into a new model."""
    known = list(ced.types(model, overrides or [])["types"]) if rename or merge else []
    renamed, merged = _pairs("--rename", rename or [], known), _pairs("--merge", merge or [], known)
    model_tables.print_types(
        ced.types(model, overrides or [], rename=renamed, merge=merged, remove=remove or [], out=out)
    )


def suggest(
    model: Model,
    arguments: TextAndOverrides = None,
    count: Annotated[int, typer.Option(metavar="N", help="The most sentences to pick.")] = 20,
    type: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="Pick for this type alone.")
    ] = None,
    text_field: TextField = None,
    paragraphs: Paragraphs = False,
    format: Format = "jsonl",
) -> None:
    """Pick the sentences of a text that are most worth labelling. Writes a JSON line for each."""
    file, overrides = _file_and_overrides(arguments)
    options: Json = {"text_field": text_field, "paragraphs": paragraphs, "format": format}
    _write(ced.suggest(model, _source(file), overrides, count=count, type=type, **options), format)


def _write(records: Iterable[Json], format: str) -> None:
    """Label Studio imports one array. It is closed after an error too, so that what came can be used."""
    lines = map(_json_line, records)
    if format == "jsonl":
        for line in lines:
            print(line, flush=True)
        return
    print("[")
    try:
        for number, line in enumerate(lines):
            print("," * bool(number) + line, flush=True)
    finally:
        print("]")


def _json_line(record: Json) -> str:
    """JSON has no NaN or infinity, so those become null. A date or the like becomes a string."""
    try:
        return json.dumps(record, default=str, allow_nan=False)
    except ValueError:
        return json.dumps(json.loads(json.dumps(record, default=str), parse_constant=lambda _: None))


def _file_and_overrides(arguments: list[str] | None) -> tuple[str | None, list[str]]:
    overrides = list(arguments or [])
    names_file = overrides and ("=" not in overrides[0] or Path(overrides[0]).exists())
    return overrides.pop(0) if names_file else None, overrides


def _source(file: str | None) -> Path | BinaryIO:
    return Path(file) if file and file != "-" else sys.stdin.buffer


def _pairs(option: str, given: list[str], known: list[str]) -> dict[str, str]:
    """A type's own name may hold an equals sign."""
    pairs: dict[str, str] = {}
    for text in given:
        if "=" not in text:
            raise ced.UserError(f"{option} takes two names with = between them, as in {option} Hire=Employ.")
        fitting = [name for name in known if text.startswith(f"{name}=")]
        name = max(fitting, key=len, default=text.partition("=")[0])
        if name.strip() in pairs:
            raise ced.UserError(f"{option} is given twice for {name!r:.80}. Choose one.")
        pairs[name.strip()] = text[len(name) + 1 :].strip()
    return pairs


def export(
    model: Model,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the exported model.")],
    overrides: Overrides = None,
    precision: Annotated[str, typer.Option(metavar="int8|float32")] = "int8",
    check: Annotated[
        Path | None, typer.Option(metavar="TEXT", help="Compare the predictions on this text or corpus.")
    ] = None,
) -> None:
    """Write a model as ONNX, which predicts faster and needs no torch."""
    model_tables.print_export(ced.export(model, overrides or [], out=out, precision=precision, check=check))


def serve(
    model: Model,
    overrides: Overrides = None,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other hosts in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free port.")] = 8000,
    max_bytes: Annotated[int, typer.Option(metavar="N", help="The largest body of a request.")] = 100_000,
    max_queue: Annotated[int, typer.Option(metavar="N", help="The most requests that may wait.")] = 256,
) -> None:
    """Answer HTTP: POST /predict, GET /health, and a page about them at /docs."""
    ced.serve(model, overrides or [], host=host, port=port, max_bytes=max_bytes, max_queue=max_queue)


COMMANDS = [explaining()(command) for command in (predict, evaluate, learn, types, suggest, export, serve)]
