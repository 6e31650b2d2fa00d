"""`--slurm`: start Ray on the job's nodes, run the command there, and requeue a sweep that is cut short."""

import os
import secrets
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from queue import SimpleQueue

from ced.console import stderr
from ced.errors import UserError
from ced.host import raise_open_files_limit
from ced.sweeps.cluster import slurm_node
from ced.sweeps.cluster.ray_session import SWITCHES
from ced.sweeps.cluster.scratch import scratch_folder

_MAX_REQUEUES = 10
_SECONDS_TO_END = 25
_TERMINATED_STATUS = 128 + signal.SIGTERM
# Events, besides the nodes' reports. slurm.sbatch asks for SIGUSR1 shortly before the time limit.
_TIME_IS_UP, _JOB_TERMINATED, _DRIVER_ENDED = "SIGUSR1", "SIGTERM", "driver-ended"
_INTERRUPTIONS = (_TIME_IS_UP, _JOB_TERMINATED, slurm_node.TERMINATED)
# The first would stay set on a node where the job has no card. The others bind a task to part of its node.
_NOT_FOR_NODES = ("CUDA_VISIBLE_DEVICES", "SLURM_CPU_BIND", "SLURM_GPU_BIND")
# Slurm numbers the cards in this order. CUDA would put the fastest first, and so could take another job's.
_CARD_ORDER = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def run_as_job(arguments: list[str]) -> int:
    """Run `ced` with these arguments on the nodes of this Slurm job, and return its exit status."""
    max_requeues = os.environ.get("CED_MAX_REQUEUES", str(_MAX_REQUEUES))
    if not max_requeues.isdecimal():
        raise UserError(
            f"CED_MAX_REQUEUES is '{max_requeues}'. Set it to a whole number, or to 0 for no requeue."
        )
    if "SLURMD_NODENAME" not in os.environ:
        raise UserError("--slurm works only in a Slurm job. Submit it with sbatch.")
    job = _SlurmJob()
    status = job.run(arguments)
    if status == _TERMINATED_STATUS and arguments[0] == "sweep":
        job.requeue_if_due(int(max_requeues))
    return status


def restart_count() -> int:
    """How often Slurm has requeued this process's job. It is 0 for a new job, and outside Slurm."""
    return int(os.environ.get("SLURM_RESTART_COUNT", 0))


def node_command(variables: Mapping[str, str]) -> list[str]:
    """The job step that runs `slurm_node` once on each node."""
    count = variables["SLURM_JOB_NUM_NODES"]
    command = ["srun", f"--nodes={count}", f"--ntasks={count}", "--ntasks-per-node=1"]
    # Ray and all its workers are one task, which needs all the cores and memory that the job has on its node.
    command += ["--cpu-bind=none", "--mem=0"]
    # Each node is left to clean up, whatever the others do and the cluster's defaults are.
    command += ["--kill-on-bad-exit=0", "--wait=0", "--export=ALL", "--quiet"]
    # With MPI's variables, Accelerate would take each trial for one of its ranks.
    command += ["--mpi=none"]
    # Ray is sized by the job's memory, and not by what the step's variables say of --mem=0.
    command += [
        "env",
        *(f"{name}={value}" for name, value in variables.items() if name.startswith("SLURM_MEM_PER_")),
    ]
    return [*command, sys.executable, "-P", "-m", slurm_node.__name__, variables["SLURMD_NODENAME"]]


