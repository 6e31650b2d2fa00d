"""The cache of span vectors: encoded once per host, then shared by all trials through a memory map."""

import errno
import logging
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from ced.data.corpus import Corpus
from ced.errors import UserError
from ced.files import digest, remove_partials, replacing
from ced.models.cache import note_use, table_path, writers_lock
from ced.models.encoder import Encoder, row_width, table_type
from ced.models.encoder_spec import EncoderSpec
from ced.models.hardware import uses_bfloat16
from ced.models.table_file import CheckedTable, DamagedTable, TableFile, new_table
from ced.models.tuning import TunedWeights

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CacheEntry:
    """One table of the cache, and all that it takes to encode it."""

    corpus: Corpus
    spec: EncoderSpec
    layers: tuple[int, ...]
    precision: str
    device: torch.device
    # What `ced cache` shows for the corpus.
    corpus_name: str | None = None
    tuned: TunedWeights | None = None
    neighbours: bool = False

    def table(self) -> CheckedTable:
        """A read-only table with one vector for each of the corpus's rows."""
        try:
            file = self._open(self.path)
        except FileNotFoundError:
            file = self._make()
        except DamagedTable as damage:
            file = self._repair(damage)
        note_use(file.path)
        return CheckedTable(file, self._repair)

    @cached_property
    def computed_in(self) -> str:
        return "bfloat16" if uses_bfloat16(self.precision, self.device) else "float32"

    @property
    def stored_in(self) -> np.dtype:
        return np.dtype(table_type(self.precision))

    @cached_property
    def path(self) -> Path:
        encoder = [self.spec.revision, self.spec.feature_version, self.layers]
        encoder += [self.tuned.hash] if self.tuned else []
        encoder += ["neighbours"] if self.neighbours else []
        precision = [self.computed_in, self.stored_in.name]
        return table_path(digest([self.corpus.text_hash, encoder, precision]))

    def _open(self, path: Path) -> TableFile:
        file = TableFile(path)
        if file.description["key"] != self.path.stem:
            raise DamagedTable("it holds another table")
        return file

    def _repair(self, damage: DamagedTable) -> TableFile:
        logger.warning(
            "The cached features in %s are damaged: %s. They are encoded again.", self.path, damage
        )
        return self._make()

    def _make(self) -> TableFile:
        """Return the table with every row checked. Of processes that ask at once, the first encodes it."""
        held = ExitStack()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(writers_lock(self.path))
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                raise
            return self._make_privately()
        with held:
            with suppress(FileNotFoundError, DamagedTable):
                return self._open_whole(self.path)
            remove_partials(self.path.parent, f"{self.path.name}*")
            return self._encode_into(self.path)

    def _make_privately(self) -> TableFile:
        logger.warning(
            "%s cannot be written, so this process encodes a copy of its own. To keep the features, set "
            "CED_CACHE to a folder that you can write.",
            self.path.parent,
        )
        # The memory map outlives the file's name.
        with tempfile.TemporaryDirectory(prefix="ced-features-", ignore_cleanup_errors=True) as folder:
            return self._encode_into(Path(folder, self.path.name))

    def _open_whole(self, path: Path) -> TableFile:
        file = self._open(path)
        for block in range(file.blocks):
            file.check(block)
        return file

    def _encode_into(self, path: Path) -> TableFile:
        # Damage may show in mid-training, whose random numbers and precision are not the encoder's to share.
        with torch.random.fork_rng(devices=[]), torch.autocast(self.device.type, enabled=False):
            self._write(path)
        torch.cuda.empty_cache()
        try:
            return self._open_whole(path)
        except DamagedTable as damage:
            raise UserError(
                f"{path} is damaged as soon as it is written: {damage}. Set CED_CACHE to another disk."
            ) from None

    def _write(self, path: Path) -> None:
        encoder = Encoder(self.spec, self.layers, self.computed_in, self.device)
        if self.tuned:
            self.tuned.load_into(encoder)
        logger.info("Encoding with %s, layers %s, into %s", self.spec.name, list(self.layers), path)
        shape = (len(self.corpus.labels), row_width(self.spec, self.layers, self.neighbours))
        description = {
            "key": self.path.stem,
            "corpus": self.corpus_name,
            "spans": shape[0],
            "encoder": self.spec.name + (", tuned" if self.tuned else "") + ", neighbours" * self.neighbours,
            "revision": self.spec.revision,
            "layers": self.layers,
            "precision": f"{self.computed_in}, stored as {self.stored_in.name}",
            "feature_version": self.spec.feature_version,
        }
        with replacing(path) as partial, new_table(partial, shape, self.stored_in, description) as rows:
            encoder.encode(self.corpus, rows, neighbours=self.neighbours)
