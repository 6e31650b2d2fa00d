"""The trainable part: from a batch of inputs, one row per span, to logits and span representations."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ced.config.schema import HeadSettings
from ced.models.kernel import Kernel, averaged_halves

# A dimension that hardly varies in the first task may vary later, and must not be blown up.
_MIN_SHARE_OF_MEAN_VARIANCE = 1e-4
# As good as -inf, but 0 times it is 0, and half precision holds it.
NEVER = -1e4


class Output(NamedTuple):
    # [rows, 1 + types]. Column 0 is NA's, and is always 0.
    logits: Tensor
    # [rows, width], before the last ReLU: after it no cosine is negative, and a margin below 0 does nothing.
    representation: Tensor
    # The span vectors that the head read, and the encoder's output at [CLS] where a detector has it.
    vectors: Tensor | None = None
    sentence_vectors: Tensor | None = None

    @property
    def hidden(self) -> Tensor:
        return self.representation.relu()


class ParameterGroups(NamedTuple):
    """The names of a detector's parameters, by their part in it."""

    # The head's hidden layers.
    trunk: list[str]
    # What scores the types from the trunk's output.
    classifier: list[str]
    prompts: list[str]
    encoder: list[str]


class Dropout(nn.Dropout):
    """A stack's members share a mask for their rows. They have one seed, so each would draw it alone too."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.training and self.p):
            return inputs
        shape = inputs.shape[-2:]
        if inputs.is_cpu:  # There, thresholding uniform noise takes a third of `bernoulli_`'s time.
            kept = torch.rand(shape).ge_(self.p)
        else:
            kept = torch.empty(shape, dtype=inputs.dtype, device=inputs.device).bernoulli_(1 - self.p)
        return inputs * kept.div_(1 - self.p).to(inputs.dtype)


def layers(sizes: Sequence[int], dropout: float | None = None) -> nn.Sequential:
    """Linear layers with ReLU, and then any dropout, between them."""
    modules: list[nn.Module] = []
    for fan_in, fan_out in pairwise(sizes):
        if modules:
            modules += [nn.ReLU(inplace=True)] + ([] if dropout is None else [Dropout(dropout)])
        modules.append(nn.Linear(fan_in, fan_out))
    return nn.Sequential(*modules)


class SpanDetector(nn.Module):
    """A head on span vectors."""

    # iCaRL's: [1 + types, width]. With these, the nearest one decides, and the logits do not.
    class_means: Tensor | None
    # BiC's: [2, 1 + types], a scale and a shift for each logit.
    correction: Tensor | None
    # [2, inputs], a scale and a shift for each dimension of a span vector.
    standardisation: Tensor | None
    # What updates have added to the logits.
    kernel: Kernel | None
    # The classes that are never predicted.
    silenced: Tensor | None

    def __init__(self, inputs: int, head: HeadSettings):
        super().__init__()
        self.vector_width, self._averages = inputs, head.pooling == "mean"
        self.input_dropout = Dropout(head.input_dropout) if head.input_dropout else nn.Identity()
        sizes = [inputs // 2 if self._averages else inputs] + [head.width] * head.depth
        self.trunk = layers(sizes, head.dropout)
        # The trunk's dropout lies between its layers, so a trunk of one has it here.
        self.last_dropout = Dropout(head.dropout) if head.depth == 1 and head.dropout else nn.Identity()
        self.classifier = nn.Parameter(torch.zeros(0, head.width))
        self.register_buffer("class_means", None)
        self.register_buffer("correction", None)
        self.register_buffer("standardisation", None)
        self.register_buffer("silenced", None)
        self.register_module("kernel", None)
        # A method's own logits for prediction. This is code, so it is not stored.
        self.rescore: Callable[[Output], Tensor] | None = None

    def forward(self, inputs: Tensor, is_vectors: bool = False) -> Output:
        """Score a batch. With `is_vectors`, it holds span vectors, whatever this detector otherwise reads."""
        return self.completed(self.score_vectors(inputs) if is_vectors else self.score(inputs))

    def completed(self, output: Output) -> Output:
        """Add NA's column to the logits, and apply BiC's correction, the updates and the removed classes."""
        logits = functional.pad(output.logits.float(), (1, 0))
        if self.correction is not None:
            logits = logits * self.correction[0] + self.correction[1]
        if self.kernel is not None:
            logits = self.kernel(output.vectors, logits)
        if self.silenced is not None:
            logits = logits.index_fill(-1, self.silenced, NEVER)
        return output._replace(logits=logits, representation=output.representation.float())

    def score(self, inputs: Tensor) -> Output:
        """Score a batch with the trained layers alone. The logits lack NA's column."""
        return self.score_vectors(inputs)

    def score_vectors(self, vectors: Tensor) -> Output:
        representation = self.represent(vectors)
        logits = functional.linear(self.last_dropout(representation.relu()), self.classifier)
        return Output(logits, representation, vectors)

    def suffix(self) -> Tensor | None:
        """The embeddings that the encoder reads after each sentence."""
        return None

    def score_in_sentence(self, vectors: Tensor, states: Tensor) -> Output:
        """As `score`, for spans of one sentence, given the encoder's outputs for it and its suffix."""
        return self.score_vectors(vectors)

    def parameter_groups(self) -> ParameterGroups:
        return ParameterGroups(
            [name for name, _ in self.trunk.named_parameters("trunk")], ["classifier"], [], []
        )

    def represent(self, spans: Tensor) -> Tensor:
        spans = self._pooled(spans)
        if self.standardisation is not None:
            spans = torch.addcmul(self.standardisation[1], spans, self.standardisation[0])
        return self.trunk(self.input_dropout(spans))

    @property
    def reads_inputs_as_is(self) -> bool:
        """Whether a span vector goes straight into the first layer."""
        return (
            not self._averages
            and self.standardisation is None
            and isinstance(self.input_dropout, nn.Identity)
        )

    def vectors(self, inputs: Tensor) -> Tensor:
        """The span vectors of these inputs, without dropout or gradients."""
        return inputs

    def standardise_by(self, passes: Iterable[Tensor]) -> None:
        """From now on, scale and shift span vectors so that these ones get the mean 0 and the variance 1."""
        pooled = (self._pooled(self.vectors(inputs)) for inputs in passes)
        parts = [(len(rows), *torch.var_mean(rows, dim=0, correction=0)) for rows in pooled]
        counts, variances, means = zip(*parts, strict=True)
        shares = means[0].new_tensor(counts) / sum(counts)
        mean = shares @ torch.stack(means)
        variance = shares @ (torch.stack(variances) + (torch.stack(means) - mean).square())
        least = _MIN_SHARE_OF_MEAN_VARIANCE * variance.mean()
        scale = variance.clamp(min=least).rsqrt() if least else torch.ones_like(mean)
        self.standardisation = torch.stack([scale, -mean * scale])

    def decide(self, output: Output) -> Tensor:
        """The class of each row. By the logits, it is an event exactly when some type's is above 0."""
        return self.preferences(output).argmax(dim=-1)

    def final_logits(self, output: Output) -> Tensor:
        """The logits that predictions and their scores come from."""
        if self.rescore is None:
            return output.logits
        logits = self.rescore(output)
        return logits if self.silenced is None else logits.index_fill(1, self.silenced, -torch.inf)

    def preferences(self, output: Output) -> Tensor:
        """Return [rows, classes], where a row's highest wins: the logits, or nearness to the class means."""
        if self.class_means is None:
            return self.final_logits(output)
        distances = self.class_means.square().sum(dim=1) - 2 * output.hidden @ self.class_means.T
        # A class with no example has no mean.
        return -distances.nan_to_num(nan=torch.inf)

    def grow(self, new_rows: Tensor, tasks: Sequence[Sequence[str]] = ()) -> None:
        """Add a class for each of the new rows. An optimizer that was built before does not train them."""
        self.classifier = nn.Parameter(torch.cat([self.classifier.detach(), new_rows.to(self.classifier)]))
        self.class_means = self.correction = None

    def silence(self, labels: Sequence[int], undo: bool = False) -> None:
        """Erase these classes' rows, and never predict them. They keep their numbers."""
        self.classifier.data[[label - 1 for label in labels]] = 0
        if self.class_means is not None:
            self.class_means[list(labels)] = torch.nan
        silenced = set() if self.silenced is None else set(self.silenced.tolist())
        silenced = silenced.difference(labels) if undo else silenced.union(labels)
        self.silenced = torch.tensor(sorted(silenced), device=self.classifier.device) if silenced else None

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        """Take on stored weights, with as many classes as they have."""
        for name, _ in list(self.named_parameters(recurse=False)):
            setattr(self, name, nn.Parameter(torch.empty_like(weights[name])))
        self.class_means, self.correction = weights.get("class_means"), weights.get("correction")
        self.standardisation, self.silenced = weights.get("standardisation"), weights.get("silenced")
        kernel = {key.removeprefix("kernel."): t for key, t in weights.items() if key.startswith("kernel.")}
        self.kernel = Kernel(kernel) if kernel else None
        self.load_state_dict(weights)

    def _pooled(self, spans: Tensor) -> Tensor:
        return averaged_halves(spans) if self._averages else spans
