"""The driver's keys, for trials on other hosts.

They travel through Ray's object store. Ray would write a `runtime_env` or a trial's config into its logs.
"""

import os
from dataclasses import dataclass, field

from ced.training.tracking import credentials

_NAMES = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION"),
    "HF_TOKEN",
)


@dataclass(frozen=True)
class Credentials:
    variables: dict[str, str] = field(repr=False)

    @staticmethod
    def of_this_process() -> "Credentials":
        return Credentials({name: os.environ[name] for name in _NAMES if name in os.environ} | credentials())

    def adopt(self) -> None:
        os.environ.update(self.variables)
