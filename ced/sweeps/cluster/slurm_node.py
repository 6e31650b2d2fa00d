"""Ray on one node of a Slurm job, with the CPUs, memory and GPUs that the job has there.

`slurm_job` runs this on every node through srun. A node reports on standard output. It reads the head's
address from standard input, and ends when that is closed.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ced import processes
from ced.errors import TrainingError, explanation
from ced.host import raise_open_files_limit
from ced.sweeps.cluster.scratch import require_temporary_space, scratch_folder

READY, TERMINATED, FAILED = "ced-node-ready", "ced-node-terminated", "ced-node-failed"

# By default some of Ray's ports are fixed, and two jobs on a node would collide. With 0 it takes free ones.
_PORTS = ("min-worker-port", "max-worker-port", "dashboard-agent-listen-port")
_HEAD = ("--head", "--port=0", "--include-dashboard=false")
# The object store holds only the corpus. Ray would size it by the memory of the whole node.
_MAX_OBJECT_STORE_BYTES = 2**31
_SECONDS_FOR_THE_DRIVER_TO_END = 10


def granted(variables: Mapping[str, str]) -> dict[str, int]:
    """The options of `ray start` for what Slurm's variables grant. Ray would count the whole node's."""
    cpus = int(variables["SLURM_CPUS_ON_NODE"])
    cards = variables.get("CUDA_VISIBLE_DEVICES", "")
    gpus = 0 if cards in ("", "NoDevFiles") else len(cards.split(","))
    options = {"num-cpus": cpus, "num-gpus": gpus, "object-store-memory": _MAX_OBJECT_STORE_BYTES}
    for unit, count in {"NODE": 1, "CPU": cpus, "GPU": gpus}.items():
        if memory := count * int(variables.get(f"SLURM_MEM_PER_{unit}", 0)) * 2**20:
            store = min(memory // 4, _MAX_OBJECT_STORE_BYTES)
            return options | {"object-store-memory": store, "memory": memory - store}
    return options  # The job has all of the node's memory, or Slurm does not count it.


def omit_client_server(parameters: Any, is_head: bool) -> None:
    """`ray start` calls this. It has no option to leave that server out, or to give it a free port."""
    parameters.ray_client_server_port = None


class _Node:
    def __init__(self, name: str):
        self._name, self._address = name, ""
        self._has_address, self._job_ended = threading.Event(), threading.Event()
        signal.signal(signal.SIGTERM, self._on_sigterm)
        threading.Thread(target=self._listen, daemon=True).start()

    def run(self, is_head: bool) -> None:
        with scratch_folder() as scratch:
            while not is_head and not self._has_address.wait(0.1):
                if self._job_ended.is_set():
                    return
            try:
                self._start_ray(scratch, list(_HEAD) if is_head else [f"--address={self._address}"])
                self._job_ended.wait()
            finally:
                processes.kill(processes.with_descendants(processes.children()))
                processes.kill(processes.working_in(scratch))

    def _start_ray(self, scratch: Path, role: list[str]) -> None:
        resources = granted(os.environ)
        options = resources | dict.fromkeys(_PORTS, 0) | {"temp-dir": scratch / "ray"}
        command = [sys.executable, "-P", "-m", "ray.scripts.scripts", "start", "--block", *role]
        command += [f"--{name}={value}" for name, value in options.items()]
        # Where Slurm grants no card, it need not hide the node's cards either.
        variables = {"CUDA_VISIBLE_DEVICES": ""} | os.environ | {"TMPDIR": str(scratch)}
        variables["RAY_START_HOOK"] = "ced.sweeps.cluster.slurm_node.omit_client_server"
        log = scratch / "ray-start.log"
        with log.open("w") as output:
            ray = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=variables
            )
        # Ray writes the head's address here once this node has joined.
        joined = scratch / "ray" / "ray_current_cluster"
        while not (address := joined.exists() and joined.read_text()):
            if self._job_ended.wait(0.2):
                return
            if ray.poll() is not None:
                require_temporary_space()
                raise TrainingError(f"Ray did not start on {self._name}:\n{log.read_text(errors='replace')}")
        summary = f"{self._name} has {resources['num-cpus']} CPU and {resources['num-gpus']} GPU."
        _report(READY, address, summary)

    def _listen(self) -> None:
        # Not sys.stdin, whose lock a waiting thread would hold while Python exits.
        with open(0, closefd=False) as orders:
            for line in orders:
                self._address = line.strip()
                self._has_address.set()
        self._job_ended.set()

    def _on_sigterm(self, *_: object) -> None:
        """Ray stays up until the driver has ended, which would otherwise take this for a fault."""
        _report(TERMINATED)
        deadline = threading.Timer(_SECONDS_FOR_THE_DRIVER_TO_END, self._job_ended.set)
        deadline.daemon = True
        deadline.start()


def _report(*words: str) -> None:
    os.write(1, f"{' '.join(words)}\n".encode())  # A signal handler may not enter a running print.


def main(head: str) -> None:
    name = os.environ["SLURMD_NODENAME"]
    try:
        raise_open_files_limit()  # Ray needs more than the usual 1,024.
        _Node(name).run(is_head=name == head)
    except BaseException as error:
        _report(FAILED)
        if message := explanation(error):
            sys.exit(f"Error: {message}")
        raise


if __name__ == "__main__":
    main(sys.argv[1])
