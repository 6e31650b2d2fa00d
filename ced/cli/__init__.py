"""The `ced` command: thin wrappers over the Python calls."""

from ced.cli import models, upkeep
from ced.cli.commands import app

for command in (models.predict, models.evaluate, models.learn, models.types, models.suggest):
    app.command()(command)
app.command()(upkeep.doctor)
app.command()(upkeep.cache)

__all__ = ["app"]
