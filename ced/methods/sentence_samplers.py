"""What a step sees when the encoder runs in it, so that spans are best drawn a sentence at a time."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ced.config.schema import PromptSettings, TrainSettings
from ced.data.corpus import NA
from ced.methods.contract import NEW, REPLAY, Batch, Batches
from ced.methods.replay.rows import AnyReplay, Replay
from ced.methods.samplers import NewRows, SpanSampler, TaskSampler

# Sentences are sorted by length within runs of this many batches, which leaves little padding.
_BATCHES_PER_SORT = 32


class GroupedSpanSampler(SpanSampler):
    """For a tuned encoder. The loss is the same in expectation as on cached features, at a bearable cost.

    A sentence's spans come one after another, so that it is encoded once. Replayed rows are sampled.
    """

    has_fixed_shapes = False

    def __init__(self, new: NewRows, replay: Replay | None, settings: TrainSettings, max_replayed: int):
        super().__init__(new, replay, settings)
        self._max_replayed = max_replayed
        self._sentence_of, self._lengths = map(torch.from_numpy, new.source.sentences(new.examples.rows))

    def epoch(self, rng: torch.Generator) -> Sequence[Tensor]:
        rows = torch.cat(list(super().epoch(rng)))
        places = torch.randperm(int(self._sentence_of.max()) + 1, generator=rng)[self._sentence_of]
        runs = rows[places[rows].argsort(stable=True)].split(self._batch_size * _BATCHES_PER_SORT)
        batches = torch.cat([run[self._lengths[run].argsort(stable=True)] for run in runs]).split(
            self._batch_size
        )
        return [batches[index] for index in torch.randperm(len(batches), generator=rng).tolist()]

    def _replayed(self, replay: AnyReplay, steps: int) -> Batch:
        assert isinstance(replay, Replay)
        return (
            replay.draw(steps)
            if replay.rows_per_step <= self._max_replayed
            else replay.some(steps * self._max_replayed)
        )


class SentenceSampler(TaskSampler):
    """EMP's: a step's loss is the mean over its sentences, and a sentence's is the mean over its spans."""

    def __init__(self, new: NewRows, replay: Replay | None, settings: PromptSettings):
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

    def batch_shares(self, batches: Batches) -> dict[str, float]:
        return {NEW: 1.0, REPLAY: 1.0}

    def events_and_negatives(self) -> tuple[float, float]:
        """Each span counts as its share of its sentence, as it does in the loss."""
        shares = (1 / self._spans.double()).repeat_interleave(self._spans).numpy()
        is_event = self._new.examples.labels != NA
        return float(shares[is_event].sum()), float(shares[~is_event].sum())
