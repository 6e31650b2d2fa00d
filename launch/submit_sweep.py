"""`ced sweep` on the cluster that this host is the head of. `ray submit` copies it to ~ and runs it there."""

import os
import sys
from pathlib import Path

# Where the cluster files put the checkout.
SOURCE = Path.home() / "ced-src"
_NO_OUT = (
    "Error: a sweep on a cluster needs --out, which is also what resumes it. "
    "Give a folder that all nodes share, or s3://BUCKET/PREFIX."
)


def main(arguments: list[str]) -> None:
    if {"--out", "--dry-run", "--help"}.isdisjoint(argument.partition("=")[0] for argument in arguments):
        print(_NO_OUT, file=sys.stderr)
        sys.exit(2)
    os.chdir(SOURCE)  # So that a relative path means what it does in the checkout.
    os.environ["RAY_ADDRESS"] = "auto"
    # Not an import: ~ leads this script's module path, where a clone named ~/ced would hide the package.
    command = str(Path(sys.executable).with_name("ced"))
    os.execv(command, [command, "sweep", *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
