"""The strategy that the settings compose from components. Every preset builds on this one."""

import math
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ced.data.tasks import Examples
from ced.methods import transfer
from ced.methods.context import TaskContext
from ced.methods.contract import NEW, REPLAY, Objective, Stage, Terms, View
from ced.methods.distillation.base import Problem
from ced.methods.frequency_replay import FrequencyReplay, OrdinaryRows
from ced.methods.losses import event_weight
from ced.methods.registry import COMBINERS, DISTILLATIONS, REBALANCERS, REGULARISERS
from ced.methods.regularisers.base import Prototypes, Regulariser
from ced.methods.replay.rows import AnyReplay, Replay
from ced.methods.replay.selection.herding import herd
from ced.methods.samplers import NewRows
from ced.methods.teacher import overrule, record_targets
from ced.models.detector import Output


class ComposedStrategy:
    def __init__(self, context: TaskContext, shows_everything: bool = False):
        """`shows_everything` gives every batch the teacher's logits and its rows' numbers, for hooks."""
        self._context, self._shows_everything = context, shows_everything
        self._distillation, self._rebalancer = context.build(DISTILLATIONS), context.build(REBALANCERS)
        self._rebalancer.begin(context)
        settings, learner, task = context.settings, context.learner, context.task
        if settings.head.standardise and not context.old_types:
            learner.detector.standardise_by(context.source.passes(task.train.rows))

        # Until it grows, the detector is the teacher.
        ordinary = self._ordinary_rows() if settings.replays_by_frequency else None
        new, replay = self._new_rows(self._rebalancer.training_examples()), self._replay(ordinary)
        sampler = context.backbone.sampler(learner, new, replay, settings)
        omega = (
            event_weight(*sampler.events_and_negatives(), settings.loss.nu) if settings.loss.reweight else 1
        )
        objectives = [o for o in self._objectives(omega, bool(ordinary)) if replay or o.batch == NEW]
        combiner = context.build(COMBINERS)
        epochs = settings.train.epochs
        self.stage = Stage(
            sampler,
            objectives,
            epochs and max(epochs, math.ceil(settings.train.min_steps / sampler.steps_per_epoch)),
            combiner if combiner.reads_gradients else None,
            is_static=sampler.has_fixed_shapes and combiner.runs_on_device,
        )
        learner.detector.grow(self._first_weights(), [*learner.tasks, task.new_types])

    def prepare_to_predict(self) -> None:
        self._rebalancer.prepare_to_predict()

    def remember(self) -> Stage | None:
        self._context.memory.remember()
        return self._rebalancer.further_stage()

    def end(self) -> None:
        self._rebalancer.end()

    def _ordinary_rows(self) -> OrdinaryRows | None:
        """Spans without an event to replay beside the old types' mentions."""
        return None

    def _objectives(self, omega: float, replays_na: bool) -> list[Objective]:
        settings, task = self._context.settings, self._context.task
        classes = task.first_class + len(task.new_types)
        problem = Problem(task.first_class, classes, omega, settings.sam.objectives == "all", replays_na)
        if not self._context.old_types:
            return [self._distillation.detection(problem)]
        objectives = self._distillation.objectives(problem)
        sections = {kind: getattr(settings, section) for section, kind in REGULARISERS.items()}
        regularisers = [kind(options) for kind, options in sections.items() if options.enabled]
        if not (regularisers and self._context.exemplars):
            return objectives
        prototypes = self._prototypes()
        return [replace(o, terms=partial(_regularised, o, regularisers, prototypes)) for o in objectives]

    def _new_rows(self, examples: Examples) -> NewRows:
        context, targets = self._context, None
        if context.old_types and self._needs_teacher(NEW):
            # In half precision: after the feature table, this is the one thing that grows with the corpus.
            passes, with_hidden = context.source.passes(examples.rows), NEW in self._distillation.hidden_for
            targets = record_targets(
                context.learner.detector, passes, len(examples), with_hidden, torch.float16
            )
            if self._distillation.relabels_na:
                overrule(targets, examples, context.task.certain)
        return NewRows(context.source, examples, targets, self._shows_everything)

    def _replay(self, ordinary: OrdinaryRows | None) -> AnyReplay | None:
        context, generator = self._context, self._context.memory.generator
        if not (context.exemplars or any(map(generator.knows, context.old_types))):
            return None
        kind = (
            partial(FrequencyReplay, ordinary=ordinary) if context.settings.replays_by_frequency else Replay
        )
        with context.randomness.as_default("generation", context.backbone.device):
            replay = kind(
                context.learner, generator, context.settings, context.randomness, self._rebalancer.held_out
            )
        if self._needs_teacher(REPLAY):
            replay.ask_teacher(with_hidden=REPLAY in self._distillation.hidden_for)
        return replay

    def _needs_teacher(self, batch: str) -> bool:
        return self._shows_everything or batch in self._distillation.logits_for

    def _prototypes(self) -> Prototypes:
        context, exemplars = self._context, self._context.exemplars
        means = torch.stack([context.observe(rows).representation.mean(dim=0) for rows in exemplars.values()])
        labels = torch.tensor([context.class_of[name] for name in exemplars], device=means.device)
        return Prototypes(labels, torch.nn.functional.normalize(means, dim=1))

    def _first_weights(self) -> Tensor:
        context, rng = self._context, self._context.randomness.rng("new types")
        old_rows = context.learner.detector.classifier.detach()
        if not (context.old_types and context.task.new_types) or context.settings.head.init == "uniform":
            return transfer.uniform_rows(len(context.task.new_types), old_rows.shape[1], rng)
        rows = []
        for name in context.task.new_types:
            examples, inputs = None, context.source.inputs(context.mention_rows(name))
            if len(inputs):
                output = context.observe(inputs)
                picks = herd(output.hidden, transfer.EXAMPLES_PER_TYPE)
                examples = Output(output.logits[picks], output.representation[picks])
            rows.append(transfer.transferred_row(old_rows, examples, len(inputs), rng))
        return torch.stack(rows)


def _regularised(
    objective: Objective, regularisers: list[Regulariser], prototypes: Prototypes, view: View
) -> Terms:
    terms = objective.terms(view)
    for regulariser in regularisers:
        if regulariser.joins == objective.name:
            terms |= regulariser.terms(view, prototypes)
    return terms
