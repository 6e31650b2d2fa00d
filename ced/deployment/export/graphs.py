"""A model as two ONNX graphs: the encoder for a batch of sentences, and the head for one."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import cast

import onnx
import torch
from torch import Tensor, nn

from ced.console import logging_at
from ced.errors import UserError, first_line
from ced.models.detector import SpanDetector
from ced.models.encoder import Encoder

_OPSET = 21
# What to blame if a graph cannot be written, and the way out.
_ENCODER = ("this encoder", "train one on an encoder such as BERT or RoBERTa")
_OWN_LOGITS = ("the method's predict_logits", "write that hook with plain tensor operations")


class _Encoder(nn.Module):
    def __init__(self, encoder: Encoder, suffix: Tensor | None):
        super().__init__()
        self.model, self._layers = encoder.model, encoder.layers
        self.register_buffer("suffix", suffix)

    def forward(self, pieces: Tensor, mask: Tensor | None = None) -> Tensor:
        inputs = {"input_ids": pieces, "attention_mask": mask}
        if isinstance(self.suffix, Tensor):
            words = self.model.get_input_embeddings()(pieces)
            inputs = {"inputs_embeds": torch.cat([words, self.suffix.expand(pieces.shape[0], -1, -1)], dim=1)}
        states = self.model(**inputs, output_hidden_states=True).hidden_states
        return torch.cat([states[layer] for layer in self._layers], dim=-1)


class _Head(nn.Module):
    """`ends` has the positions of each span's first and last piece, and `around` those beside them."""

    def __init__(self, detector: SpanDetector, layer_width: int):
        super().__init__()
        self.detector, self._layer_width = detector, layer_width

    def forward(self, states: Tensor, ends: Tensor, around: Tensor) -> tuple[Tensor, ...]:
        detector, halves = self.detector, states[ends]
        if detector.vector_width > 2 * states.shape[1]:
            beside = states[around][:, :, -self._layer_width :].flatten(1)
            halves = torch.cat([halves, torch.stack([beside, beside], dim=1)], dim=2)
        output = detector.completed(detector.score_in_sentence(halves.flatten(1), states))
        logits = detector.final_logits(output)
        return (logits, *([] if detector.class_means is None else [detector.preferences(output)]))


@torch.no_grad()
def graphs(encoder: Encoder, detector: SpanDetector) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    for module in encoder.model.modules():
        if hasattr(module, "lora_A"):
            module.merge()
    _fold_standardisation(detector)
    first = _Encoder(encoder, detector.suffix()).eval()
    pieces = torch.tensor([[encoder.recipe.start, *[encoder.recipe.unknown] * 5, encoder.recipe.end]] * 2)
    # A graph without a mask is given only sentences of one length.
    pads = encoder.recipe.pads and detector.suffix() is None
    inputs = {"pieces": pieces} | ({"mask": torch.ones_like(pieces)} if pads else {})
    ends = torch.tensor([[1, 1], [2, 3], [4, 4]])
    head = _Head(detector, encoder.width // len(encoder.layers)).eval()
    spans = {"states": first(pieces)[0], "ends": ends, "around": ends + 1}
    return (
        _graph(first, inputs, varying=(0, 1)),
        _graph(head, spans, varying=(0,), culprit=_OWN_LOGITS if detector.rescore else _ENCODER),
    )


def _fold_standardisation(detector: SpanDetector) -> None:
    """Merge it into the first layer. By itself, the mean of a small corpus gives away some of its words."""
    if detector.standardisation is not None:
        (scale, shift), layer = detector.standardisation, cast(nn.Linear, detector.trunk[0])
        layer.bias.add_(layer.weight @ shift)
        layer.weight.mul_(scale)
        detector.standardisation = None


def _graph(
    module: nn.Module,
    inputs: dict[str, Tensor],
    varying: tuple[int, ...],
    culprit: tuple[str, str] = _ENCODER,
) -> onnx.ModelProto:
    try:
        with _quietly():
            program = torch.onnx.export(
                module,
                tuple(inputs.values()),
                input_names=list(inputs),
                dynamic_shapes=[dict.fromkeys(varying, torch.export.Dim.DYNAMIC) for _ in inputs],
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(
            f"torch cannot write {culprit[0]} as ONNX ({first_line(error.__cause__ or error):.200}). "
            f"Use the model as it is, or {culprit[1]}."
        ) from None
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # It has a stack trace, with this machine's paths.
        del node.metadata_props[:]
    del model.graph.metadata_props[:]
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of torch's own internals, and of libraries that no encoder needs."""
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        for name in ("torch.onnx", "onnxscript", "onnx_ir"):
            stack.enter_context(logging_at(logging.ERROR, name))
        yield
