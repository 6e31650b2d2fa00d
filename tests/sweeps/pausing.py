"""A method that learns as its base does, but waits to be killed at whichever moment a test has armed."""

import errno
import json
import os
import time
from pathlib import Path

import huggingface_hub.constants
import torch

import ced

# Each is just before a file is renamed into place.
RENAMES = {
    "checkpoint": "task-2/state.safetensors",
    "progress": "progress.json",
    "result": "result.json",
}


class Pausing(ced.Method):
    base = "sharpseq"
    options = {"orders": "", "greedy": False}  # noqa: RUF012

    def begin_task(self, task):
        self.number = 1 + len(task.old_types) // 2

        def replace(path, target):
            for moment, name in RENAMES.items():
                if Path(target).match(name) and self.number > 1:
                    self.pause(moment)
            if Path(target).name == "history.jsonl" and Path(self.options["orders"], "full disk").exists():
                raise OSError(errno.ENOSPC, "No space left on device")
            os.replace(path, target)  # noqa: PTH105

        Path.replace = replace

    def losses(self, rows):
        self.pause(f"task {self.number}")
        if self.options["greedy"] and self.number == 2:
            torch.empty(2**50)
        return {}

    def pause(self, moment):
        armed = Path(self.options["orders"], moment)
        if armed.exists():
            place = {name: os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "RANK")}
            place["hub"] = huggingface_hub.constants.ENDPOINT
            with armed.open("a") as file:
                print(json.dumps({"pid": os.getpid(), "node": os.getppid(), **place}), file=file)
            while armed.exists():
                time.sleep(0.05)
