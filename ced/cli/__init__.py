"""The `ced` command: thin wrappers over the Python calls."""

from ced.cli import upkeep
from ced.cli.commands import app

app.command()(upkeep.doctor)
app.command()(upkeep.cache)

__all__ = ["app"]