class _SlurmJob:
    def __init__(self) -> None:
        self._id = os.environ["SLURM_JOB_ID"]
        self._events: SimpleQueue[str] = SimpleQueue()
        self._signals: set[str] = set()
        for number in (signal.SIGUSR1, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        # Other users can reach Ray's ports, but only this job's processes have its token.
        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self._variables = SWITCHES | _CARD_ORDER | os.environ | token

    def run(self, arguments: list[str]) -> int:
        if restarts := restart_count():
            stderr.print(f"Job {self._id} goes on after requeue {restarts}.")
        raise_open_files_limit()
        with self._nodes() as step:
            address, event = self._await_nodes(step)
            if event == slurm_node.READY:
                return self._drive(arguments, address)
        if event not in _INTERRUPTIONS:
            return 1
        stderr.print("Terminated before the nodes were ready.")
        return _TERMINATED_STATUS

    def requeue_if_due(self, max_requeues: int) -> None:
        """Requeue the job if its time is up, or if it is preempted and Slurm will not requeue it."""
        if _JOB_TERMINATED in self._signals:  # By scancel, or by a preemption that Slurm requeues itself.
            return
        # During a preemption's grace time only the nodes are signalled, and a job that exits stays ended.
        preempted = _slurm("squeue", "--noheader", f"--jobs={self._id}", "--Format=PreemptTime")[:1].isdigit()
        if not preempted and _TIME_IS_UP not in self._signals:
            return
        restarts = restart_count()
        if not preempted and restarts >= max_requeues:
            stderr.print(f"Time is up, after {restarts} requeue(s). Submit the job again to go on.")
            return
        stderr.print(f"{'The job is preempted' if preempted else 'Time is up'}, so it is requeued.")
        _slurm("scontrol", "requeue", "Incomplete", self._id)  # Not a job that has just been cancelled.

    @contextmanager
    def _nodes(self) -> Iterator[subprocess.Popen[str]]:
        command = node_command(os.environ)
        variables = {k: v for k, v in self._variables.items() if not k.startswith(_NOT_FOR_NODES)}
        step = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables, text=True
        )
        threading.Thread(target=self._listen, args=[step.stdout], daemon=True).start()
        try:
            yield step
        finally:
            assert step.stdin
            with suppress(BrokenPipeError):
                step.stdin.close()
            _await_end(step)

    def _await_nodes(self, step: subprocess.Popen[str]) -> tuple[str, str]:
        """The head's address, and READY or the event that came in its place."""
        address = ""
        for _ in range(int(os.environ["SLURM_JOB_NUM_NODES"])):
            event, _, details = self._events.get().partition(" ")
            if event != slurm_node.READY:
                return address, event
            if not address:  # The head reports first, since the others wait for this.
                address = details.split()[0]
                print(address, file=step.stdin, flush=True)
            stderr.print(details.partition(" ")[2])
        return address, slurm_node.READY

    def _drive(self, arguments: list[str], address: str) -> int:
        with scratch_folder() as scratch:
            variables = self._variables | {"RAY_ADDRESS": address, "TMPDIR": str(scratch)}
            driver = subprocess.Popen([sys.executable, "-P", "-m", "ced", *arguments], env=variables)
            threading.Thread(target=self._watch, args=[driver], daemon=True).start()
            event = self._events.get()
            driver.terminate()
            status = _await_end(driver)
        if event == slurm_node.FAILED and status:
            stderr.print("Error: Ray's job step has ended on a node. The same --out resumes.")
            return 1
        if event in _INTERRUPTIONS and status < 0:  # Too early for the driver's handler, or it hung.
            return _TERMINATED_STATUS
        return status if status >= 0 else 128 - status

    def _listen(self, lines: Iterable[str]) -> None:
        for line in lines:
            if line.startswith((slurm_node.READY, slurm_node.TERMINATED, slurm_node.FAILED)):
                self._events.put(line.strip())
            else:
                print(line, end="", flush=True)  # A cluster's task prolog may write here too.
        self._events.put(slurm_node.FAILED)

    def _watch(self, driver: subprocess.Popen[bytes]) -> None:
        driver.wait()
        self._events.put(_DRIVER_ENDED)

    def _on_signal(self, number: int, _: object) -> None:
        self._signals.add(name := signal.Signals(number).name)
        self._events.put(name)


def _await_end(process: subprocess.Popen) -> int:
    with suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_TO_END)
    process.kill()
    return process.wait()


def _slurm(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.strip()
