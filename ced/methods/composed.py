"""Puts a task's training together from the parts that the settings choose. Every preset builds on this."""

import math
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ced.config.own_code import OWN
from ced.data.sentence import NA
from ced.data.tasks import Examples
from ced.methods import esco, kt
from ced.methods.baselines import LabelsOnly
from ced.methods.context import TaskContext
from ced.methods.contract import NEW, REPLAY, Coefficients, Objective, Stackable, Stage
from ced.methods.custom.parts import CustomCombiner, CustomGenerator, CustomSelection
from ced.methods.optim.combiners import BaseCombiner
from ced.methods.registry import COMBINERS, DISTILLATIONS, GENERATORS, REBALANCERS, SELECTIONS
from ced.methods.replay.frequency import FrequencyReplay, OrdinaryRows
from ced.methods.replay.generators import BaseGenerator
from ced.methods.replay.memory import Memory
from ced.methods.replay.rows import AnyReplay, Replay
from ced.methods.replay.selection import BaseSelection
from ced.methods.samplers import NewRows
from ced.methods.sharpseq import event_weight
from ced.methods.teacher import Targets, Teacher, overrule, record_targets


class ComposedStrategy:
    def __init__(self, context: TaskContext, for_hooks: bool = False):
        """`for_hooks` gives every batch the teacher's logits and its rows' numbers, which hooks may read."""
        self._context, self._for_hooks = context, for_hooks
        settings, learner, task = context.settings, context.learner, context.task
        self._distillation = DISTILLATIONS[settings.loss.distillation]
        self._memory = Memory(context, _selection(context), _generator(context))
        self._rebalancer = REBALANCERS[settings.rebalance.kind](context, self._memory)
        if settings.head.standardise and not context.old_types:
            learner.detector.standardise_by(context.source.passes(task.train.rows))

        # Until it grows, the detector is the teacher.
        ordinary = self._ordinary_rows() if settings.replays_by_frequency else None
        new, replay = self._new_rows(self._rebalancer.training_examples()), self._replay(ordinary)
        sampler = context.backbone.sampler(learner, new, replay, settings)
        omega = (
            event_weight(*sampler.events_and_negatives(), settings.loss.nu) if settings.loss.reweight else 1
        )
        has_prototypes = context.exemplars and (settings.separation.enabled or settings.calibration.enabled)
        prototypes, separation = esco.Prototypes.of(context) if has_prototypes else None, settings.separation
        directions = prototypes.directions if prototypes else None
        coefficients = Coefficients(omega, separation.margin, separation.weight, directions)
        # Not a method: the stage would then hold this strategy, and its tables would outlive the task.
        objectives = partial(_objectives, context, bool(replay), bool(ordinary), prototypes)
        combiner = _combiner(context)
        epochs = settings.train.epochs
        self.stage = Stage(
            sampler,
            objectives(coefficients),
            epochs and max(epochs, math.ceil(settings.train.min_steps / sampler.steps_per_epoch)),
            combiner if combiner.reads_gradients else None,
            is_static=sampler.has_fixed_shapes and combiner.runs_on_device,
            stackable=Stackable(objectives, coefficients),
        )
        learner.detector.grow(self._first_weights(), [*learner.tasks, task.new_types])

    def prepare_to_predict(self) -> None:
        self._rebalancer.prepare_to_predict()

    def remember(self) -> Stage | None:
        self._memory.remember()
        return self._rebalancer.further_stage()

    def end(self) -> None:
        self._rebalancer.end()

    def _ordinary_rows(self) -> OrdinaryRows | None:
        """Spans without an event to replay beside the old types' mentions."""
        return None

    def _new_rows(self, examples: Examples) -> NewRows:
        has_teacher = self._context.old_types and self._needs_teacher(NEW)
        targets = self._targets(examples) if has_teacher else None
        return NewRows(self._context.source, examples, targets, self._for_hooks)

    def _targets(self, examples: Examples) -> Targets | Teacher:
        context, train = self._context, self._context.settings.train
        teacher, with_hidden = context.learner.detector, NEW in self._distillation.hidden_for
        events = float((examples.labels != NA).mean())
        draws_of_a_row = train.epochs * (events + train.negative_share * (1 - events))
        if (
            draws_of_a_row < 1
            and context.settings.caches_from_the_start
            and not self._distillation.relabels_na
        ):
            return Teacher.copy_of(teacher, with_hidden, context.autocast)
        # In half precision: after the feature table, this is the one thing that grows with the corpus.
        with context.autocast():
            passes = context.source.passes(examples.rows)
            targets = record_targets(teacher, passes, len(examples), with_hidden, torch.float16)
        if self._distillation.relabels_na:
            overrule(targets, examples, context.task.certain)
        return targets

    def _replay(self, ordinary: OrdinaryRows | None) -> AnyReplay | None:
        context, generator = self._context, self._memory.generator
        if not (context.exemplars or any(map(generator.knows, context.old_types))):
            return None
        kind = (
            partial(FrequencyReplay, ordinary=ordinary)
            if context.settings.replays_by_frequency
            else partial(Replay, dtype=context.input_dtype)
        )
        with context.randomness.as_default("generation", context.backbone.device):
            replay = kind(
                context.learner, generator, context.settings, context.randomness, self._rebalancer.held_out
            )
        if self._needs_teacher(REPLAY):
            replay.ask_teacher(REPLAY in self._distillation.hidden_for, context.autocast)
        return replay

    def _needs_teacher(self, batch: str) -> bool:
        return self._for_hooks or batch in self._distillation.logits_for

    def _first_weights(self) -> Tensor:
        context, rng = self._context, self._context.randomness.rng("new types")
        if context.old_types and context.task.new_types and context.settings.head.init == "transfer":
            return kt.transferred_rows(context, rng)
        return uniform_rows(len(context.task.new_types), context.learner.detector.classifier.shape[1], rng)


def _objectives(
    context: TaskContext,
    replays: bool,
    replays_na: bool,
    prototypes: esco.Prototypes | None,
    coefficients: Coefficients,
) -> list[Objective]:
    settings, task = context.settings, context.task
    kind = DISTILLATIONS[settings.loss.distillation] if task.first_class > 1 else LabelsOnly
    classes = task.first_class + len(task.new_types)
    objectives = kind(settings, task.first_class, classes, coefficients.omega, replays_na).objectives()
    if prototypes and coefficients.prototypes is not None:
        prototypes = replace(prototypes, directions=coefficients.prototypes)
        objectives = [esco.with_esco_losses(o, settings, prototypes, coefficients) for o in objectives]
    return [objective for objective in objectives if replays or objective.batch == NEW]


def uniform_rows(count: int, width: int, rng: torch.Generator) -> Tensor:
    return (2 * torch.rand(count, width, generator=rng) - 1) / math.sqrt(width)


def _selection(context: TaskContext) -> BaseSelection:
    name = context.settings.memory.selection
    return CustomSelection(context.method) if context.method and name == OWN else SELECTIONS[name]()


def _generator(context: TaskContext) -> BaseGenerator:
    settings, states = context.settings.generator, context.learner.state
    if context.method and settings.kind == OWN:
        return CustomGenerator(context.method, states.setdefault(CustomGenerator.stored_as, {}))
    kind = GENERATORS[settings.kind]
    return kind(settings, states.setdefault(kind.stored_as, {}) if kind.generates else None)


def _combiner(context: TaskContext) -> BaseCombiner:
    name = context.settings.combiner.kind
    return CustomCombiner(context.method) if context.method and name == OWN else COMBINERS[name]()
