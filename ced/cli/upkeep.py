"""The commands that look after a machine."""

from typing import Annotated

import typer

import ced
from ced.cli import tables
from ced.cli.commands import _explaining


def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete the tables that no running process uses.")
    ] = False,
) -> None:
    """List the cached features, or clear them. They are encoded again when a run needs them."""
    with _explaining():
        tables.print_cache(ced.cache(clear=clear))
