"""The frozen encoder: from candidate spans to vectors."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from torch.nn.utils.rnn import pad_sequence

from ced.console import progress_bar
from ced.data.corpus import Corpus
from ced.errors import UserError
from ced.model.attention import without_cudnn
from ced.model.encoder_spec import EncoderSpec, cannot_load
from ced.model.hardware import uses_bfloat16

_PIECES_PER_BATCH = {"cpu": 1024, "cuda": 32768}  # A CPU is faster while a batch fits its cache.
# Transformers would otherwise fetch kernels from the hub: for its layers, and for the attention that a config
# names. With None it takes torch's attention.
_NO_CODE: dict[str, Any] = {"use_kernels": False, "attn_implementation": None, "weights_only": True}


@dataclass(frozen=True)
class _Window:
    """One input sequence, and the halves of span vectors that are read from its output."""

    pieces: list[int]
    rows: np.ndarray
    halves: np.ndarray
    positions: np.ndarray


class Encoder:
    def __init__(self, spec: EncoderSpec, layers: tuple[int, ...], precision: str, device: torch.device):
        self.layers, self.device = layers, device
        self.tokenizer, model = _load(spec, depth=max(*layers, 1))
        dtype = torch.bfloat16 if uses_bfloat16(precision, device) else torch.float32
        self.model = model.to(device=device, dtype=dtype).eval().requires_grad_(False)
        self.width = len(layers) * spec.width
        # RoBERTa and its kin number positions from just after the padding id.
        padding_id = getattr(getattr(model, "embeddings", None), "padding_idx", None)
        positions = model.config.max_position_embeddings - (0 if padding_id is None else padding_id + 1)
        self.room = min(positions, self.tokenizer.model_max_length) - 2

    @torch.inference_mode()
    def encode(self, corpus: Corpus, table: np.ndarray, shows_progress: bool = True) -> None:
        """Fill each row of `table` with the outputs at its span's first piece and at its last piece."""
        halves = table.reshape(len(table), 2, -1)
        windows = sorted(self._windows(corpus), key=lambda window: -len(window.pieces))
        with progress_bar(shows_progress) as progress:
            lengths = [len(window.pieces) for window in windows]
            bar = progress.add_task("Encoding word pieces", total=sum(lengths))
            for part in batches_within(_PIECES_PER_BATCH[self.device.type], lengths):
                batch = windows[part]
                states = self._forward(batch).to("cpu", getattr(torch, table.dtype.name))
                for window, state in zip(batch, states.numpy(), strict=True):
                    vectors = state[window.positions]
                    if not np.isfinite(vectors).all():
                        raise UserError(
                            f"the encoder's output is not finite in {table.dtype.name}. "
                            "Set encoder.precision=float32, or choose other layers."
                        )
                    halves[window.rows, window.halves] = vectors
                progress.advance(bar, sum(lengths[part]))

    def states(self, mask: torch.Tensor, **inputs: torch.Tensor) -> torch.Tensor:
        """The chosen layers' outputs, joined, for `input_ids` or `inputs_embeds`."""
        with without_cudnn:
            output = self.model(attention_mask=mask, output_hidden_states=True, **inputs)
        return torch.cat([output.hidden_states[layer] for layer in self.layers], dim=-1)

    def enable_checkpointing(self) -> None:
        """Recompute each layer's activations in the backward pass."""
        if not self.model.supports_gradient_checkpointing:
            raise UserError("this encoder has no gradient checkpointing. Lower prompts.token_budget instead.")
        # A layer is recomputed outside `states`, and must choose the same attention kernel.
        options = {"use_reentrant": False, "context_fn": lambda: (without_cudnn, without_cudnn)}
        # Transformers 5.27 deprecates this name for one that 5.17 lacks.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            self.model.gradient_checkpointing_enable(options)
        self.model.disable_input_require_grads()  # The prompts already make the input need a gradient.

    def pieces(self, corpus: Corpus) -> Iterator[tuple[list[int], range, np.ndarray]]:
        """For each sentence with a candidate: its pieces, its rows, and each row's first and last piece."""
        pieces_of = self.word_pieces({word for sentence in corpus.sentences for word in sentence.words})
        first_rows = np.searchsorted(corpus.spans[:, 0], np.arange(len(corpus.sentences) + 1))
        for sentence, first, last in zip(corpus.sentences, first_rows[:-1], first_rows[1:], strict=True):
            if first < last:
                words = [pieces_of[word] for word in sentence.words]
                word_starts = np.array([0, *accumulate(map(len, words))])
                span_ends = word_starts[corpus.spans[first:last, 1:]] - [0, 1]
                yield list(chain.from_iterable(words)), range(first, last), span_ends

    def word_pieces(self, words: set[str]) -> dict[str, list[int]]:
        """A word that the tokenizer erases, such as a zero-width space, becomes the unknown piece."""
        encoded = self.tokenizer(
            [[word] for word in words], is_split_into_words=True, add_special_tokens=False
        ).input_ids
        return {word: ids or [self.tokenizer.unk_token_id] for word, ids in zip(words, encoded, strict=True)}

    def _forward(self, batch: list[_Window]) -> torch.Tensor:
        pieces = [torch.tensor(window.pieces) for window in batch]
        ids = pad_sequence(pieces, batch_first=True, padding_value=self.tokenizer.pad_token_id or 0)
        mask = pad_sequence([torch.ones_like(sequence) for sequence in pieces], batch_first=True)
        return self.states(mask.to(self.device), input_ids=ids.to(self.device))

    def _windows(self, corpus: Corpus) -> Iterator[_Window]:
        """One window per sentence, or several equal ones for a sentence that the encoder cannot hold."""
        for pieces, own_rows, span_ends in self.pieces(corpus):
            for part in np.array_split(np.arange(len(pieces)), -(-len(pieces) // self.room)):
                start, end = part[0], part[-1] + 1
                rows, halves = np.nonzero((start <= span_ends) & (span_ends < end))
                sequence = [self.tokenizer.cls_token_id, *pieces[start:end], self.tokenizer.sep_token_id]
                yield _Window(sequence, own_rows.start + rows, halves, span_ends[rows, halves] - start + 1)


def batches_within(budget: int, longest_first: Sequence[int]) -> Iterator[slice]:
    """Runs of sequences that, padded to their first one's length, stay within the budget. One always fits."""
    start = 0
    while start < len(longest_first):
        size = max(1, budget // longest_first[start])
        yield slice(start, start + size)
        start += size


def _load(spec: EncoderSpec, depth: int) -> tuple[Any, Any]:
    """The tokenizer, and the model's first `depth` layers."""
    # Transformers reports every weight that goes unused, and the layers past `depth` are meant to.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source: dict[str, Any] = {"revision": spec.revision, "trust_remote_code": False}
    try:
        # With split_special_tokens, "[SEP]" in a sentence stays text.
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            spec.name, add_prefix_space=True, split_special_tokens=True, **source
        )
        if None in (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.unk_token_id):
            raise ValueError("its tokenizer lacks a start, end or unknown token")
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise ValueError("its tokenizer has no vocabulary")
        config = transformers.AutoConfig.from_pretrained(spec.name, **source)
        config.num_hidden_layers = depth
        config.gradient_checkpointing = False  # prompts.checkpointing decides.
        model, report = transformers.AutoModel.from_pretrained(
            spec.name, config=config, output_loading_info=True, **_NO_CODE, **source
        )
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise ValueError(f"its weights lack {missing[0]}")
    except UnpicklingError:
        raise cannot_load(spec.name, ValueError("its weights file holds more than tensors")) from None
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise cannot_load(spec.name, error) from None
    if depth < spec.depth and hasattr(model, "final_norm"):
        model.final_norm = torch.nn.Identity()  # In ModernBERT it belongs to the true last layer alone.
    return tokenizer, model
