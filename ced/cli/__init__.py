"""The `ced` command: thin wrappers over the Python calls."""

from ced.cli import deploying, models, upkeep
from ced.cli.commands import app

_COMMANDS = (
    *(models.predict, models.evaluate, models.learn, models.types, models.suggest),
    *(deploying.export, deploying.serve, upkeep.doctor, upkeep.cache),
)
for command in _COMMANDS:
    app.command()(command)

__all__ = ["app"]
