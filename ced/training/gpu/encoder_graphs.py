"""Training prompts with the frozen encoder's passes replayed as CUDA graphs.

Python takes several times longer to start a pass's kernels than the GPU takes to run them. Batches differ in
length, so each is padded to one of a few lengths, and each shape is recorded when it first comes.
"""

import logging
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ced.errors import first_line
from ced.methods.contract import Batches
from ced.models.encoder import Encoder
from ced.models.prompt_detector import PromptDetector
from ced.training.gpu.cuda_graph import CudaRecorder
from ced.training.step import Step, StepRecord

logger = logging.getLogger(__name__)

_LENGTH_STEP = 16
# A step passes its new sentences and its replayed ones, and SAM passes both again.
_MAX_OPEN_PASSES = 4


class PromptStep:
    """The plain step, in which the detector's encoder is replayed."""

    def __init__(self, step: Step, detector: PromptDetector, recorder: CudaRecorder):
        self._step, self._detector = step, detector
        self._slots = [_Slot(detector.encoder, recorder) for _ in range(_MAX_OPEN_PASSES)]
        # Why the plain passes have taken over, if they have.
        self.fault: str | None = None

    def __call__(self, batches: Batches) -> StepRecord:
        self._detector.fast_states = self._states
        try:
            return self._step(batches)
        finally:
            self._detector.fast_states = None

    def _states(self, mask: Tensor, embeddings: Tensor) -> Tensor:
        encoder, length = self._detector.encoder, mask.shape[1]
        slot = next((slot for slot in self._slots if slot.is_free), None)
        if slot and embeddings.requires_grad:
            padding = min(-length % _LENGTH_STEP, encoder.room + 2 - length)
            padded = functional.pad(mask, (0, padding)), functional.pad(embeddings, (0, 0, 0, padding))
            try:
                return _Replayed.apply(slot, slot.recording(*padded), *padded)[:, :length]
            except RuntimeError as error:
                self.fault = (
                    f"The encoder could not be captured, and runs the plain way ({first_line(error)})."
                )
                logger.warning("%s", self.fault)
                self._slots.clear()  # Without a slot, every later pass is plain.
        return encoder.states(mask, inputs_embeds=embeddings)


class _Recording:
    """A forward and a backward pass of one shape, with the tensors that they read and fill."""

    def __init__(self, encoder: Encoder, recorder: CudaRecorder, pool: object, mask: Tensor, given: Tensor):
        self.mask, self.embeddings = mask.clone(), given.detach().clone()

        def forward() -> tuple[Tensor, Tensor]:
            leaf = self.embeddings.detach().requires_grad_()
            return leaf, encoder.states(self.mask, inputs_embeds=leaf)

        def backward() -> Tensor:
            # The activations are kept, so that several backward passes can follow one forward pass.
            return torch.autograd.grad(states, leaf, self.states_gradient, retain_graph=True)[0]

        with torch.random.fork_rng(devices=[mask.device] if mask.is_cuda else []):
            with recorder.rehearsing():
                leaf, states = forward()
                self.states_gradient = torch.zeros_like(states)
                backward()
            self.forward, (leaf, states) = recorder.record(forward, pool)
            self.backward, self.gradient = recorder.record(backward, pool)
        self.states = states.detach()


class _Slot:
    """Room for one pass's activations. The recordings of all shapes share it, as only one is in use."""

    def __init__(self, encoder: Encoder, recorder: CudaRecorder):
        self._encoder, self._recorder, self._pool = encoder, recorder, recorder.new_pool()
        self._recordings: dict[torch.Size, _Recording] = {}
        # The autograd node that may yet ask for the backward pass.
        self.user: Callable[[], object] = lambda: None

    @property
    def is_free(self) -> bool:
        return self.user() is None

    def recording(self, mask: Tensor, embeddings: Tensor) -> _Recording:
        if mask.shape not in self._recordings:
            self._recordings[mask.shape] = _Recording(
                self._encoder, self._recorder, self._pool, mask, embeddings
            )
        return self._recordings[mask.shape]


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(node: Any, slot: _Slot, recording: _Recording, mask: Tensor, embeddings: Tensor) -> Tensor:
        slot.user, node.recording = weakref.ref(node), recording
        recording.mask.copy_(mask)
        recording.embeddings.copy_(embeddings)
        recording.forward()
        return recording.states.clone()

    @staticmethod
    def backward(node: Any, gradient: Tensor) -> tuple[None, None, None, Tensor]:
        node.recording.states_gradient.copy_(gradient)
        node.recording.backward()
        return None, None, None, node.recording.gradient.clone()
