"""The lesson that the settings compose. Every preset, from `finetune` to `esco`, is this one."""

import math

import torch
from torch import Tensor

from ced.data.tasks import Examples
from ced.methods import transfer
from ced.methods.classroom import Classroom
from ced.methods.contract import Stage
from ced.methods.frequency_replay import FrequencyReplay
from ced.methods.herding import herd
from ced.methods.losses import event_weight
from ced.methods.memory import remember
from ced.methods.objectives import Objectives, Prototypes
from ced.methods.rebalancing import REBALANCERS
from ced.methods.replay import Replay
from ced.methods.schedules import NewRows, SentenceSchedule, SpanSchedule
from ced.methods.teacher import record_targets
from ced.model.detector import Output
from ced.settings.relevance import replays_by_frequency


class ComposedLesson:
    def __init__(self, room: Classroom, shows_teacher: bool = False):
        """`shows_teacher` puts the teacher's logits in every batch, whether or not a loss here reads them."""
        self._room, self._shows_teacher = room, shows_teacher
        self._rebalancer = REBALANCERS[room.settings.rebalance.kind](room)
        settings, learner, task = room.settings, room.learner, room.task
        old_classes, classes = task.first_class, task.first_class + len(task.new_types)
        if settings.head.standardise and not room.old_types:
            learner.detector.standardise_by(room.source.passes(task.train.rows))

        # Until it grows, the detector is the teacher.
        new, replay = self._new_rows(self._rebalancer.training_examples()), self._replay()
        schedule: SentenceSchedule | SpanSchedule
        if settings.prompts.enabled:
            assert not isinstance(replay, FrequencyReplay)
            schedule = SentenceSchedule(new, replay, settings.prompts)
        else:
            distils = room.old_types and settings.loss.distillation not in ("none", "background")
            schedule = SpanSchedule(new, replay, settings.train, eta=old_classes / classes if distils else 0)
        omega = (
            event_weight(*schedule.events_and_negatives(), settings.loss.nu) if settings.loss.reweight else 1
        )
        objectives = Objectives(settings, omega, old_classes, classes, self._prototypes())
        epochs = max(settings.train.epochs, math.ceil(settings.train.min_steps / schedule.steps_per_epoch))
        self.stage = Stage(schedule, objectives.build(replays=bool(replay)), epochs)
        learner.detector.grow(self._first_weights(), [*learner.tasks, task.new_types])

    def prepare_to_predict(self) -> None:
        self._rebalancer.prepare_to_predict()

    def remember(self) -> Stage | None:
        remember(self._room)
        return self._rebalancer.further_stage()

    def end(self) -> None:
        self._rebalancer.end()

    def _new_rows(self, examples: Examples) -> NewRows:
        room, distillation = self._room, self._room.settings.loss.distillation
        if not (room.old_types and (self._shows_teacher or distillation not in ("none", "exemplars"))):
            return NewRows(room.source, examples, targets=None)
        # In half precision: after the feature table, this is the one thing that grows with the corpus.
        passes, with_hidden = room.source.passes(examples.rows), distillation == "features"
        targets = record_targets(room.learner.detector, passes, len(examples), with_hidden, torch.float16)
        return NewRows(room.source, examples, targets)

    def _replay(self) -> Replay | FrequencyReplay | None:
        room, distillation = self._room, self._room.settings.loss.distillation
        if not (room.learner.exemplars or room.learner.mixtures):
            return None
        kind = FrequencyReplay if replays_by_frequency(room.settings) else Replay
        replay = kind(room.learner, room.settings, room.randomness, self._rebalancer.held_out)
        if self._shows_teacher or distillation != "none":
            replay.ask_teacher(with_hidden=distillation in ("features", "exemplars"))
        return replay

    def _prototypes(self) -> Prototypes | None:
        room, exemplars = self._room, self._room.learner.exemplars
        if not (exemplars and (room.settings.separation.enabled or room.settings.calibration.enabled)):
            return None
        classes = {name: label for name, label in room.class_of.items() if name in exemplars}
        means = torch.stack([room.observe(exemplars[name]).representation.mean(dim=0) for name in classes])
        labels = torch.tensor(list(classes.values()), device=means.device)
        return Prototypes(labels, torch.nn.functional.normalize(means, dim=1))

    def _first_weights(self) -> Tensor:
        room, stream = self._room, self._room.randomness.stream("new types")
        old_rows = room.learner.detector.classifier.detach()
        if not (room.old_types and room.task.new_types) or room.settings.head.init == "uniform":
            return transfer.uniform_rows(len(room.task.new_types), old_rows.shape[1], stream)
        rows = []
        for _, inputs in room.mentions():
            examples = None
            if len(inputs):
                output = room.observe(inputs)
                picks = herd(output.hidden, transfer.EXAMPLES_PER_TYPE)
                examples = Output(output.logits[picks], output.representation[picks])
            rows.append(transfer.transferred_row(old_rows, examples, len(inputs), stream))
        return torch.stack(rows)
