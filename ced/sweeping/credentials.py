"""The driver's keys and servers, for trials on other hosts.

They travel through Ray's object store. Ray would write a `runtime_env` or a trial's config into its logs.
"""

import os
from dataclasses import dataclass, field

from ced.training.tracking import credentials

_NAMES = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION"),
    *("HF_ENDPOINT", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"),
    *("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_XET", "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"),
)


@dataclass(frozen=True)
class Credentials:
    variables: dict[str, str] = field(repr=False)

    @staticmethod
    def of_this_process() -> "Credentials":
        from huggingface_hub import get_token

        variables = {name: os.environ[name] for name in _NAMES if name in os.environ}
        if token := get_token():  # HF_TOKEN, or else what `hf auth login` has stored.
            variables["HF_TOKEN"] = token
        return Credentials(variables | credentials())

    def adopt(self) -> None:
        """Call this before huggingface_hub is imported, which reads its variables only then."""
        os.environ.update(self.variables)
