"""The `ced` command: thin wrappers over the Python calls."""

from ced.cli import deploying, model_commands, upkeep
from ced.cli.commands import app

_COMMANDS = (
    *(
        model_commands.predict,
        model_commands.evaluate,
        model_commands.learn,
        model_commands.types,
        model_commands.suggest,
    ),
    *(deploying.export, deploying.serve, upkeep.doctor, upkeep.cache),
)
for command in _COMMANDS:
    app.command()(command)

__all__ = ["app"]
