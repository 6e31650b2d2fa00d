"""`ced sweep` on the cluster that this host belongs to. `ray submit` copies it to the head and runs it."""

import os
import sys

from ced.cli import app

if __name__ == "__main__":
    os.environ.setdefault("RAY_ADDRESS", "auto")
    app(["sweep", *sys.argv[1:]], prog_name="ced")
