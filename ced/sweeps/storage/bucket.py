"""A sweep on S3, which has no renaming. It relies on each object being whole or absent.

- An unfinished run is one object, `checkpoints/IDENTITY.zip`. Whoever wrote it last, it can be resumed.
- Its checkpoint within a task is another, `checkpoints/IDENTITY.epochs`, so damage to that costs one task.
- A finished run goes to `trials/IDENTITY/UPLOAD/`, under a name that no other writer has, with its result
  last. Should two be finished, the first by name counts.
- An unfinished run's offline W&B run goes to `trials/IDENTITY/unfinished/`, until a later one replaces it.
"""

import io
import logging
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import unquote, urlsplit
from zipfile import BadZipFile, ZipFile

from boto3.s3.transfer import TransferConfig

from ced.errors import DamagedFile, RefusedKeys, UserError, explanation
from ced.files import Json
from ced.lease import Lease
from ced.sweeps.storage import s3
from ced.sweeps.storage.base import DRIVERS, Storage, finished_runs
from ced.training.run_folder import RunFolder

logger = logging.getLogger(__name__)
T = TypeVar("T")

_IN_THIS_THREAD = TransferConfig(use_threads=False)


@dataclass(frozen=True)
class Bucket(Storage):
    uri: str
    is_patient: bool = False

    def __post_init__(self) -> None:
        parts = urlsplit(self.uri)
        if "@" in self.uri.split("/")[2] or ":" in parts.netloc:  # The message must not repeat a secret.
            raise UserError(
                "--out holds a key or a port. Write s3://BUCKET/FOLDER, and set AWS_ACCESS_KEY_ID, "
                "AWS_SECRET_ACCESS_KEY and, for a server of your own, AWS_ENDPOINT_URL."
            )
        if not parts.netloc or parts.fragment or parts.query:
            raise UserError(
                f"--out cannot be {self.uri}. Write s3://BUCKET/FOLDER, and for a server of your own set "
                "AWS_ENDPOINT_URL."
            )

    def location(self, name: str = "") -> str:
        return f"s3://{self._bucket}/{self._key(name)}".rstrip("/")

    def patient(self, is_patient: bool = True) -> Self:
        return replace(self, is_patient=is_patient)

    def access(self) -> s3.Access:
        return s3.access_for_workers()

    def leased(self) -> AbstractContextManager[Lease]:
        """Hold the lease without long retries: the next heartbeat comes soon, and Ctrl-C should not wait."""
        return Storage.leased(self.patient(False))

    def read(self, name: str) -> bytes | None:
        """Read with one request, so that an object which is overwritten meanwhile is never torn."""
        try:
            return self._request(name, lambda client: client.get_object(**self._object(name))["Body"].read())
        except FileNotFoundError:
            return None
        except PermissionError as error:
            # A role that may list only one prefix is told "access denied" of an object that is not there.
            folder, _, own = name.rpartition("/")
            if isinstance(error, RefusedKeys) or own in self.children(folder):
                raise
            return None

    def write(self, name: str, content: bytes) -> None:
        target = self._object(name)
        self._request(
            name, lambda client: client.upload_fileobj(io.BytesIO(content), **target, Config=_IN_THIS_THREAD)
        )

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._request(name, lambda client: client.delete_object(**self._object(name)))

    def move(self, name: str, target: str) -> None:
        files = [file for file in self.sizes(name.rpartition("/")[0]) if f"{file}/".startswith(f"{name}/")]
        for file in sorted(files, key=lambda file: not file.endswith("/result.json")):
            if (content := self.read(file)) is not None:
                self.write(target + file.removeprefix(name), content)
                self.remove(file)

    def children(self, name: str) -> list[str]:
        return sorted({child.rstrip("/") for child in self._list(name, Delimiter="/")} - {""})

    def sizes(self, name: str) -> dict[str, int]:
        # Some programs store an empty object for each folder.
        return {f"{name}/{own}": size for own, size in self._list(name).items() if own[-1:] not in ("", "/")}

    def require_usable(self, manifest: str) -> None:
        """Check only the sweep's own prefix, as a role may be limited to that."""
        try:
            children = self.children("")
        except FileNotFoundError:
            raise UserError(
                f"there is no bucket for {self.location()}. Create it, or use another --out."
            ) from None
        except RefusedKeys as error:
            raise UserError(str(error)) from None
        except OSError as error:
            raise UserError(
                f"{self.location()} cannot be read ({error}). Check the name, the AWS credentials and, "
                "for a server of your own, AWS_ENDPOINT_URL."
            ) from None
        if set(children) - {DRIVERS} and manifest not in children:
            raise UserError(f"{self.location()} holds other files than a sweep. Give --out a new folder.")

    @contextmanager
    def open_run(self, identity: str, driver: str = "") -> Iterator[RunFolder]:
        with tempfile.TemporaryDirectory(prefix="ced-run-", ignore_cleanup_errors=True) as scratch:
            name = _checkpoint(identity)
            if (checkpoint := self.read(name)) is not None:
                try:
                    with ZipFile(io.BytesIO(checkpoint)) as archive:
                        archive.extractall(scratch)
                except (BadZipFile, EOFError, NotImplementedError, ValueError):
                    raise DamagedFile(f"{self.location(name)}: this file is damaged.") from None
            try:
                yield _UploadingRun(Path(scratch), bucket=self, identity=identity)
            finally:
                self._keep_offline_run(identity, Path(scratch))

    def store_checkpoint(self, identity: str, run: Path, files: list[Path]) -> None:
        content = io.BytesIO()
        with ZipFile(content, "w") as archive:
            for file in files:
                archive.write(file, file.relative_to(run))
        self.write(_checkpoint(identity), content.getvalue())

    def store_finished(self, identity: str, run: Path) -> None:
        trial = f"trials/{identity}"
        if not self.finished_run(identity):
            upload = f"{trial}/{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:8]}"
            self._upload(run, sorted(run.rglob("*"), key=lambda file: file.name == "result.json"), upload)
        for surplus in [*finished_runs(self.sizes(trial))[1:], f"{trial}/unfinished"]:
            for name in sorted(self.sizes(surplus), key=lambda name: not name.endswith("/result.json")):
                self.remove(name)
        self.remove(_checkpoint(identity))

    def _keep_offline_run(self, identity: str, run: Path) -> None:
        """Upload a stopped or failed trial's offline W&B run. A finished trial's goes with its result."""
        files, folder = list(run.glob("wandb/offline-run-*/**/*")), f"trials/{identity}/unfinished"
        try:
            if files and not self.finished_run(identity):
                for superseded in self.sizes(folder).keys() - self._upload(run, files, folder):
                    self.remove(superseded)
        except OSError as error:
            logger.warning("An offline W&B run was not uploaded: %s", explanation(error))

    def _upload(self, run: Path, files: list[Path], folder: str) -> set[str]:
        names = set()
        for file in files:
            if file.is_file() and not file.is_symlink() and not file.name.startswith("."):
                names.add(name := f"{folder}/{file.relative_to(run).as_posix()}")
                self.write(name, file.read_bytes())
        return names

    def _list(self, name: str, **options: str) -> dict[str, int]:
        """The size of each object under a prefix, by the rest of its key."""
        prefix = f"{self._key(name)}/".lstrip("/")

        def list_pages(client: Any) -> dict[str, int]:
            found: dict[str, int] = {}
            for page in client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=prefix, **options
            ):
                found |= {folder["Prefix"]: 0 for folder in page.get("CommonPrefixes", ())}
                found |= {file["Key"]: file["Size"] for file in page.get("Contents", ())}
            return found

        return {key.removeprefix(prefix): size for key, size in self._request(name, list_pages).items()}

    def _request(self, name: str, send: Callable[[Any], T]) -> T:
        return s3.request(send, self.location(name), self.is_patient)

    @property
    def _bucket(self) -> str:
        return urlsplit(self.uri).netloc

    def _key(self, name: str) -> str:
        return "/".join(filter(None, [*unquote(urlsplit(self.uri).path).split("/"), name]))

    def _object(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._key(name)}


