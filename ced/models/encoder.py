"""Running the encoder, to turn candidate spans into vectors."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from threading import Lock
from typing import Self

import numpy as np
import torch
from torch.func import functional_call
from torch.nn.utils.rnn import pad_sequence

from ced.data.corpus import Corpus
from ced.data.loading import without_collection
from ced.errors import UserError
from ced.models.cpu_dropout import CpuDropout
from ced.models.encoder_spec import EncoderSpec
from ced.models.hardware import uses_bfloat16
from ced.models.pieces import sentence_pieces, windows

_PIECES_PER_BATCH = {"cpu": 1024, "cuda": 32768}  # A CPU is faster while a batch fits its cache.


class _WithoutCudnn:
    """Turns cuDNN's attention off. The switch is the process's, so the last block to end restores it.

    torch prefers cuDNN from the H100 on, but it plans anew for each shape, which can outlast the step.
    Unlike `sdpa_kernel(...)`, this can be entered again, as checkpointing does in each backward pass.
    """

    def __init__(self) -> None:
        self._lock, self._blocks, self._was_enabled = Lock(), 0, True

    def __enter__(self) -> None:
        with self._lock:
            if not self._blocks:
                self._was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
                torch.backends.cuda.enable_cudnn_sdp(False)
            self._blocks += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                torch.backends.cuda.enable_cudnn_sdp(self._was_enabled)


without_cudnn = _WithoutCudnn()


class _Together(ExitStack):
    """Several contexts as one, which can be entered again."""

    def __init__(self, *contexts: AbstractContextManager[object]):
        super().__init__()
        self._contexts = contexts

    def __enter__(self) -> Self:
        for context in self._contexts:
            self.enter_context(context)
        return self


@dataclass(frozen=True)
class _Window:
    """One input sequence, and the halves of span vectors that are read from its output."""

    pieces: list[int]
    rows: np.ndarray
    halves: np.ndarray
    positions: np.ndarray
    # For each of those, the positions just before and after its span.
    around: np.ndarray


def table_type(precision: str) -> type[np.floating]:
    return np.float32 if precision == "float32" else np.float16


def row_width(spec: EncoderSpec, layers: tuple[int, ...], neighbours: bool) -> int:
    return 2 * (len(layers) + 2 * neighbours) * spec.width


class Encoder:
    @without_collection()
    def __init__(self, spec: EncoderSpec, layers: tuple[int, ...], precision: str, device: torch.device):
        self.layers, self.device = layers, device
        from ced.models.pretrained import load_encoder  # Transformers is slow, and a cache needs none.

        dtype = torch.bfloat16 if uses_bfloat16(precision, device) else torch.float32
        self.tokenizer, model, self.recipe = load_encoder(spec, max(*layers, 1), dtype)
        self.model = model.to(device).eval().requires_grad_(False)
        self.width = len(layers) * spec.width
        # RoBERTa and its kin number positions from just after the padding id.
        padding_id = getattr(getattr(model, "embeddings", None), "padding_idx", None)
        positions = model.config.max_position_embeddings - (0 if padding_id is None else padding_id + 1)
        self.room = min(positions, self.tokenizer.model_max_length) - 2

    @torch.inference_mode()
    def encode(
        self, corpus: Corpus, table: np.ndarray, shows_progress: bool = True, neighbours: bool = False
    ) -> None:
        """Fill each row of `table` with the outputs at its span's first piece and at its last piece.

        With `neighbours`, both halves end with the last chosen layer's outputs before and after the span.
        """
        from ced.console import progress_bar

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
                    if neighbours:
                        beside = state[window.around, -self.width // len(self.layers) :]
                        vectors = np.hstack([vectors, beside[:, 0], beside[:, 1]])
                    if not np.isfinite(vectors).all():
                        raise UserError(
                            f"the encoder's output is not finite in {table.dtype.name}. "
                            "Set encoder.precision=float32, or choose other layers."
                        )
                    halves[window.rows, window.halves] = vectors
                progress.advance(bar, sum(lengths[part]))

    def states(
        self, mask: torch.Tensor, weights: Mapping[str, torch.Tensor] | None = None, **inputs: torch.Tensor
    ) -> torch.Tensor:
        """The chosen layers' joined outputs for `input_ids` or `inputs_embeds`, under any other `weights`."""
        if self.recipe.pads:
            return self._states(mask, weights, inputs)
        lengths = mask.sum(dim=1)
        states = mask.new_zeros((*mask.shape, self.width), dtype=self.model.dtype)
        for length in lengths.unique().tolist():
            same = (lengths == length, slice(length))
            states[same] = self._states(
                mask[same], weights, {name: tensor[same] for name, tensor in inputs.items()}
            )
        return states

    def _states(
        self, mask: torch.Tensor, weights: Mapping[str, torch.Tensor] | None, inputs: dict[str, torch.Tensor]
    ) -> torch.Tensor:
        given = {"attention_mask": mask.long(), "output_hidden_states": True, **inputs}
        with self._kernels():
            output = functional_call(self.model, dict(weights), (), given) if weights else self.model(**given)
        return torch.cat([output.hidden_states[layer] for layer in self.layers], dim=-1)

    def _kernels(self) -> _Together:
        drops_on_cpu = self.model.training and self.device.type == "cpu"
        return _Together(without_cudnn, *[CpuDropout()] * drops_on_cpu)

    def enable_checkpointing(self) -> None:
        """Recompute each layer's activations in the backward pass."""
        if not self.model.supports_gradient_checkpointing:
            raise UserError("this encoder has no gradient checkpointing. Lower prompts.token_budget instead.")
        # A layer is recomputed outside `states`, and must choose the same kernels.
        options = {"use_reentrant": False, "context_fn": lambda: (nullcontext(), self._kernels())}
        # Transformers 5.27 deprecates this name for one that 5.17 lacks.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            self.model.gradient_checkpointing_enable(options)
        self.model.disable_input_require_grads()  # The prompts already make the input need a gradient.

    def word_pieces(self, words: set[str]) -> dict[str, list[int]]:
        """Tokenise each word. One that the tokenizer erases, such as a zero-width space, becomes unknown."""
        texts = [[word and self.recipe.word_prefix + word] for word in words]
        encoded = self.tokenizer(texts, is_split_into_words=True, add_special_tokens=False).input_ids
        return {word: ids or [self.recipe.unknown] for word, ids in zip(words, encoded, strict=True)}

    def _forward(self, batch: list[_Window]) -> torch.Tensor:
        pieces = [torch.tensor(window.pieces) for window in batch]
        ids = pad_sequence(pieces, batch_first=True, padding_value=self.tokenizer.pad_token_id or 0)
        mask = pad_sequence([torch.ones_like(sequence) for sequence in pieces], batch_first=True)
        return self.states(mask.to(self.device), input_ids=ids.to(self.device))

    def _windows(self, corpus: Corpus) -> Iterator[_Window]:
        """One window per sentence, or several equal ones for a sentence that the encoder cannot hold."""
        for pieces, own_rows, span_ends in sentence_pieces(corpus, self.word_pieces):
            for start, end in windows(len(pieces), self.room):
                rows, halves = np.nonzero((start <= span_ends) & (span_ends < end))
                sequence = [self.recipe.start, *pieces[start:end], self.recipe.end]
                positions = span_ends[rows, halves] - start + 1
                around = (span_ends[rows] - start + [0, 2]).clip(0, len(sequence) - 1)
                yield _Window(sequence, own_rows.start + rows, halves, positions, around)


def batches_within(budget: int, longest_first: Sequence[int]) -> Iterator[slice]:
    """Runs of sequences that, padded to their first one's length, stay within the budget. One always fits."""
    start = 0
    while start < len(longest_first):
        size = max(1, budget // longest_first[start])
        yield slice(start, start + size)
        start += size


def passes_within(budget: int, lengths: np.ndarray) -> list[np.ndarray]:
    """The sequences' numbers, in groups of like length that each stay within the budget."""
    order = np.argsort(-lengths, kind="stable")
    return [np.sort(order[part]) for part in batches_within(budget, lengths[order].tolist())]
