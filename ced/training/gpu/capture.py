"""Recording a whole step once as a CUDA graph, and replaying it."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

from ced.config.schema import Settings
from ced.errors import first_line
from ced.methods.contract import Batch, Batches, Stage
from ced.models.detector import SpanDetector
from ced.models.prompt_detector import PromptDetector
from ced.training.accelerator import Accelerator
from ced.training.flat_step import FlatStep, HostStep
from ced.training.gpu.cuda_graph import CudaRecorder, recorder_for
from ced.training.gpu.encoder_graphs import PromptStep
from ced.training.gpu.step_check import compare_steps, undone
from ced.training.gradients import GradientFunction
from ced.training.step import Step, StepRecord

logger = logging.getLogger(__name__)


def build_step(
    detector: SpanDetector,
    stage: Stage,
    optimizer: torch.optim.Optimizer,
    settings: Settings,
    accelerator: Accelerator,
    gradients: GradientFunction | None = None,
    rho: Tensor | None = None,
) -> Callable[[Batches], StepRecord]:
    """The fastest step that this stage can take. The arguments are those of `Step`."""
    parts = (detector, stage, optimizer, settings, accelerator, gradients, rho)
    plain = (Step if gradients is None else HostStep if accelerator.device.type == "cpu" else FlatStep)(
        *parts
    )
    recorder = recorder_for(accelerator.device) if settings.train.capture else None
    if not recorder or accelerator.num_processes > 1:
        return plain
    if stage.is_static:
        return CapturedStep(recorder.step_class(*parts), plain, optimizer, recorder)
    # Checkpointing is for a small card, and an encoder that cannot be padded reads its mask on the host.
    if (
        isinstance(detector, PromptDetector)
        and detector.encoder.recipe.pads
        and not settings.prompts.checkpointing
    ):
        return PromptStep(plain, detector, recorder)
    return plain


class CapturedStep:
    """Replays the recorded step for batches of the first one's shapes.

    The plain step takes an epoch's last, shorter batch, and the first three. The first of those makes AdamW's
    state, the second is recorded, and the third checks the recording on a batch that it has not seen.
    """

    def __init__(self, step: Step, plain: Step, optimizer: torch.optim.Optimizer, recorder: CudaRecorder):
        self._step, self._plain, self._optimizer, self._recorder = step, plain, optimizer, recorder
        self._inputs: Batches = {}
        self._taken = 0
        # Why the plain step has taken over, if it has.
        self.fault: str | None = None
        for group in optimizer.param_groups:  # A number would be fixed at the capture.
            group["lr"] = torch.tensor(group["lr"], device=group["params"][0].device)

    def __call__(self, batches: Batches) -> StepRecord:
        """The record holds only until the next call."""
        if not self._inputs:
            self._inputs = {name: _copy(batch) for name, batch in batches.items()}
        if self.fault or _shapes(batches) != _shapes(self._inputs):
            return self._plain(batches)
        for fixed, tensor in zip(_tensors(self._inputs), _tensors(batches), strict=True):
            fixed.copy_(tensor)
        self._taken += 1
        if self._taken == 1:
            return self._plain(self._inputs)
        if self._taken == 2:
            return self._record()
        return self._check() if self._taken == 3 else self._replay()

    @property
    def is_replayed(self) -> bool:
        """Whether the recording has passed its check, and has taken over."""
        return self._taken >= 3 and not self.fault

    def _record(self) -> StepRecord:
        with undone(self._optimizer):
            try:
                with self._recorder.rehearsing():
                    self._step(self._inputs)
                # Fused AdamW computes the same either way. It needs this in a capture, and else warns of it.
                self._set_capturable(True)
                self._graph, self._outputs = self._recorder.record(lambda: self._step(self._inputs))
            except Exception as error:  # If the fault is the method's own, the plain step raises it again.
                self._give_up(
                    f"The step could not be captured, and runs the plain way ({first_line(error)})."
                )
            finally:
                self._set_capturable(False)
        return self._plain(self._inputs)

    def _check(self) -> StepRecord:
        record, difference = compare_steps(self._replay, lambda: self._plain(self._inputs), self._optimizer)
        if difference:
            self._give_up(f"The captured step differs from the plain one, which takes over ({difference}).")
        return record

    def _replay(self) -> StepRecord:
        self._graph()
        return self._outputs

    def _give_up(self, fault: str) -> None:
        self.fault = fault
        logger.warning("%s", fault)

    def _set_capturable(self, value: bool) -> None:
        for group in self._optimizer.param_groups:
            group["capturable"] = value


def _copy(batch: Batch) -> Batch:
    return Batch._make(None if rows is None else rows.clone() for rows in batch)


def _tensors(batches: Batches) -> list[Tensor]:
    return [rows for batch in batches.values() for rows in batch if rows is not None]


def _shapes(batches: Batches) -> dict[str, list[torch.Size | None]]:
    return {name: [None if rows is None else rows.shape for rows in batch] for name, batch in batches.items()}
