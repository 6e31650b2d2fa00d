"""The commands that put a model into service."""

from pathlib import Path
from typing import Annotated

import typer

import ced
from ced.cli import model_tables
from ced.cli.model_commands import Model
from ced.cli.running import Overrides, explaining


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
    with explaining():
        model_tables.print_export(
            ced.export(model, overrides or [], out=out, precision=precision, check=check)
        )


def serve(
    model: Model,
    overrides: Overrides = None,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other hosts in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free port.")] = 8000,
    max_bytes: Annotated[int, typer.Option(metavar="N", help="The largest body of a request.")] = 100_000,
    max_queue: Annotated[int, typer.Option(metavar="N", help="The most requests that may wait.")] = 256,
) -> None:
    """Answer HTTP: POST /predict, GET /health, and a page about them at /docs."""
    with explaining():
        ced.serve(model, overrides or [], host=host, port=port, max_bytes=max_bytes, max_queue=max_queue)
