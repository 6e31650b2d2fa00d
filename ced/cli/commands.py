"""The `ced` app, with the commands for experiments and upkeep."""

import io
import logging
import os
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

import ced
from ced.cli import model_commands, tables
from ced.cli.running import Overrides, explaining, spare_collections
from ced.console import printable, stderr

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
Slurm = Annotated[
    bool, typer.Option("--slurm", help="In a Slurm job: start Ray on the job's nodes, and run there.")
]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from ced.cli.version import describe_installation

        print(describe_installation())
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_version,
            is_eager=True,
            help="Show the versions that a bug report needs.",
        ),
    ] = False,
) -> None:
    spare_collections(context.invoked_subcommand)


@app.command()
def train(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[CONFIG.yaml] [key=value ...]")] = None,
    out: Out = None,
    final_model: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Then train a model for use, on all three splits.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the settings, and start nothing.")] = False,
) -> None:
    """Train one run in this process, without Ray. With no data.path it learns the demo corpus."""
    overrides = list(arguments or [])
    names_config = overrides and ("=" not in overrides[0] or overrides[0].endswith((".yaml", ".yml")))
    config = overrides.pop(0) if names_config else None
    # Under `accelerate launch`, every rank runs this command.
    leads = os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ
    with explaining(logging.INFO if leads else logging.ERROR, resumes=True):
        result = ced.train(config, overrides, out=out, final_model=final_model, dry_run=dry_run)
    if leads:
        (tables.print_plan if dry_run else tables.print_run)(result)


@app.command()
def sweep(
    file: Annotated[Path, typer.Argument(metavar="SWEEP.yaml")],
    overrides: Overrides = None,
    out: Out = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the trials, and start nothing.")] = False,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Time a few steps, and print the hours and disk it will take.")
    ] = False,
    top: Annotated[
        int | None,
        typer.Option(metavar="N", help="Given a sweep's folder for the file, rerun its N best on new seeds."),
    ] = None,
    slurm: Slurm = False,
) -> None:
    """Run a grid or a search with Ray Tune, and rank them by dev F1."""
    if slurm:
        options = ["--dry-run"] * dry_run + ["--estimate"] * estimate + [f"--top={top}"] * (top is not None)
        _run_as_slurm_job("sweep", out, *options, "--", str(file), *overrides or [])
    with explaining(resumes=True):
        summary = ced.sweep(file, overrides or [], out=out, dry_run=dry_run, estimate=estimate, top=top)
    from ced.cli import sweep_tables

    if estimate or dry_run:
        (sweep_tables.print_estimate if estimate else sweep_tables.print_trials)(summary)
        return
    sweep_tables.print_ranking(summary)
    if unfinished := [
        trial for trial in summary["trials"] if trial["status"] in ("failed", "damaged", "pending")
    ]:
        stderr.print(f"Error: {len(unfinished)} of {len(summary['trials'])} trial(s) did not finish.")
        for trial in unfinished:
            stderr.print(printable(f"  {trial['name']}: {trial.get('error', 'it was cut short.')}"))
        errors = printable(f"{summary['folder']}/errors")
        stderr.print(f"The tracebacks are in {errors}. The same --out tries these again.")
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
            metavar="NAME", help="Keep this table or figure, such as scores or f1-by-task. Repeatable."
        ),
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each figure to a file here.")
    ] = None,
    figure_format: Annotated[str, typer.Option(metavar="svg|pdf|png")] = "svg",
    name: Annotated[
        list[str] | None,
        typer.Option(
            metavar="'NAME: KEY=VALUE ...'",
            help="Name the rows that have these settings. Repeat it in the order that the rows should have.",
        ),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B,...",
            help="The table's columns, such as task5,macro-f1,bwt. LaTeX omits dev F1 and time unless asked.",
        ),
    ] = None,
    caption: Annotated[str | None, typer.Option(metavar="TEXT", help="The LaTeX table's caption.")] = None,
    label: Annotated[str | None, typer.Option(metavar="KEY", help="The LaTeX table's label.")] = None,
    rare_below: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Types with under N training mentions are rare. By default, the rarest quarter."
        ),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Test against this name, or method without one, and not the best."),
    ] = None,
) -> None:
    """Make tables, statistics and figures from run and sweep folders, also while they are running."""
    with explaining():
        text = ced.report(
            *folders,
            format=format,
            out=out,
            only=only or [],
            figures=figures,
            figure_format=figure_format,
            names=name or [],
            columns=columns or [],
            caption=caption,
            label=label,
            rare_below=rare_below,
            against=against,
        )
        if out is None:
            if format not in (None, "terminal") and isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(encoding="utf-8")  # It is bound for a file, whatever the locale.
            print(text, end="")


@app.command()
def status(folder: Annotated[str, typer.Argument(metavar="DIR")]) -> None:
    """Show a sweep's trials, the best so far and the time left, also from another terminal or host."""
    with explaining():
        from ced.cli import sweep_tables

        sweep_tables.print_status(ced.status(folder))


@app.command()
def dashboard(folder: Annotated[str, typer.Argument(metavar="DIR")]) -> None:
    """Save a W&B workspace for the sweep in DIR, and print its address."""
    with explaining():
        print(ced.dashboard(folder))


@app.command()
def check(
    corpus: Annotated[Path, typer.Argument(metavar="CORPUS")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[data.candidates=RULE] [data.format=NAME]")
    ] = None,
) -> None:
    """Describe a corpus, and list every flaw with its file and line."""
    with explaining(logging.ERROR):
        report = ced.check(corpus, overrides or [])
        tables.print_check(report)
        if not report["usable"]:
            raise ced.UserError("the corpus cannot be trained on until its broken records are repaired.")


@app.command()
def verify(
    method: Annotated[str, typer.Argument(metavar="METHOD.py")],
    overrides: Overrides = None,
) -> None:
    """Check that a method learns a tiny stream, repeats, resumes, and predicts the same once loaded."""
    with explaining(logging.WARNING):
        faults = ced.verify(method, overrides or [])
    for check, fault in faults.items():
        print(f"FAILED  {check}: {printable(fault)}" if fault else f"ok      {check}")
    if any(faults.values()):
        raise typer.Exit(1)


for _command in model_commands.COMMANDS:
    app.command()(_command)


@app.command()
def doctor(
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="The folder, or s3://BUCKET/FOLDER, that sweeps are to write to."),
    ] = None,
    slurm: Slurm = False,
) -> None:
    """Try this machine's software, GPUs and folders. With RAY_ADDRESS, try each node of that cluster."""
    if slurm:
        _run_as_slurm_job("doctor", out)
    with explaining():
        findings = ced.doctor(out)
        tables.print_findings(findings)
    if any(finding["status"] == "failed" for finding in findings):
        raise typer.Exit(1)


@app.command()
def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete the tables that no running process uses.")
    ] = False,
) -> None:
    """List the cached features, or clear them. They are encoded again when a run needs them."""
    with explaining():
        tables.print_cache(ced.cache(clear=clear))


def _run_as_slurm_job(command: str, out: str | None, *arguments: str) -> NoReturn:
    from ced.sweeps.cluster.slurm_job import run_as_job

    with explaining():
        if command == "sweep" and out is None:
            raise ced.UserError(
                "a sweep under Slurm needs --out, which is also what resumes it. "
                "Give a folder that all nodes share, or s3://BUCKET/FOLDER."
            )
        exit_status = run_as_job([command, *[f"--out={out}"] * (out is not None), *arguments])
    raise typer.Exit(exit_status)
