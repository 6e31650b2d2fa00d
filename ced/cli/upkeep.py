"""The commands that look after a machine."""

from typing import Annotated

import typer

import ced
from ced.cli import tables
from ced.cli.running import explaining


def doctor(
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="The folder, or s3://BUCKET/FOLDER, that sweeps are to write to."),
    ] = None,
) -> None:
    """Try this machine's software, GPUs and folders. With RAY_ADDRESS, try each node of that cluster."""
    with explaining():
        findings = ced.doctor(out)
        tables.print_findings(findings)
    if any(finding["status"] == "failed" for finding in findings):
        raise typer.Exit(1)


def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete the tables that no running process uses.")
    ] = False,
) -> None:
    """List the cached features, or clear them. They are encoded again when a run needs them."""
    with explaining():
        tables.print_cache(ced.cache(clear=clear))
