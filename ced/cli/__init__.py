"""The `ced` command: thin wrappers over the Python calls."""

from ced.cli.commands import app

__all__ = ["app"]
