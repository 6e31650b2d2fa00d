"""The rows of old types that a task rehearses."""

from contextlib import nullcontext
from itertools import product

import torch
from torch import Tensor

from ced.config.schema import Settings
from ced.methods.contract import Batch
from ced.methods.learner import Learner, Pools
from ced.methods.replay.frequency import FrequencyReplay
from ced.methods.replay.generators import BaseGenerator
from ced.methods.replay.gmm import GaussianMixtures
from ced.methods.teacher import Autocast, Targets, record_targets
from ced.models.hardware import send
from ced.models.source import ROWS_PER_PASS
from ced.randomness import Randomness


class CyclicSampler:
    """Draws each type's slots without replacement, and shuffles them anew once all were drawn."""

    def __init__(self, types: int, slots: range, count: int, rng: torch.Generator):
        self._slots, self._count, self._rng = slots, count, rng
        self._pending = torch.empty(types, 0, dtype=torch.long)

    def reserve(self, steps: int) -> None:
        """Shuffle as often as the next steps need."""
        while self._pending.shape[1] < steps * self._count:
            keys = torch.rand(len(self._pending), len(self._slots), generator=self._rng)
            self._pending = torch.cat([self._pending, self._slots.start + keys.argsort(dim=1)], dim=1)

    def sample(self, steps: int = 1) -> Tensor:
        """[types, steps, count]."""
        self.reserve(steps)
        drawn, self._pending = self._pending.tensor_split([steps * self._count], dim=1)
        return drawn.unflatten(1, (steps, -1))


class Replay:
    """One table with equally many slots for each old type: its exemplars, then its generated pool."""

    def __init__(
        self,
        learner: Learner,
        generator: BaseGenerator,
        settings: Settings,
        randomness: Randomness,
        held_out: int = 0,
        dtype: torch.dtype = torch.float32,
    ):
        """`dtype` is the type in which span vectors are drawn."""
        device = learner.detector.classifier.device
        remembered = {name: label for label, name in enumerate(learner.types, 1) if name in learner.exemplars}
        size = settings.memory.size
        real = size - held_out
        generated = max(1, round(size * settings.generator.ratio)) if generator.generates else 0
        slots = real + generated

        self._first_slots = slots * torch.arange(len(remembered))[:, None, None]
        sample = learner.exemplars[next(iter(remembered))]
        self._dtype = stored = dtype if sample.is_floating_point() else sample.dtype
        # Pools are most of a trial's memory, so they are in half precision if the features are.
        if generated and stored == torch.float32 and all(map(_fits_in_half, learner.exemplars.values())):
            stored = torch.float16
        table = torch.empty(len(remembered), slots, sample.shape[1], dtype=stored, device=device)
        self._inputs = _filled(table, learner, generator, list(remembered), real, randomness.seed)
        self._labels = torch.tensor(list(remembered.values()), device=device).repeat_interleave(slots)
        self._detector = learner.detector
        self._targets: Targets | None = None

        count = settings.memory.draw if isinstance(settings.memory.draw, int) else real
        if not generated:
            parts = [(range(real), count)]
        elif settings.generator.mix == "even":
            parts = [(range(real), count), (range(real, slots), count)]
        else:
            parts = [(range(slots), 2 * count)]
        self._rng = randomness.rng("replay")
        self._samplers = [CyclicSampler(len(remembered), among, count, self._rng) for among, count in parts]
        self._any_slot = CyclicSampler(1, range(len(self._inputs)), 1, self._rng)
        self.rows_per_step = len(remembered) * sum(count for _, count in parts)

    def ask_teacher(self, with_hidden: bool, autocast: Autocast = nullcontext) -> None:
        """Call this before the detector grows."""
        passes = (inputs.to(self._dtype) for inputs in self._inputs.split(ROWS_PER_PASS))
        with autocast():
            rows = len(self._inputs)
            self._targets = record_targets(self._detector, passes, rows, with_hidden, torch.float32)

    def draw(self, steps: int = 1) -> Batch:
        """For each step in turn, some rows of every old type."""
        # The samplers share a generator, and use it in the same order however many steps are drawn at once.
        for step, sampler in product(range(1, steps), self._samplers):
            sampler.reserve(step)
        drawn = torch.cat([sampler.sample(steps) for sampler in self._samplers], dim=2)
        return self.batch((self._first_slots + drawn).transpose(0, 1).flatten())

    def some(self, count: int) -> Batch:
        """The next rows of the whole table, whatever their types."""
        return self.batch(self._any_slot.sample(count).flatten())

    def shuffled(self) -> Tensor:
        return torch.randperm(len(self._inputs), generator=self._rng)

    def batch(self, rows: Tensor) -> Batch:
        rows = send(rows, self._inputs.device)
        batch = Batch(self._inputs.index_select(0, rows).to(self._dtype), self._labels[rows])
        return self._targets.added_to(batch, rows) if self._targets else batch


AnyReplay = Replay | FrequencyReplay


def _fits_in_half(rows: Tensor) -> bool:
    return torch.equal(rows.half().to(rows), rows)


def _filled(
    table: Tensor, learner: Learner, generator: BaseGenerator, names: list[str], real: int, seed: int
) -> Tensor:
    # A type's pool comes from the stream of the first task that replays it, and so is the same in all.
    rngs: dict[str, torch.Generator] = {}
    device = table.device if generator.generates_on_device else "cpu"
    for first_replayed, types in enumerate(learner.tasks, start=2):
        rngs |= dict.fromkeys(types, Randomness(seed, first_replayed).rng("pool", device))
    generated, pools = table.shape[1] - real, _valid_pools(learner, generator)
    for slots, name in zip(table, names, strict=True):
        exemplars = slots[:real] = learner.exemplars[name][:real]
        if generator.knows(name):
            slots[real:] = pools[name] if name in pools else generator.generate(name, generated, rngs[name])
            pools[name] = slots[real:]
        else:  # The exemplars stand in for a type that is too rare to have a generator.
            slots[real:] = exemplars[torch.arange(generated) % real]
    learner.pools = Pools(pools, dict(generator.state)) if isinstance(generator, GaussianMixtures) else None
    return table.flatten(end_dim=1)


def _valid_pools(learner: Learner, generator: BaseGenerator) -> dict[str, Tensor]:
    """The last task's pools, unless an older type's mixture has been fitted since."""
    rows, state = learner.pools or ({}, {})
    is_whole = all(name in rows for task in learner.tasks[:-1] for name in task if generator.knows(name))
    is_current = all(generator.state.get(key) is tensor for key, tensor in state.items())
    return dict(rows) if is_whole and is_current else {}
