"""The rows of old types that each step rehearses."""

import torch
from torch import Tensor

from ced.methods.contract import Batch
from ced.methods.learner import Learner
from ced.model.source import ROWS_PER_PASS, infer
from ced.randomness import Randomness
from ced.settings.schema import Settings


class Decks:
    """For each type a deck of slots, dealt without replacement and shuffled anew once used up."""

    def __init__(self, types: int, slots: range, per_deal: int, stream: torch.Generator):
        self._slots, self._per_deal, self._stream = slots, per_deal, stream
        self._undealt = torch.empty(types, 0, dtype=torch.long)

    def deal(self) -> Tensor:
        """[types, per_deal]."""
        while self._undealt.shape[1] < self._per_deal:
            keys = torch.rand(len(self._undealt), len(self._slots), generator=self._stream)
            self._undealt = torch.cat([self._undealt, self._slots.start + keys.argsort(dim=1)], dim=1)
        dealt, self._undealt = self._undealt[:, : self._per_deal], self._undealt[:, self._per_deal :]
        return dealt


class Replay:
    """One table with equally many slots for each old type: its exemplars, then its generated pool."""

    def __init__(self, learner: Learner, settings: Settings, randomness: Randomness):
        device = learner.detector.classifier.device
        remembered = {name: label for label, name in enumerate(learner.types, 1) if name in learner.exemplars}
        real = settings.memory.size
        generated = 0 if settings.generator.kind == "none" else max(1, round(real * settings.generator.ratio))
        slots = real + generated

        self.classes = torch.tensor(list(remembered.values()), device=device)
        self._first_slots = slots * torch.arange(len(remembered))[:, None]
        self._inputs = _table(learner, list(remembered), generated, randomness.seed)
        self._labels = self.classes.repeat_interleave(slots)
        self._teacher = None
        if settings.loss.distillation != "none":
            passes = self._inputs.split(ROWS_PER_PASS)
            self._teacher = infer(learner.detector, passes, len(self._inputs), lambda output: output.logits)

        count = real if settings.memory.draw == "all" else settings.memory.draw
        if not generated:
            hands = [(range(real), count)]
        elif settings.generator.mix == "even":
            hands = [(range(real), count), (range(real, slots), count)]
        else:
            hands = [(range(slots), 2 * count)]
        stream = randomness.stream("replay")
        self._decks = [Decks(len(remembered), deck, per_deal, stream) for deck, per_deal in hands]

    def draw(self) -> Batch:
        dealt = self._first_slots + torch.cat([decks.deal() for decks in self._decks], dim=1)
        rows = dealt.flatten().to(self._inputs.device)
        teacher = None if self._teacher is None else self._teacher.index_select(0, rows)
        return Batch(self._inputs.index_select(0, rows), self._labels[rows], teacher)


def _table(learner: Learner, names: list[str], generated: int, seed: int) -> Tensor:
    # A type's pool comes from the stream of the first task that replays it, and so is the same in all.
    streams: dict[str, torch.Generator] = {}
    for first_replayed, types in enumerate(learner.tasks, start=2):
        streams |= dict.fromkeys(types, Randomness(seed, first_replayed).stream("pool"))
    real, width = learner.exemplars[names[0]].shape
    table = torch.empty(len(names), real + generated, width, device=learner.detector.classifier.device)
    for slots, name in zip(table, names, strict=True):
        exemplars = slots[:real] = learner.exemplars[name]
        if generated and name in learner.mixtures:
            slots[real:] = learner.mixtures[name].sample(generated, streams[name])
        else:  # Too rare to have a generator: its exemplars stand in.
            slots[real:] = exemplars[torch.arange(generated) % real]
    return table.flatten(end_dim=1)
