"""LEDOT (Dao et al., EMNLP 2024): lifelong event detection via optimal transport.

The pretrained masked-word head knows which words fit a span, and a classifier that replaces it loses that. So
each type gets a vector among the words' vectors, and a loss is the cost of transporting a span's distribution
over types to its distribution over words. Another loss holds the old types' weights in place.
This follows a description of a third party's code, so the paper may differ in detail.

Shared parts: all of the preset `generated-replay`, to whose objectives the hooks below add.
"""

import logging
from collections import Counter
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ced.errors import UserError
from ced.methods.custom import Method, Rows, Task, objective

logger = logging.getLogger(__name__)

_WORD_TEMPERATURE = 2
_SHARPNESS = 20
_FIRST_DEVIATION = 0.01


class Ledot(Method):
    base = "ledot"  # So that a changed copy of this file has the preset's settings and options.

    def begin_task(self, task: Task) -> None:
        if min(self.options["words"], self.options["iterations"]) < 1:
            raise UserError("ledot needs options.words and options.iterations of 1 or more.")
        if task.settings["encoder.neighbours"]:
            raise UserError("ledot reads each span's own last layer. Set encoder.neighbours=false.")
        tokenizer, model = task.masked_language_model()
        classifier, self._width = task.parameters["classifier"], model.config.hidden_size
        if "pieces" not in self.state:
            self.state["pieces"] = _first_pieces(task, tokenizer, self.options["words"])
            if task.settings["encoder.layers"][-1] != model.config.num_hidden_layers:
                logger.warning("ledot's masked-word head is meant for the last layer. Set encoder.layers=-1.")
        self._head, words = _restricted_head(model, self.state["pieces"].cpu(), classifier.device)
        self._words = functional.normalize(words, dim=1)
        self._old_classifier = classifier
        self._old_types = self.state.get("types", words[:0])
        first = _FIRST_DEVIATION * torch.randn(len(task.new_types), words.shape[1])
        self.state["new_types"] = torch.nn.Parameter(first.to(words))

    def losses(self, rows: Rows) -> dict[str, Tensor]:
        losses = {"ot": self.options["transport"] * self._transport(rows)}
        if old := len(self._old_classifier):
            drift = (rows.parameters["classifier"][:old] - self._old_classifier).norm(dim=1)
            losses["cls"] = self.options["anchor"] * drift.mean()
        return losses

    @objective(rows="replay", sharpness_aware=False)
    def replay_ot(self, rows: Rows) -> Tensor:
        """The transport cost on replayed rows. It is a part of their distillation, so it weighs K⁻/K."""
        eta = (1 + len(self._old_types)) / rows.logits.shape[1]
        return eta * self.options["transport"] * self._transport(rows)

    def end_task(self, task: Task) -> None:
        self.state["types"] = torch.cat([self._old_types, self.state.pop("new_types").detach()])

    def _transport(self, rows: Rows) -> Tensor:
        with torch.no_grad():
            last_layer = rows.inputs.unflatten(1, (2, -1))[:, :, -self._width :]
            words = (self._head(last_layer) / _WORD_TEMPERATURE).softmax(dim=2).mean(dim=1)
        types = functional.normalize(torch.cat([self._old_types, self.state["new_types"]]), dim=1)
        cost = 1 - types @ self._words.T
        return transport_cost(rows.logits[:, 1:].softmax(dim=1), words, cost, self.options["iterations"])


def transport_cost(sources: Tensor, targets: Tensor, cost: Tensor, iterations: int) -> Tensor:
    """For each row, Σ P·cost, where P = diag(u)·exp(−20·cost)·diag(v) is Sinkhorn's plan."""
    # The plan is the same for any shift of the cost, and this one keeps the kernel far from underflow.
    kernel = (-_SHARPNESS * (cost - cost.detach().amin(dim=0))).exp()
    v = targets / kernel.sum(dim=0)
    for _ in range(iterations):
        u = sources / (v @ kernel.T)
        v = targets / (u @ kernel)
    return ((u @ (kernel * cost)) * v).sum(dim=1)


def _first_pieces(task: Task, tokenizer: Any, count: int) -> Tensor:
    """The pieces that most often begin a candidate."""
    words = Counter(span.words[0] for rows in task.batches(1024) for span in rows.spans or ())
    encoded = tokenizer([[word] for word in words], is_split_into_words=True, add_special_tokens=False)
    pieces = Counter[int]()
    for ids, times in zip(encoded.input_ids, words.values(), strict=True):
        pieces.update(dict.fromkeys(ids[:1], times))
    return torch.tensor([piece for piece, _ in pieces.most_common(count)])


def _restricted_head(model: Any, pieces: Tensor, device: torch.device) -> tuple[torch.nn.Module, Tensor]:
    """The masked-word head with outputs for these pieces alone, and its output vector for each."""
    head, output = (
        getattr(model, "cls", None) or getattr(model, "lm_head", None),
        model.get_output_embeddings(),
    )
    if head is None or output not in head.modules():
        raise UserError(
            f"ledot cannot use the masked-word head of {type(model).__name__}. Use BERT or RoBERTa."
        )
    for name, weight in list(output.named_parameters()):
        setattr(output, name, torch.nn.Parameter(weight[pieces], requires_grad=False))
    return head.to(device), output.weight
