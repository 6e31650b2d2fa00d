"""Arguments in, exit status out: 2 for a user's mistake, 1 for failed work, 128 + N for signal N."""

import io
import json
import logging
import os
import signal
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

import ced
from ced.cli import model_tables, tables
from ced.console import logging_at, printable, stderr
from ced.errors import explanation

app = typer.Typer(
    help="Continual event detection: train a run or sweep a grid, report, predict and learn new types.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Out = Annotated[
    str | None,
    typer.Option(
        help="The folder to write, or to resume; for a sweep also s3://BUCKET/FOLDER. "
        "By default, a new one under runs/.",
        metavar="DIR",
        show_default=False,
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL")]
CorpusPath = Annotated[Path, typer.Argument(metavar="CORPUS")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[key=value ...]")]
Threshold = Annotated[
    float | None,
    typer.Option(metavar="0..1", help="The least probability of an event's type. Lower finds more events."),
]


@app.command()
def train(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[CONFIG.yaml] [key=value ...]")] = None,
    out: Out = None,
) -> None:
    """Train one run in this process, without Ray. With no data.path it learns the demo corpus."""
    overrides = list(arguments or [])
    names_config = overrides and ("=" not in overrides[0] or overrides[0].endswith((".yaml", ".yml")))
    config = overrides.pop(0) if names_config else None
    # Under `accelerate launch`, every rank runs this command.
    leads = os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ
    with _explaining(logging.INFO if leads else logging.ERROR, resumes=True):
        result = ced.train(config, overrides, out=out)
    if leads:
        tables.print_run(result)


@app.command()
def sweep(
    file: Annotated[Path, typer.Argument(metavar="SWEEP.yaml")],
    overrides: Overrides = None,
    out: Out = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the trials, and start nothing.")] = False,
) -> None:
    """Run a grid of trials with Ray Tune, and rank them by dev F1."""
    with _explaining(resumes=True):
        summary = ced.sweep(file, overrides or [], out=out, dry_run=dry_run)
    if dry_run:
        tables.print_trials(summary)
        return
    tables.print_ranking(summary)
    if unfinished := [trial for trial in summary["trials"] if trial["status"] in ("failed", "pending")]:
        stderr.print(f"Error: {len(unfinished)} of {len(summary['trials'])} trial(s) did not finish.")
        for trial in unfinished:
            stderr.print(f"  {trial['name']}: {trial.get('error', 'it was cut short.')}")
        stderr.print(f"The tracebacks are in {summary['folder']}/errors. The same --out tries these again.")
        raise typer.Exit(1)


@app.command()
def report(
    folders: Annotated[list[str], typer.Argument(metavar="DIR ...")],
    format: Annotated[
        str | None,
        typer.Option(metavar="terminal|markdown|latex|csv|html", help="By default, --out's suffix decides."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write here, and print nothing.")] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PART", help="Keep this table or figure, such as scores or f1-by-task. Repeatable."
        ),
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each figure to a file here.")
    ] = None,
    figure_format: Annotated[str, typer.Option(metavar="svg|pdf|png")] = "svg",
) -> None:
    """Make tables, statistics and figures from run and sweep folders, also while they are running."""
    with _explaining():
        text = ced.report(
            *folders, format=format, out=out, only=only or [], figures=figures, figure_format=figure_format
        )
        if out is None:
            if format not in (None, "terminal") and isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(encoding="utf-8")  # It is bound for a file, whatever the locale.
            print(text, end="")


@app.command()
def dashboard(folder: Annotated[str, typer.Argument(metavar="DIR")]) -> None:
    """Save a W&B workspace for the sweep in DIR, and print its address."""
    with _explaining():
        print(ced.dashboard(folder))


@app.command()
def check(
    corpus: CorpusPath,
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[data.candidates=RULE]")] = None,
) -> None:
    """Describe a corpus, and list every flaw with its file and line."""
    with _explaining(logging.ERROR):
        report = ced.check(corpus, overrides or [])
        tables.print_check(report)
        if not report["usable"]:
            raise ced.UserError("the corpus cannot be trained on until its broken records are repaired.")


@app.command()
def predict(
    model: Model,
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[FILE | -] [key=value ...]")] = None,
    submission: Annotated[
        Path | None, typer.Option(metavar="ZIP", help="Write MAVEN's leaderboard file for its test FILE.")
    ] = None,
    threshold: Threshold = None,
) -> None:
    """Find the events in text, one document a line, or in a corpus. Writes a JSON line for each."""
    from ced.serving.inputs import decode_lines

    overrides = list(arguments or [])
    names_file = overrides and ("=" not in overrides[0] or Path(overrides[0]).exists())
    file = overrides.pop(0) if names_file else "-"
    with _explaining():
        if submission:
            if threshold is not None:
                raise ced.UserError("--submission gives the model's own decisions. Leave out --threshold.")
            ced.write_submission(model, file, overrides, out=submission)
            return
        source = decode_lines(sys.stdin.buffer, "standard input") if file == "-" else Path(file)
        for document in ced.predict(model, source, overrides, threshold=threshold):
            print(json.dumps(document), flush=True)


@app.command()
def evaluate(
    model: Model,
    corpus: CorpusPath,
    overrides: Overrides = None,
    mode: Annotated[
        str | None,
        typer.Option(metavar="candidates|text", help="By default candidates, if the corpus lists them."),
    ] = None,
    threshold: Threshold = None,
    errors: Annotated[bool, typer.Option("--errors", help="List each wrong span in its sentence.")] = False,
) -> None:
    """Score a model by type, on a corpus's candidates or end to end from its text."""
    with _explaining():
        result = ced.evaluate(model, corpus, overrides or [], mode=mode, threshold=threshold, errors=errors)
        model_tables.print_evaluation(result)


@app.command()
def learn(
    model: Model,
    corpus: CorpusPath,
    out: Annotated[Path, typer.Option(metavar="NEW_MODEL", help="The folder for the new model.")],
    overrides: Overrides = None,
    check: Annotated[
        Path | None, typer.Option(metavar="CORPUS", help="Score the old types on this, before and after.")
    ] = None,
) -> None:
    """Teach a model a corpus's new types, and more of those it knows. It needs none of the old data."""
    with _explaining():
        model_tables.print_learnt(ced.learn(model, corpus, overrides or [], out=out, check=check))


@app.command()
def verify(
    method: Annotated[str, typer.Argument(metavar="METHOD.py")],
    overrides: Overrides = None,
) -> None:
    """Check that a method learns a tiny stream, repeats, resumes, and predicts the same once loaded."""
    with _explaining(logging.WARNING):
        faults = ced.verify(method, overrides or [])
    for check, fault in faults.items():
        print(f"FAILED  {check}: {fault}" if fault else f"ok      {check}")
    if any(faults.values()):
        raise typer.Exit(1)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        stderr.print(
            "Warning: " * is_warning + printable(record.getMessage()), style="yellow" if is_warning else None
        )


@contextmanager
def _explaining(level: int = logging.INFO, resumes: bool = False) -> Iterator[None]:
    logger, handler = logging.getLogger("ced"), _Messages()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A type's name need not fit the locale.
    logger.addHandler(handler)
    try:
        with logging_at(level), _ending_on_signals(resumes):
            yield
    except BrokenPipeError:
        raise  # Typer ends a closed pipe quietly.
    except Exception as error:
        if not (message := explanation(error)):
            raise
        stderr.print(f"Error: {printable(message)}", style="red")
        raise typer.Exit(2 if isinstance(error, ced.UserError) else 1) from None
    finally:
        logger.removeHandler(handler)


@contextmanager
def _ending_on_signals(resumes: bool) -> Iterator[None]:
    """SIGTERM unwinds the command as Ctrl-C does. Either ends it with one line."""
    is_terminated = False

    def terminate(*_: object) -> None:
        nonlocal is_terminated
        if not is_terminated:  # Slurm sends several, and a later one would cut the cleaning up short.
            is_terminated = True
            raise KeyboardInterrupt  # Ray would turn a subclass into this.

    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    except BaseException as error:
        # Where Ray's processes got the signal too, unwinding can raise any error.
        if not (is_terminated or isinstance(error, KeyboardInterrupt)):
            raise
        word, status = ("Terminated.", 143) if is_terminated else ("Interrupted.", 130)
        stderr.print(word + " The finished tasks are kept, and the same --out resumes." * resumes)
        # An ordinary exit would wait for W&B, whose server may not be answering. So run only the part of
        # it that removes the libraries' temporary folders.
        weakref.finalize._exitfunc()  # type: ignore[attr-defined]
        os._exit(status)
    finally:
        signal.signal(signal.SIGTERM, before)
