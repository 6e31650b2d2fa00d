"""What a step sees: spans and a draw of every old type, or sentences and now and then one exemplar."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ced.data.corpus import NA
from ced.data.tasks import Examples
from ced.methods.contract import NEW, REPLAY, Batch, Batches, BatchSampler
from ced.methods.frequency_replay import FrequencyReplay
from ced.methods.replay import Replay
from ced.methods.teacher import Targets
from ced.model.hardware import send
from ced.model.source import Source
from ced.settings.schema import Prompts, Train

# Sentences are sorted by length within runs of this many batches, which leaves little padding.
_BATCHES_PER_SORT = 32
_ROWS_PER_DEVICE_DRAW = 16384


@dataclass(frozen=True)
class NewRows:
    source: Source
    examples: Examples
    targets: Targets | None

    def batch(self, positions: Tensor) -> Batch:
        chosen = positions.numpy()
        labels = send(torch.from_numpy(self.examples.labels[chosen]), self.source.device)
        batch = Batch(self.source.inputs(self.examples.rows[chosen]), labels)
        return self.targets.added_to(batch, positions) if self.targets else batch


class SpanSampler(BatchSampler):
    def __init__(self, new: NewRows, replay: Replay | FrequencyReplay | None, settings: Train, eta: float):
        """`eta` is K⁻/K for a method that has the objectives `kt` and `d`, and otherwise 0."""
        self._new, self._replay, self._eta = new, replay, eta
        is_negative = torch.from_numpy(new.examples.labels == NA)
        self._events, self._negatives = (~is_negative).nonzero()[:, 0], is_negative.nonzero()[:, 0]
        self._drawn_negatives = math.ceil(settings.negative_share * len(self._negatives))
        self._thins = self._drawn_negatives < len(self._negatives)
        self._rows = len(self._events) + self._drawn_negatives
        self._batch_size = settings.batch_size
        if isinstance(replay, FrequencyReplay):
            # The two kinds of row share a step, so its size does not grow with all that was ever learnt.
            new_share = self._rows / (self._rows + replay.rows_per_epoch)
            self._batch_size = max(1, math.ceil(new_share * settings.batch_size))

    @property
    def steps_per_epoch(self) -> int:
        return max(1, math.ceil(self._rows / self._batch_size))

    def epoch(self, rng: torch.Generator) -> Sequence[Tensor]:
        if isinstance(self._replay, FrequencyReplay):
            self._replay.begin_epoch(self.steps_per_epoch)
        order = torch.randperm(self._rows, generator=rng)
        if self._thins:
            drawn = torch.randperm(len(self._negatives), generator=rng)[: self._drawn_negatives]
            order = torch.cat([self._events, self._negatives[drawn]])[order]
        return order.split(self._batch_size)

    def draw(self, positions: Tensor) -> Batches:
        (batches,) = self._draw_together([positions])
        return batches

    def draw_each(self, steps: Sequence[Tensor]) -> Iterator[Batches]:
        """For a GPU, many steps are drawn at once: one draw takes the host longer than a step takes it."""
        rows = self._batch_size + (self._replay.rows_per_step if self._replay else 0)
        count = 1 if self._new.source.device.type == "cpu" else max(1, _ROWS_PER_DEVICE_DRAW // rows)
        for start in range(0, len(steps), count):
            yield from self._draw_together(steps[start : start + count])

    def _draw_together(self, steps: Sequence[Tensor]) -> list[Batches]:
        new = self._new.batch(torch.cat(list(steps)))
        if self._thins:
            stands_for = len(self._negatives) / self._drawn_negatives
            new = new._replace(sample_weight=torch.where(new.labels == NA, stands_for, 1.0))
        parts = {NEW: new.split([len(positions) for positions in steps])}
        if self._replay:
            parts[REPLAY] = self._replay.draw(len(steps)).split([self._replay.rows_per_step] * len(steps))
        return [dict(zip(parts, batches, strict=True)) for batches in zip(*parts.values(), strict=True)]

    def fixed_weights(self, batches: Batches) -> dict[str, float]:
        """[n·(η·L_kt + (1−η)·L_ed) + m·(η·L_d + (1−η)·L_r)] / (n + m). n counts the NA rows left out too."""
        n = len(batches[NEW].labels) * (len(self._new.examples) / self._rows if self._thins else 1)
        new, eta = n / (n + (len(batches[REPLAY].labels) if REPLAY in batches else 0)), self._eta
        return {"ed": new * (1 - eta), "kt": new * eta, "r": (1 - new) * (1 - eta), "d": (1 - new) * eta}

    def events_and_negatives(self) -> tuple[float, float]:
        return len(self._events), len(self._negatives)


class SentenceSampler(BatchSampler):
    """EMP's: a step's loss is the mean over its sentences, and a sentence's is the mean over its spans."""

    def __init__(self, new: NewRows, replay: Replay | None, settings: Prompts):
        self._new, self._replay, self._settings = new, replay, settings
        sentence_of, lengths = new.source.sentences(new.examples.rows)
        _, starts, spans = np.unique(sentence_of, return_index=True, return_counts=True)
        self._starts, self._spans, self._lengths = map(torch.from_numpy, (starts, spans, lengths[starts]))
        self._seen, self._exemplars = 0, torch.empty(0, dtype=torch.long)

    @property
    def steps_per_epoch(self) -> int:
        return max(1, math.ceil(len(self._starts) / self._settings.batch_size))

    def epoch(self, rng: torch.Generator) -> Sequence[Tensor]:
        self._seen = 0
        if self._replay:
            self._exemplars = self._replay.shuffled()
        size = self._settings.batch_size
        runs = torch.randperm(len(self._starts), generator=rng).split(size * _BATCHES_PER_SORT)
        batches = [
            batch for run in runs for batch in run[self._lengths[run].argsort(stable=True)].split(size)
        ]
        return [batches[index] for index in torch.randperm(len(batches), generator=rng).tolist()]

    def draw(self, positions: Tensor) -> Batches:
        starts, spans, device = self._starts[positions], self._spans[positions], self._new.source.device

        def by_row(by_sentence: Tensor) -> Tensor:
            return by_sentence.repeat_interleave(spans).to(device)

        places_in_batch = spans.cumsum(dim=0) - spans
        rows = (starts - places_in_batch).repeat_interleave(spans) + torch.arange(int(spans.sum()))
        new = self._new.batch(rows)._replace(sample_weight=by_row(1 / spans))
        counts = self._seen + 1 + torch.arange(len(positions))
        self._seen += len(positions)
        replays = counts % self._settings.replay_every == 0
        if not (self._replay and replays.any()):
            return {NEW: new}

        turns = counts[replays] // self._settings.replay_every - 1
        replay = self._replay.batch(self._exemplars[turns % len(self._exemplars)])
        lambda_2 = replays * self._settings.replay_spans / (spans + self._settings.replay_spans)
        # This turns a mean over the replayed rows into Σ λ₂·loss over the number of sentences.
        loss_scale = lambda_2[replays] * len(turns) / len(positions)
        return {
            NEW: new._replace(
                loss_scale=by_row(1 - lambda_2) if self._settings.discount_new else None,
                partners=by_row(replays * replays.cumsum(dim=0) - 1),
            ),
            REPLAY: replay._replace(loss_scale=loss_scale.to(device)),
        }

    def fixed_weights(self, batches: Batches) -> dict[str, float]:
        return dict.fromkeys(("ed", "r", "d"), 1.0)

    def events_and_negatives(self) -> tuple[float, float]:
        """Each span counts as its share of its sentence, as it does in the loss."""
        sample_weight = (1 / self._spans.double()).repeat_interleave(self._spans).numpy()
        is_event = self._new.examples.labels != NA
        return float(sample_weight[is_event].sum()), float(sample_weight[~is_event].sum())
