"""Whether a node can take part in a sweep: it needs the folder, the driver's code, and GPUs that work."""

import platform
from dataclasses import dataclass, replace
from pathlib import Path

import ray
from ray.exceptions import RayError, RayTaskError, RuntimeEnvSetupError

from ced.errors import UserError, explanation
from ced.files import digest
from ced.sweeps.cluster.nodes import usable
from ced.sweeps.cluster.ray_session import PACKAGE
from ced.sweeps.cluster.resources import Request, gpu_refusal
from ced.sweeps.storage.credentials import Credentials
from ced.sweeps.storage.sweep_folder import Claim, SweepFolder

_SECONDS_TO_ANSWER = 60


@dataclass(frozen=True)
class Preflight:
    folder: SweepFolder
    claim: Claim
    credentials: Credentials
    # The driver's `code_hash()`. None on one host, where there is one copy.
    code: str | None
    # The trials' `train.device`.
    device: str

    def refusal(self) -> str | None:
        """Take on the driver's keys, and say why this node cannot take part, if it cannot."""
        self.credentials.adopt()
        host = platform.node()
        if self.code not in (None, code_hash()):
            return (
                f"the node {host} runs other code than the driver, from {PACKAGE}. "
                "Make the copies equal, or let the sweep connect to Ray itself, by RAY_ADDRESS."
            )
        if not self.folder.shows(self.claim):
            return (
                f"the node {host} does not share {self.folder} with the driver. Give --out a folder that "
                "every node mounts at the same path, or s3://BUCKET/FOLDER."
            )
        return gpu_refusal() if self.device == "cuda" else None

    def require_of_present_nodes(self, request: Request) -> None:
        """Check each node that could run a trial. One that joins later is checked by its first trial."""
        # A node that cannot reach the bucket should say so now.
        hasty = replace(self, folder=SweepFolder(self.folder.storage.patient(False)))
        # The process then ends. Once it has started CUDA, it could not be limited to one trial's cards.
        ask, stored = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(_refusal), ray.put(hasty)
        answers = [
            ask.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote(stored)
            for node in ray.nodes()
            if node["Alive"] and request.slots([usable(node["Resources"])])
        ]
        if not answers:
            return
        # A node that has just died never answers.
        ready, unanswered = ray.wait(answers, num_returns=len(answers), timeout=_SECONDS_TO_ANSWER)
        for answer in unanswered:
            ray.cancel(answer)
        for answer in ready:
            try:
                reason = ray.get(answer)
            except (RayTaskError, RuntimeEnvSetupError) as error:
                cause = str(error).strip().rpartition("\n")[2]
                reason = f"a node cannot run ced ({cause}). Install the head's packages on every node."
            except RayError:
                continue
            if reason:
                raise UserError(reason)


def code_hash() -> str:
    files = filter(Path.is_file, PACKAGE.rglob("*.py"))
    return digest({file.relative_to(PACKAGE).as_posix(): file.read_text("utf-8") for file in files})


def _refusal(preflight: Preflight) -> str | None:
    try:
        return preflight.refusal()
    except OSError as error:
        return f"the node {platform.node()} does not share {preflight.folder}: {explanation(error)}"
