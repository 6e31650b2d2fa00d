"""The driver's keys and servers, for trials on other hosts.

They travel in memory only. Ray would write a `runtime_env` or a trial's config into its logs.
"""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ced.sweeps.storage.base import Storage
from ced.training.tracking import credentials

if TYPE_CHECKING:
    from ced.sweeps.storage.s3 import Access

_NAMES = (
    *("HF_ENDPOINT", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"),
    *("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_XET", "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"),
)


@dataclass(frozen=True)
class Credentials:
    variables: dict[str, str] = field(repr=False)
    s3: "Access | None" = None

    @staticmethod
    def of_this_process(storage: Storage | None = None) -> "Credentials":
        from huggingface_hub import get_token

        variables = {name: os.environ[name] for name in _NAMES if name in os.environ}
        if token := get_token():  # HF_TOKEN, or else what `hf auth login` has stored.
            variables["HF_TOKEN"] = token
        return Credentials(variables | credentials(), storage.access() if storage else None)

    def adopt(self) -> None:
        """Use these keys in this process. Call it before huggingface_hub is imported and reads them."""
        os.environ.update(self.variables)
        if self.s3:
            from ced.sweeps.storage.s3 import connection

            connection.adopted = self.s3
