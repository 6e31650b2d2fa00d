"""A user's method that waits before its second task for as long as the test wants."""

import os
import socket
import time
from pathlib import Path

import ced

PAUSED = Path("/run/shared/paused")


class Pausing(ced.Method):
    base = "sharpseq"

    def begin_task(self, task):
        if task.old_types and PAUSED.exists():
            (PAUSED / f"{socket.gethostname()}-{os.getpid()}").touch()
            while PAUSED.exists():
                time.sleep(0.2)

    def losses(self, rows):
        return {"small": 0.01 * rows.logits.square().mean(dim=1)}
