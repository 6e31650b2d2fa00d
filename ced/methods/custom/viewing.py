"""From a task's context to the `Task` and `Rows` that hooks are shown."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from ced.data.corpus import unlabelled_corpus
from ced.data.sentence import WordSpan
from ced.errors import UserError, suggestion
from ced.methods.context import TaskContext
from ced.methods.contract import Batch
from ced.methods.custom.views import Forward, Rows, Span, Task
from ced.models.detector import Output

# Takes the arguments of the detector's `forward`.
Run = Callable[..., Output]


class Views:
    def __init__(self, context: TaskContext):
        self._context = context
        self._copies: dict[str, Tensor] = {}

    def task(self) -> Task:
        context, self._copies = self._context, {}
        return Task(
            old_types=tuple(context.old_types),
            new_types=context.task.new_types,
            mentions=self._mentions,
            exemplars=self._exemplars,
            parameters=self._copied_weights(),
            settings=self._settings,
            batches=self._batches,
            forward=self._forward_now,
            set_weights=self._set_weights,
            masked_language_model=self._masked_language_model,
        )

    def of_type(self, name: str, inputs: Tensor) -> Rows:
        """A type's mentions. They have spans unless rows of the type's past follow them."""
        rows = self._context.mention_rows(name)
        return self._observed(
            *self._context.labelled({name: inputs}), rows if len(rows) == len(inputs) else None
        )

    def in_step(self, output: Output, batch: Batch, parameters: Mapping[str, Tensor], run: Run) -> Rows:
        spans = None if batch.corpus_rows is None else self._context.backbone.spans(batch.corpus_rows.numpy())
        return self._rows(output, batch, spans, parameters, partial(self._forward, parameters, run))

    @cached_property
    def _settings(self) -> Mapping[str, Any]:
        return MappingProxyType(self._context.settings.flat())

    def _rows(
        self,
        output: Output,
        batch: Batch,
        spans: Sequence[Span] | None,
        parameters: Mapping[str, Tensor],
        forward: Forward,
    ) -> Rows:
        assert output.vectors is not None
        return Rows(
            logits=output.logits,
            representation=output.representation,
            labels=batch.labels,
            teacher_logits=batch.teacher,
            parameters=parameters,
            inputs=output.vectors,
            sentence_vectors=output.sentence_vectors,
            spans=spans,
            types=tuple(self._context.class_of),
            forward=forward,
            _encoded=batch.inputs,
        )

    def _observed(self, inputs: Tensor, labels: Tensor, corpus_rows: np.ndarray | None) -> Rows:
        spans = None if corpus_rows is None else self._context.backbone.spans(corpus_rows)
        output = self._context.observe(inputs)
        return self._rows(output, Batch(inputs, labels), spans, self._copied_weights(), self._forward_now)

    def _mentions(self, name: str) -> Rows:
        self._require_among(name, self._context.task.new_types)
        return self.of_type(name, self._context.source.inputs(self._context.mention_rows(name)))

    def _exemplars(self, name: str | None = None) -> Rows:
        context, kept = self._context, self._context.exemplars
        if name is not None:
            self._require_among(name, tuple(context.class_of))
            kept = {name: kept[name]} if name in kept else {}
        nothing = {next(iter(context.class_of)): context.source.inputs(context.task.train.rows[:0])}
        return self._observed(*context.labelled(kept or nothing), None)

    def _batches(self, size: int) -> Iterator[Rows]:
        context, train = self._context, self._context.task.train
        for start in range(0, len(train), size):
            rows, labels = train.rows[start : start + size], torch.tensor(train.labels[start : start + size])
            yield self._observed(context.source.inputs(rows), labels.to(context.backbone.device), rows)

    def _forward_now(self, rows: Rows | Tensor | Sequence[Span], labels: Tensor | None = None) -> Rows:
        detector = self._context.learner.detector.eval()
        leaves = {name: weight.clone().requires_grad_() for name, weight in self._weights().items()}
        return self._forward(leaves, lambda *inputs: functional_call(detector, leaves, inputs), rows, labels)

    def _forward(
        self,
        parameters: Mapping[str, Tensor],
        run: Run,
        rows: Rows | Tensor | Sequence[Span],
        labels: Tensor | None = None,
    ) -> Rows:
        device, spans = self._context.backbone.device, None
        if isinstance(rows, Rows):
            inputs, spans, labels = rows._encoded, rows.spans, rows.labels if labels is None else labels
        elif isinstance(rows, Tensor):
            inputs = rows.to(device)
        else:
            spans = [Span(tuple(sentence), start, end) for sentence, start, end in rows]
            inputs = self._read(spans)
        labels = torch.zeros(len(inputs), dtype=torch.long) if labels is None else labels
        # Only span vectors are floats. A detector that runs the encoder takes the numbers of pieces.
        output = run(inputs, inputs.is_floating_point()) if len(inputs) else self._context.observe(inputs)
        forward = partial(self._forward, parameters, run)
        return self._rows(output, Batch(inputs, labels.to(device)), spans, parameters, forward)

    def _read(self, spans: list[Span]) -> Tensor:
        context = self._context
        for span in spans:
            if not 0 <= span.start < span.end <= len(span.sentence):
                raise self._error(f"forward was given a span that does not lie in its sentence: {span}.")
        if not spans:
            return context.source.inputs(context.task.train.rows[:0])
        corpus = unlabelled_corpus([(span.sentence, [WordSpan(span.start, span.end)]) for span in spans])
        return context.backbone.reader(context.learner)(corpus).inputs(np.arange(len(spans)))

    def _set_weights(self, weights: Mapping[str, Tensor]) -> None:
        own, self._copies = self._weights(), {}
        for name, weight in weights.items():
            if name not in own:
                raise self._error(f"the detector has no weight '{name}'.{suggestion(name, own)}")
            if weight.shape != own[name].shape or not weight.isfinite().all():
                shapes = list(own[name].shape), list(weight.shape)
                raise self._error(
                    "'{}' takes finite values in the shape {}, and was given {}.".format(name, *shapes)
                )
            own[name].copy_(weight.detach())

    def _masked_language_model(self) -> tuple[Any, Any]:
        from ced.models.pretrained import load_masked_language_model

        return load_masked_language_model(self._context.backbone.spec)

    def _weights(self) -> dict[str, Tensor]:
        """The detector's weights, which share its memory and take no gradients."""
        return {name: weight.detach() for name, weight in self._context.learner.detector.named_parameters()}

    def _copied_weights(self) -> dict[str, Tensor]:
        """Copies that a method may keep. They are made anew only after the weights have changed."""
        self._copies = self._copies or {name: weight.clone() for name, weight in self._weights().items()}
        return self._copies

    def _require_among(self, name: str, known: tuple[str, ...]) -> None:
        if name not in known:
            raise self._error(f"'{name}' is not among the types to ask for.{suggestion(name, known)}")

    def _error(self, message: str) -> UserError:
        return UserError(f"{self._context.settings.method}: {message}")
