"""The cache of span vectors: encoded once per host, then shared by all trials through a memory map."""

import logging
import os
from pathlib import Path

import numpy as np
import platformdirs
import torch
from filelock import FileLock

from ced.data.corpus import Corpus
from ced.files import digest, replacing
from ced.model.encoder_spec import EncoderSpec

logger = logging.getLogger(__name__)

# Raise this when the same inputs come to give other vectors.
_CACHE_VERSION = 1


def cache_folder() -> Path:
    return Path(os.environ.get("CED_CACHE") or platformdirs.user_cache_dir("ced")).absolute() / "features"


def table_type(precision: str) -> type[np.floating]:
    return np.float32 if precision == "float32" else np.float16


def cached_features(
    corpus: Corpus, spec: EncoderSpec, layers: tuple[int, ...], precision: str, device: torch.device
) -> np.ndarray:
    """A read-only table with one vector for each of the corpus's rows."""
    key = digest([_CACHE_VERSION, corpus.text_hash, spec.revision, layers, precision])
    path = cache_folder() / f"{key}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # The system frees a killed holder's lock, and the next holder overwrites its partial file.
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                _encode_into(path, corpus, spec, layers, precision, device)
    return np.load(path, mmap_mode="r")


def _encode_into(
    path: Path,
    corpus: Corpus,
    spec: EncoderSpec,
    layers: tuple[int, ...],
    precision: str,
    device: torch.device,
) -> None:
    from ced.model.encoder import Encoder  # Transformers takes seconds to import, and a cache hit needs none.

    encoder = Encoder(spec, layers, precision, device)
    logger.info("Encoding with %s, layers %s, into %s", spec.name, list(layers), path)
    shape = (len(corpus.labels), 2 * len(layers) * spec.width)
    with replacing(path) as partial:
        table = np.lib.format.open_memmap(partial, mode="w+", dtype=table_type(precision), shape=shape)
        _reserve_space(partial)
        encoder.encode(corpus, table)
        table.flush()
    del encoder
    torch.cuda.empty_cache()


def _reserve_space(path: Path) -> None:
    """Make a full disk an error now. Behind a memory map it would be a SIGBUS, and after much encoding."""
    if hasattr(os, "posix_fallocate"):
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
