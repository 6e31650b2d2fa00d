"""The lesson that the settings compose. Every preset, from `finetune` to `esco-sharpseq`, is this one."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ced.data.corpus import NA
from ced.data.tasks import Task
from ced.methods import transfer
from ced.methods.contract import Batch, Batches
from ced.methods.herding import herd
from ced.methods.learner import Learner
from ced.methods.losses import event_weight
from ced.methods.mixture import fit_mixture
from ced.methods.objectives import NEW, REPLAY, Prototypes, build_objectives
from ced.methods.replay import Replay
from ced.model.detector import Output
from ced.model.source import Source, infer
from ced.randomness import Randomness
from ced.settings.schema import Settings


class ComposedLesson:
    def __init__(
        self, learner: Learner, task: Task, source: Source, settings: Settings, randomness: Randomness
    ):
        self._learner, self._task, self._source, self._settings = learner, task, source, settings
        self._old_types = len(learner.types)
        self._labels = torch.from_numpy(task.train.labels)

        # Until it grows, the detector is the teacher. All that is needed of it is taken now, so no copy
        # of it is kept or run during training.
        distils = bool(self._old_types) and settings.loss.distillation != "none"
        self._teacher = self._teacher_logits() if distils else None
        self._replay = Replay(learner, settings, randomness) if learner.exemplars else None
        prototypes = self._prototypes(self._replay.classes) if self._replay else None
        self.objectives = build_objectives(settings, self._omega(), distils, prototypes)
        learner.detector.grow(self._new_rows(randomness.stream("new types")))

    def draw(self, positions: Tensor) -> Batches:
        device = self._source.device
        inputs = self._source.inputs(self._task.train.rows[positions.numpy()])
        teacher = None if self._teacher is None else self._teacher[positions.to(device)].float()
        batches = {NEW: Batch(inputs, self._labels[positions].to(device), teacher)}
        if self._replay:
            batches[REPLAY] = self._replay.draw()
        return batches

    def fixed_weights(self, batches: Batches) -> dict[str, float]:
        """[n·(η·L_kt + (1−η)·L_ed) + m·(η·L_d + (1−η)·L_r)] / (n + m), with η = K⁻/K."""
        classes = 1 + self._old_types + len(self._task.new_types)
        eta = 0 if self._teacher is None else (1 + self._old_types) / classes
        new = len(batches[NEW].labels) / sum(len(batch.labels) for batch in batches.values())
        return {"ed": new * (1 - eta), "kt": new * eta, "r": (1 - new) * (1 - eta), "d": (1 - new) * eta}

    def end(self) -> None:
        if not self._settings.memory.size:
            return
        generator = self._settings.generator
        for name, inputs in self._mentions():
            if not len(inputs):
                continue
            picks = herd(self._observe(inputs).hidden, self._settings.memory.size)
            self._learner.exemplars[name] = inputs.cpu()[picks]
            if generator.kind == "gmm" and (mixture := fit_mixture(inputs, generator.components)):
                self._learner.mixtures[name] = mixture

    def _omega(self) -> float:
        if not self._settings.loss.reweight:
            return 1.0
        negatives = int((self._labels == NA).sum())
        return event_weight(len(self._labels) - negatives, negatives, self._settings.loss.nu)

    def _teacher_logits(self) -> Tensor:
        """In half precision: after the feature table, this is the one thing that grows with the corpus."""
        rows = self._task.train.rows
        return infer(
            self._learner.detector, self._source.passes(rows), len(rows), lambda out: out.logits.half()
        )

    def _prototypes(self, classes: Tensor) -> Prototypes:
        types, exemplars = self._learner.types, self._learner.exemplars
        means = [self._observe(exemplars[types[c - 1]]).representation.mean(dim=0) for c in classes.tolist()]
        return Prototypes(classes, torch.nn.functional.normalize(torch.stack(means), dim=1))

    def _new_rows(self, stream: torch.Generator) -> Tensor:
        old_rows = self._learner.detector.classifier.detach()
        if not self._old_types or self._settings.head.init == "uniform":
            return transfer.uniform_rows(len(self._task.new_types), old_rows.shape[1], stream)
        rows = []
        for _, inputs in self._mentions():
            examples = None
            if len(inputs):
                output = self._observe(inputs)
                picks = herd(output.hidden, transfer.EXAMPLES_PER_TYPE)
                examples = Output(output.logits[picks], output.representation[picks])
            rows.append(transfer.transferred_row(old_rows, examples, len(inputs), stream))
        return torch.stack(rows)

    def _mentions(self) -> Iterator[tuple[str, Tensor]]:
        """Each new type's name, with the inputs of all its training mentions."""
        train = self._task.train
        for label, name in enumerate(self._task.new_types, start=1 + self._old_types):
            yield name, self._source.inputs(train.rows[np.flatnonzero(train.labels == label)])

    @torch.no_grad()
    def _observe(self, inputs: Tensor) -> Output:
        return self._learner.detector.eval()(inputs.to(self._source.device))
