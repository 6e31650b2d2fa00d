"""An exported model's logits, from ONNX Runtime."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ced.config.entries import Entries
from ced.data.corpus import Corpus
from ced.deployment.export_folder import ENCODER, HEAD, TOKENIZER, Description, read_manifest
from ced.errors import UserError
from ced.host import thread_count
from ced.models.pieces import sentence_pieces, windows

# A window's pieces, its rows, and the positions of each row's first and last piece.
_Window = tuple[list[int], np.ndarray, np.ndarray]
# Enough that the weights are read once for several sentences, and few enough to stay in the CPU's cache.
_PIECES_PER_BATCH = 192
_MAX_PADDING = 0.2


class OnnxScorer:
    def __init__(self, folder: Path, overrides: Entries):
        for key, entry in overrides.items():
            if (key, str(entry)) not in (("train.device", "cpu"), ("train.device", "auto")):
                raise UserError(f"{entry.origin}: an exported model runs on the CPU, and takes no settings.")
        manifest = read_manifest(folder)
        self.description: Description = manifest
        self._framing = manifest.framing
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._tokenizer.encode_special_tokens = True  # So that "[SEP]" in a sentence stays text.
        self._encoder, self._head = _session(folder / ENCODER), _session(folder / HEAD)
        self._head_inputs = [given.name for given in self._head.get_inputs()]
        self._pads = any(given.name == "mask" for given in self._encoder.get_inputs())
        self.parallelism = thread_count()

    def score(self, corpus: Corpus) -> tuple[np.ndarray, np.ndarray | None]:
        parts = sorted(self._windows(corpus), key=lambda window: -len(window[0]))
        batches = list(self._batches(parts))
        if min(self.parallelism, len(batches)) == 1:
            outputs = list(chain.from_iterable(map(self._run, batches)))
        else:
            with ThreadPoolExecutor(self.parallelism) as pool:
                outputs = list(chain.from_iterable(pool.map(self._run, batches)))
        as_given = np.concatenate([rows for _, rows, _ in parts]).argsort()
        logits, *preferences = (np.concatenate(column)[as_given] for column in zip(*outputs, strict=True))
        return logits, preferences[0] if preferences else None

    def word_pieces(self, words: set[str]) -> dict[str, list[int]]:
        prefix, unknown = self._framing.word_prefix, [self._framing.unknown]
        encode = self._tokenizer.encode
        return {
            word: encode([word and prefix + word], is_pretokenized=True, add_special_tokens=False).ids
            or unknown
            for word in words
        }

    def _batches(self, longest_first: list[_Window]) -> Iterator[list[_Window]]:
        batch: list[_Window] = []
        for window in longest_first:
            longest = len((batch or [window])[0][0])
            is_too_short = len(window[0]) < longest * (1 - _MAX_PADDING * self._pads)
            if batch and (is_too_short or longest * (len(batch) + 1) > _PIECES_PER_BATCH):
                yield batch
                batch = []
            batch.append(window)
        yield batch

    def _run(self, batch: list[_Window]) -> list[list[np.ndarray]]:
        lengths = np.array([len(pieces) for pieces, _, _ in batch])
        mask = np.arange(lengths[0]) < lengths[:, None]
        padded = np.full(mask.shape, self._framing.end, np.int64)
        padded[mask] = np.concatenate([pieces for pieces, _, _ in batch])
        inputs = {"pieces": padded} | ({"mask": mask.astype(np.int64)} if self._pads else {})
        (states,) = self._encoder.run(None, inputs)
        return list(map(self._classify, batch, states))

    def _classify(self, window: _Window, states: np.ndarray) -> list[np.ndarray]:
        pieces, _, ends = window
        around = (ends + np.array([-1, 1])).clip(0, len(pieces) - 1)
        inputs = {"states": states, "ends": ends, "around": around}
        return self._head.run(None, {name: inputs[name] for name in self._head_inputs})

    def _windows(self, corpus: Corpus) -> Iterator[_Window]:
        """Cut sentences to fit the encoder. A span is read in the window of its first piece."""
        framing = self._framing
        for pieces, rows, span_ends in sentence_pieces(corpus, self.word_pieces):
            for start, end in windows(len(pieces), framing.room):
                if (own := np.flatnonzero((start <= span_ends[:, 0]) & (span_ends[:, 0] < end))).size:
                    ends = span_ends[own].clip(max=end - 1) - start + 1
                    yield [framing.start, *pieces[start:end], framing.end], rows.start + own, ends


def _session(path: Path) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It reports to its makers unless told so first.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Threads each take whole batches.
    options.log_severity_level = 3
    # It would keep a plan for each length of sentence.
    options.enable_mem_pattern = False
    # These fused kernels are slower than their parts.
    slower = ["SkipLayerNormFusion", "BiasGeluFusion"]
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"], disabled_optimizers=slower)