@dataclass(frozen=True)
class _UploadingRun(RunFolder):
    bucket: Bucket = field(kw_only=True)
    identity: str = field(kw_only=True)

    @contextmanager
    def claimed(self, manifest: Json) -> Iterator[Json]:
        with super().claimed(manifest) as stored:
            if not self.finished_tasks():  # So that a run killed in its first task keeps its W&B id.
                self.bucket.store_checkpoint(self.identity, self.path, [self.path / "run.json"])
            yield stored

    @property
    def epochs(self) -> str:
        return self.bucket.location(_epochs(self.identity))

    def read_epochs(self) -> bytes | None:
        return self.bucket.read(_epochs(self.identity))

    def write_epochs(self, content: bytes) -> None:
        self.bucket.write(_epochs(self.identity), content)

    def remove_epochs(self) -> None:
        self.bucket.remove(_epochs(self.identity))

    def commit_task(self, tasks: list[Json], history: list[Json]) -> None:
        super().commit_task(tasks, history)
        files = [*self.path.glob("*.json*"), *self.checkpoint(len(tasks)).iterdir()]
        self.bucket.store_checkpoint(self.identity, self.path, files)

    def commit_result(self, result: Json) -> Json:
        result = super().commit_result(result)
        self.bucket.store_finished(self.identity, self.path)
        return result


def _checkpoint(identity: str) -> str:
    return f"checkpoints/{identity}.zip"


def _epochs(identity: str) -> str:
    return f"checkpoints/{identity}.epochs"
