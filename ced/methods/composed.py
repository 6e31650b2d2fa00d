"""The lesson that the settings compose. Every preset, from `finetune` to `esco`, is this one."""

import math

import torch
from torch import Tensor

from ced.data.tasks import Examples
from ced.methods import transfer
from ced.methods.context import TaskContext
from ced.methods.contract import Stage
from ced.methods.frequency_replay import FrequencyReplay
from ced.methods.herding import herd
from ced.methods.losses import event_weight
from ced.methods.memory import remember
from ced.methods.objectives import Objectives, Prototypes
from ced.methods.rebalancing import REBALANCERS
from ced.methods.replay import Replay
from ced.methods.samplers import NewRows, SentenceSampler, SpanSampler
from ced.methods.teacher import record_targets
from ced.model.detector import Output
from ced.settings.relevance import replays_by_frequency


class ComposedStrategy:
    def __init__(self, context: TaskContext, shows_teacher: bool = False):
        """`shows_teacher` puts the teacher's logits in every batch, whether or not a loss here reads them."""
        self._context, self._shows_teacher = context, shows_teacher
        self._rebalancer = REBALANCERS[context.settings.rebalance.kind](context)
        settings, learner, task = context.settings, context.learner, context.task
        old_classes, classes = task.first_class, task.first_class + len(task.new_types)
        if settings.head.standardise and not context.old_types:
            learner.detector.standardise_by(context.source.passes(task.train.rows))

        # Until it grows, the detector is the teacher.
        new, replay = self._new_rows(self._rebalancer.training_examples()), self._replay()
        sampler: SentenceSampler | SpanSampler
        if settings.prompts.enabled:
            assert not isinstance(replay, FrequencyReplay)
            sampler = SentenceSampler(new, replay, settings.prompts)
        else:
            distils = context.old_types and settings.loss.distillation not in ("none", "background")
            sampler = SpanSampler(new, replay, settings.train, eta=old_classes / classes if distils else 0)
        omega = (
            event_weight(*sampler.events_and_negatives(), settings.loss.nu) if settings.loss.reweight else 1
        )
        objectives = Objectives(settings, omega, old_classes, classes, self._prototypes())
        epochs = max(settings.train.epochs, math.ceil(settings.train.min_steps / sampler.steps_per_epoch))
        self.stage = Stage(sampler, objectives.build(replays=bool(replay)), epochs)
        learner.detector.grow(self._first_weights(), [*learner.tasks, task.new_types])

    def prepare_to_predict(self) -> None:
        self._rebalancer.prepare_to_predict()

    def remember(self) -> Stage | None:
        remember(self._context)
        return self._rebalancer.further_stage()

    def end(self) -> None:
        self._rebalancer.end()

    def _new_rows(self, examples: Examples) -> NewRows:
        context, distillation = self._context, self._context.settings.loss.distillation
        if not (context.old_types and (self._shows_teacher or distillation not in ("none", "exemplars"))):
            return NewRows(context.source, examples, targets=None)
        # In half precision: after the feature table, this is the one thing that grows with the corpus.
        passes, with_hidden = context.source.passes(examples.rows), distillation == "features"
        targets = record_targets(context.learner.detector, passes, len(examples), with_hidden, torch.float16)
        return NewRows(context.source, examples, targets)

    def _replay(self) -> Replay | FrequencyReplay | None:
        context, distillation = self._context, self._context.settings.loss.distillation
        if not (context.learner.exemplars or context.learner.mixtures):
            return None
        kind = FrequencyReplay if replays_by_frequency(context.settings) else Replay
        replay = kind(context.learner, context.settings, context.randomness, self._rebalancer.held_out)
        if self._shows_teacher or distillation != "none":
            replay.ask_teacher(with_hidden=distillation in ("features", "exemplars"))
        return replay

    def _prototypes(self) -> Prototypes | None:
        context, exemplars = self._context, self._context.learner.exemplars
        if not (exemplars and (context.settings.separation.enabled or context.settings.calibration.enabled)):
            return None
        classes = {name: label for name, label in context.class_of.items() if name in exemplars}
        means = torch.stack([context.observe(exemplars[name]).representation.mean(dim=0) for name in classes])
        labels = torch.tensor(list(classes.values()), device=means.device)
        return Prototypes(labels, torch.nn.functional.normalize(means, dim=1))

    def _first_weights(self) -> Tensor:
        context, rng = self._context, self._context.randomness.rng("new types")
        old_rows = context.learner.detector.classifier.detach()
        if not (context.old_types and context.task.new_types) or context.settings.head.init == "uniform":
            return transfer.uniform_rows(len(context.task.new_types), old_rows.shape[1], rng)
        rows = []
        for _, inputs in context.mentions():
            examples = None
            if len(inputs):
                output = context.observe(inputs)
                picks = herd(output.hidden, transfer.EXAMPLES_PER_TYPE)
                examples = Output(output.logits[picks], output.representation[picks])
            rows.append(transfer.transferred_row(old_rows, examples, len(inputs), rng))
        return torch.stack(rows)
