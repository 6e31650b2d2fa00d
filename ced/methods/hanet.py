"""HANet (Wang et al., LREC-COLING 2024): hierarchical augmentation for few-shot tasks.

A task has a few sentences per type, and the memory one exemplar. So the exemplar is augmented with Gaussian
noise, and each new sentence with shuffled copies. Contrastive losses draw together the copies of a sentence,
and the triggers of a type. The whole encoder is trained, and its span vectors are distilled.
This follows a description of its public code, so the paper may differ in detail.

Shared parts: `Lwf` in `baselines.py`, to whose objectives the hooks below add, and `TunedEncoder`.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from ced.data.sentence import NA
from ced.errors import UserError
from ced.methods.custom import Method, Rows, Selection, Span, Task

_TEMPERATURE = 0.07


class Hanet(Method, Selection):
    base = "hanet"  # So that a changed copy of this file has the preset's settings and options.

    def begin_task(self, task: Task) -> None:
        if task.settings["encoder.tuning"] == "none" or task.settings["encoder.tuned_tasks"] != "all":
            raise UserError("hanet trains the encoder in every task. Set encoder.tuning to full or lora.")
        self._exemplars, self._teacher = task.exemplars(), dict[Span, Tensor]()
        for rows in task.batches(256) if task.old_types else ():
            self._teacher.update(zip(rows.spans or (), rows.inputs, strict=True))

    def losses(self, rows: Rows) -> dict[str, Tensor]:
        if rows.teacher_logits is None:
            return {}
        losses = self._contrastive_losses(rows) if self.options["copies"] > 0 else {}
        exemplars = rows.forward(self._exemplars)
        teacher = torch.cat(
            [torch.stack([self._teacher[s] for s in rows.spans or ()]), self._exemplars.inputs]
        )
        cosines = functional.cosine_similarity(torch.cat([rows.inputs, exemplars.inputs]), teacher)
        # These losses join the labels' and so weigh 1 − w, but this one should weigh w.
        old, classes = rows.teacher_logits.shape[1], rows.logits.shape[1]
        losses["features"] = old / (classes - old) * (1 - cosines).mean()
        if len(exemplars.labels):
            deviation = self.state["variances"].mean(dim=0).sqrt()
            # The head reads the mean of a vector's halves, so both get the same noise.
            noise = (deviation * torch.randn_like(exemplars.inputs[:, : len(deviation)])).repeat(1, 2)
            loss = functional.cross_entropy(rows.forward(exemplars.inputs + noise).logits, exemplars.labels)
            losses["aug"] = self.options["augmentation"] * loss
        return losses

    def choose_exemplars(self, rows: Rows, count: int) -> Tensor:
        """The mentions whose sentences' [CLS] vectors are nearest to the type's mean one."""
        assert rows.sentence_vectors is not None
        return (
            (rows.sentence_vectors - rows.sentence_vectors.mean(dim=0))
            .norm(dim=1)
            .argsort(stable=True)[:count]
        )

    def end_task(self, task: Task) -> None:
        variances = list(self.state.get("variances", ()))
        for name in task.new_types:
            if len(vectors := task.mentions(name).inputs):
                variances.append(vectors.unflatten(1, (2, -1)).mean(dim=1).var(dim=0, correction=0))
        if variances:
            self.state["variances"] = torch.stack(variances)

    def _contrastive_losses(self, rows: Rows) -> dict[str, Tensor]:
        assert rows.spans is not None
        by_sentence, labels = defaultdict(list), rows.labels.tolist()
        for index, span in enumerate(rows.spans):
            by_sentence[span.sentence].append(index)
        # A sentence without a trigger has one of its spans stand for it.
        groups = [[index for index in own if labels[index] != NA] or own[:1] for own in by_sentence.values()]
        chosen, copies = [index for group in groups for index in group], self.options["copies"]
        spans = [
            span
            for _ in range(copies)
            for group in groups
            for span in shuffled([rows.spans[i] for i in group])
        ]
        copied, device = rows.forward(spans), rows.labels.device
        assert rows.sentence_vectors is not None
        assert copied.sentence_vectors is not None

        def for_every_copy(values: Sequence[int | bool]) -> Tensor:
            return torch.tensor(values, device=device).repeat(1 + copies)

        sentence_of = for_every_copy([number for number, group in enumerate(groups) for _ in group])
        is_first = for_every_copy([index == group[0] for group in groups for index in group])
        classes = for_every_copy([labels[index] for index in chosen])
        sentences = torch.cat([rows.sentence_vectors[chosen], copied.sentence_vectors])
        triggers = torch.cat([rows.inputs[chosen], copied.inputs]).unflatten(1, (2, -1)).sum(dim=1)
        return {
            "sentences": self.options["contrast"]
            * contrastive_loss(sentences[is_first], sentence_of[is_first]),
            "triggers": self.options["contrast"]
            * contrastive_loss(triggers[classes != NA], classes[classes != NA]),
        }


def contrastive_loss(vectors: Tensor, labels: Tensor) -> Tensor:
    """Khosla et al. (NeurIPS 2020): the mean of −log σ(cosines / 0.07) at the other rows of equal label."""
    unit, is_self = functional.normalize(vectors, dim=1), torch.eye(len(labels), device=labels.device).bool()
    scores = (unit @ unit.T / _TEMPERATURE).masked_fill(is_self, -1e4).log_softmax(dim=1)
    positives = (labels[:, None] == labels) & ~is_self
    return (-(scores * positives).sum(dim=1) / positives.sum(dim=1)).sum() / max(1, len(labels))


def shuffled(spans: Sequence[Span]) -> list[Span]:
    """The spans of one sentence, in a copy of it whose words are shuffled. Each span stays whole."""
    sentence = spans[0].sentence
    cuts = [n for n in range(len(sentence) + 1) if not any(span.start < n < span.end for span in spans)]
    blocks = [range(start, end) for start, end in pairwise(cuts)]
    order = [word for block in torch.randperm(len(blocks)).tolist() for word in blocks[block]]
    words = tuple(sentence[word] for word in order)
    return [Span(words, (start := order.index(span.start)), start + len(span.words)) for span in spans]
