"""Requests to S3 that outlast passing errors and the renewal of keys."""

import logging
import os
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeVar

import boto3
from botocore import UNSIGNED, exceptions
from botocore.config import Config

from ced.errors import RefusedKeys, first_line
from ced.files import Json

logger = logging.getLogger(__name__)
T = TypeVar("T")

# How long a request is tried again: before a sweep has begun, and while it runs.
_SECONDS_AT_THE_START, _SECONDS_IN_A_SWEEP = 10, 600
_FIRST_PAUSE, _MAX_PAUSE = 0.25, 8
_KEY_ERRORS = (
    *("ExpiredToken", "TokenRefreshRequired", "InvalidToken", "InvalidTokenId"),
    *("InvalidAccessKeyId", "SignatureDoesNotMatch"),
)
_NETWORK_ERRORS = (
    *(exceptions.ConnectionError, exceptions.HTTPClientError),
    *(exceptions.IncompleteReadError, exceptions.FlexibleChecksumError),
)
# These keys belong to a machine, and stay on it. The other nodes have their own.
_MACHINE_KEYS = ("iam-role", "container-role", "assume-role-with-web-identity")
_SHARED_OPTIONS = (
    *("request_checksum_calculation", "response_checksum_validation"),
    *("s3", "use_dualstack_endpoint", "use_fips_endpoint"),
)


@dataclass(frozen=True)
class Access:
    """What AWS's variables and files come to on one host, so that another host can do without them."""

    region: str
    endpoint: str | None
    options: Json
    # The key's id, its secret and its session token, and botocore's name for where it found them.
    keys: tuple[str, str, str | None] | None = field(default=None, repr=False)
    source: str | None = None


class _S3Connection:
    """This process's client and keys. They are kept out of `Bucket`, which gets pickled."""

    def __init__(self) -> None:
        # On a worker of a cluster: the driver's access, and how to ask for its latest.
        self.adopted: Access | None = None
        self.ask_driver: Callable[[], Access] | None = None
        self._client: tuple[Access, Any] | None = None
        self._lock = threading.Lock()

    def access(self) -> Access:
        if self.adopted and self.adopted.keys:
            return self.adopted
        with self._lock:
            own = _own_access()
        return replace(self.adopted, keys=own.keys, source=own.source) if self.adopted else own

    def client(self, access: Access) -> Any:
        with self._lock:
            if not (self._client and self._client[0] == access):
                self._client = access, _new_client(access)
            return self._client[1]

    def look_for_new_keys(self) -> None:
        _configuration.cache_clear()
        if self.ask_driver:
            self.adopted = self.ask_driver()


connection = _S3Connection()


def access_for_workers() -> Access:
    access = connection.access()
    return replace(access, keys=None, source=None) if access.source in _MACHINE_KEYS else access


def request(send: Callable[[Any], T], location: str, is_patient: bool) -> T:
    """Call `send` with boto3's client until it succeeds. Any failure is raised as an `OSError`."""
    deadline = time.monotonic() + (_SECONDS_IN_A_SWEEP if is_patient else _SECONDS_AT_THE_START)
    pause, has_looked, has_warned = _FIRST_PAUSE, False, False
    while True:
        access = None
        try:
            return send(connection.client(access := connection.access()))
        except (exceptions.BotoCoreError, exceptions.ClientError, RefusedKeys) as error:
            fault = _as_os_error(error, location)
        if isinstance(fault, RefusedKeys):
            connection.look_for_new_keys()
            if not has_looked:
                has_looked = True
                continue
            # Nothing can renew the keys in a running process's environment.
            may_pass = is_patient and not (
                access.source == "env" if access else "AWS_ACCESS_KEY_ID" in os.environ
            )
        else:
            may_pass = isinstance(fault, ConnectionError)
        if not may_pass or (left := deadline - time.monotonic()) <= 0:
            raise fault
        if pause == _MAX_PAUSE and not has_warned:
            logger.warning("Trying again for up to %d s: %s", left, fault)
            has_warned = True
        time.sleep(min(left, pause * random.SystemRandom().uniform(0.5, 1)))
        pause = min(2 * pause, _MAX_PAUSE)


def _as_os_error(error: Exception, location: str) -> OSError:
    if isinstance(error, RefusedKeys):
        return error
    cause = f"{location}: {first_line(error)}"
    if not isinstance(error, exceptions.ClientError):
        return ConnectionError(cause) if isinstance(error, _NETWORK_ERRORS) else OSError(cause)
    code = error.response.get("Error", {}).get("Code")
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    if code in _KEY_ERRORS:
        return _refused(f"{location} answers {code}")
    if status >= 500 or status in (408, 409, 429) or code in ("RequestTimeout", "SlowDown"):
        return ConnectionError(cause)
    return {403: PermissionError, 404: FileNotFoundError}.get(status, OSError)(cause)


def _refused(cause: str) -> RefusedKeys:
    return RefusedKeys(
        f"the AWS credentials have expired or are wrong ({cause}). Renew them, and the same --out resumes. "
        "A running sweep picks up new keys from ~/.aws, but not from the environment."
    )


def _own_access() -> Access:
    try:
        variables = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        access, credentials = _configuration(variables)
        if credentials is None:
            return access
        keys = credentials.get_frozen_credentials()  # This renews them if they expire soon, and can be.
    # botocore raises RuntimeError for keys that are past their stated expiry.
    except (exceptions.BotoCoreError, exceptions.ClientError, RuntimeError) as error:
        raise _refused(first_line(error)) from None
    except ValueError as error:
        raise OSError(first_line(error)) from None
    return replace(access, keys=(keys.access_key, keys.secret_key, keys.token), source=credentials.method)


@lru_cache(maxsize=1)
def _configuration(_variables: frozenset[tuple[str, str]]) -> tuple[Access, Any]:
    session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
    configured, usual = (
        session.client(
            "s3", config=Config(signature_version=UNSIGNED, ignore_configured_endpoint_urls=ignore)
        ).meta
        for ignore in (None, True)
    )
    # With no endpoint given, botocore follows a bucket to its region.
    endpoint = None if configured.endpoint_url == usual.endpoint_url else configured.endpoint_url
    options = {name: getattr(configured.config, name) for name in _SHARED_OPTIONS}
    return Access(session.region_name or "us-east-1", endpoint, options), session.get_credentials()


def _new_client(access: Access) -> Any:
    config = Config(
        **access.options,
        signature_version="s3v4" if access.keys else UNSIGNED,
        ignore_configured_endpoint_urls=True,
        retries={"mode": "standard", "total_max_attempts": 1},
        connect_timeout=10,
        max_pool_connections=16,
    )
    session = boto3.Session(*access.keys or (), region_name=access.region)
    return session.client("s3", endpoint_url=access.endpoint, config=config)
