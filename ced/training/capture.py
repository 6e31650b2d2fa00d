"""Recording a whole step once as a CUDA graph, and replaying it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from accelerate import Accelerator
from torch import Tensor

from ced.methods.contract import Batch, Batches, Stage
from ced.model.detector import Detector
from ced.settings.relevance import names_file
from ced.settings.schema import Settings
from ced.training.device_step import DeviceStep
from ced.training.step import Step, StepRecord

logger = logging.getLogger(__name__)

# Real steps before the capture, in which AdamW and cuBLAS allocate what they keep.
_WARM_UP_STEPS = 3


def build_step(
    detector: Detector,
    stage: Stage,
    optimizer: torch.optim.Optimizer,
    settings: Settings,
    accelerator: Accelerator,
) -> Callable[[Batches], StepRecord]:
    parts = (detector, stage, optimizer, settings, accelerator)
    if not (
        can_capture(settings, accelerator.num_processes) and (recorder := recorder_for(accelerator.device))
    ):
        return Step(*parts)
    return CapturedStep(DeviceStep(*parts), Step(*parts), optimizer, recorder)


def can_capture(settings: Settings, ranks: int) -> bool:
    # Prompts change shape at every step, a user's Python may do anything, and the other combiners solve on
    # the host.
    is_fixed = not (settings.prompts.enabled or names_file(settings.method))
    return settings.train.capture and is_fixed and settings.combiner.kind in ("fixed", "nash") and ranks == 1


class CudaRecorder:
    """All that capturing asks of CUDA itself."""

    def __init__(self, device: torch.device):
        self._device, self._stream = device, torch.cuda.Stream(device)

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Work on the stream that will be captured."""
        main = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(main)
        with torch.cuda.stream(self._stream):
            yield
        main.wait_stream(self._stream)

    def record(self, work: Callable[[], StepRecord]) -> tuple[Callable[[], None], StepRecord]:
        """Do none of the work. Returns a call that does it, and the tensors which that call fills."""
        graph, main = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self._device)
        generator = torch.cuda.default_generators[main.device.index]
        untouched = generator.clone_state()
        try:
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                return graph.replay, work()
        except RuntimeError:
            # A capture that breaks off leaves its stream current, and the generator refusing to draw.
            torch.cuda.set_stream(main)
            generator.graphsafe_set_state(untouched)
            raise


def recorder_for(device: torch.device) -> CudaRecorder | None:
    return CudaRecorder(device) if device.type == "cuda" else None


class CapturedStep:
    """Replays for batches of the first one's shapes. An epoch's last, shorter one is computed as usual."""

    def __init__(self, step: Step, plain: Step, optimizer: torch.optim.Optimizer, recorder: CudaRecorder):
        self._step, self._plain, self._optimizer, self._recorder = step, plain, optimizer, recorder
        self._inputs: Batches = {}
        self._rehearsed, self._has_failed = 0, False
        self._graph: tuple[Callable[[], None], StepRecord] | None = None
        for group in optimizer.param_groups:  # A number would be fixed at the capture.
            group["lr"] = torch.tensor(group["lr"], device=group["params"][0].device)

    def __call__(self, batches: Batches) -> StepRecord:
        """The record holds only until the next call."""
        if self._has_failed:
            return self._plain(batches)
        if not self._inputs:
            self._inputs = {name: _copy(batch) for name, batch in batches.items()}
        if _shapes(batches) != _shapes(self._inputs):
            return self._step(batches)
        for fixed, tensor in zip(_tensors(self._inputs), _tensors(batches), strict=True):
            fixed.copy_(tensor)

        if self._rehearsed < _WARM_UP_STEPS:
            self._rehearsed += 1
            with self._recorder.rehearsing():
                return self._step(self._inputs)
        if self._graph is None:
            try:
                self._graph = self._capture()
            except RuntimeError as error:
                reason = str(error).partition("\n")[0]
                logger.warning("The step could not be captured, and runs the plain way (%s).", reason)
                self._has_failed = True
                return self._plain(batches)
        replay, record = self._graph
        replay()
        return record

    def _capture(self) -> tuple[Callable[[], None], StepRecord]:
        # Fused AdamW computes the same either way. It wants the flag in a capture, and warns of it outside.
        groups = self._optimizer.param_groups
        try:
            for group in groups:
                group["capturable"] = True
            return self._recorder.record(lambda: self._step(self._inputs))
        finally:
            for group in groups:
                group["capturable"] = False


def _copy(batch: Batch) -> Batch:
    return Batch._make(None if rows is None else rows.clone() for rows in batch)


def _tensors(batches: Batches) -> list[Tensor]:
    return [rows for batch in batches.values() for rows in batch if rows is not None]


def _shapes(batches: Batches) -> dict[str, list[torch.Size | None]]:
    return {name: [None if rows is None else rows.shape for rows in batch] for name, batch in batches.items()}
