"""From the head, the background and the kept labels to all that is added to the head's logits.

Nothing of an earlier fit is used, so the result cannot depend on how the labels were divided into updates.
This file chooses each class's prior and rows. `terms.py` fits them, and `pins.py` mends what is still wrong.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ced.config.schema import Settings
from ced.data.corpus import NA
from ced.methods.backbones import Backbone
from ced.methods.background import Background
from ced.methods.confidence import set_shift
from ced.methods.learner import Learner
from ced.methods.retain.labels import KeptLabels, Labels
from ced.methods.retain.pins import first_classes, pins
from ced.methods.retain.terms import Anchors, FitRows, fit_terms
from ced.methods.retain.whitening import fit_space, rounded_mean
from ced.models.detector import NEVER
from ced.models.kernel import KernelTerm
from ced.models.source import ROWS_PER_PASS, infer

# The prior logit of a class that the head never learnt: the weights of a span's cosines with the mean of the
# class's mentions and with the mean of all events, and a bias.
_OWN_COSINE, _EVENT_COSINE, _BIAS = 12.0, 13.0, -6.0
# A few mentions cover little of their type. For the best F1, its logit gains this over √(mentions + 1).
_SHIFT = 4.2
# How many negatives of such a class a background span counts as, if the head is sure that it has an old type.
_CLAIMED = 1.5
# How many new labels each span of the head's own training text counts as.
_HOLD = 5.0
# A fit reads this many spans of each kind. The others are too unlike the class to affect it.
_NEAREST, _NEAREST_PER_MENTION = 300, 8


class Spans(NamedTuple):
    points: Tensor
    # The head's.
    logits: Tensor

    def where(self, rows: Tensor) -> "Spans":
        return Spans(self.points[rows], self.logits[rows])


def refit(learner: Learner, backbone: Backbone, settings: Settings) -> None:
    kept, detector = KeptLabels(learner), learner.detector
    detector.kernel = None
    if not (rows := kept.rows) or not len(rows.labels):
        return
    # Format 3 let the head give these classes weights too.
    detector.classifier.data[[label - 1 for label in kept.untrained]] = 0
    fit = _Fit(learner, backbone, settings, rows)
    terms = [fit.untrained_term(label) for label in kept.untrained]
    terms += [term for label in fit.mistaken_classes() for term in fit.trained_terms(label)]
    logits = fit.kept.logits.index_fill(1, fit.untrained, 0)
    terms += pins(fit.space, terms, fit.kept.points, logits, rows, first_classes(learner))
    detector.kernel = fit.space.with_terms(terms).to(detector.classifier.device)


class _Fit:
    def __init__(self, learner: Learner, backbone: Backbone, settings: Settings, rows: Labels):
        self._learner, self._rows, labels, background = (
            learner,
            rows,
            KeptLabels(learner),
            Background(learner),
        )
        self.untrained = torch.tensor(labels.untrained, dtype=torch.long)
        self._weights = torch.where(rows.is_unlabelled, labels.weight_of_unlabelled, 1.0)
        self._weight_of_background = _HOLD * background.stands_for / len(background)
        self._type_of = torch.tensor(learner.conventions.type_numbers(learner.types))

        # A model that began with little text takes its space's centre from the updates' text too.
        ordinary, room = background.vectors(), max(0, settings.background.size - len(background))
        self.space = fit_space(learner, backbone, settings, torch.cat([ordinary, rows.vectors[:room]]))
        self.kept, self._background = self._read(rows.vectors), self._read(ordinary)
        self._predicted = self.kept.logits.argmax(dim=1)
        self._predicted_in_background = self._background.logits.argmax(dim=1)
        self._events = _common_to_events(self._background.points, self._predicted_in_background)

        # Mentions that were picked for a new type are no fair sample of an old type's errors.
        self._is_for_head = ~torch.isin(rows.labels, self.untrained)
        is_stated = self._is_for_head & (rows.rules_out >= self._predicted.clamp(min=1))
        self._is_wrong = is_stated & (self._predicted != rows.labels)

    def untrained_term(self, label: int) -> KernelTerm:
        """For a class that came in an update. The term is all that scores it."""
        rows, is_mention = self._rows, self._rows.labels == label
        mentions = self.kept.points[is_mention]
        if not (count := len(mentions)):
            return KernelTerm(label, mentions.char(), mentions[:, 0], mentions.sum(dim=0), NEVER)
        total, anchors = mentions.sum(dim=0), Anchors.wide(mentions)
        centre = functional.normalize(total, dim=0)
        direction = _OWN_COSINE * centre + _EVENT_COSINE * self._events

        def prior(spans: Spans) -> Tensor:
            return spans.points @ direction + _BIAS - spans.logits.logsumexp(dim=1)

        # The nearest anchor counts too, as a class may have several clusters.
        of_kept, of_background = (
            points @ centre + anchors.at(points).amax(dim=1).sqrt()
            for points, _ in (self.kept, self._background)
        )
        # A sentence that labels such a type is taken to label all its mentions.
        of_type = self._type_of[rows.labels] == self._type_of[label]
        is_known = (rows.rules_out >= label) | torch.isin(rows.sentences, rows.sentences[of_type])
        labelled = self._labelled_rows(label, is_mention, is_known, of_kept, prior)
        if count > 1:  # Each mention is judged by the mean of the others, as an unseen one would be.
            others = functional.normalize(total - mentions, dim=1)
            labelled.offsets[:count] += _OWN_COSINE * ((others - centre) * mentions).sum(dim=1)

        # Sentences that were picked for other types are ordinary text too, and may be of this type's domain.
        near, rest = (
            self._background.where(_nearest(of_background, count)),
            _nearest(of_kept, count, ~is_known),
        )
        ordinary = Spans(*map(torch.cat, zip(near, self.kept.where(rest), strict=True)))
        claimed = functional.pad(1 - near.logits.softmax(dim=1)[:, NA], (0, len(rest)))
        unlabelled = FitRows(ordinary.points, prior(ordinary), 0 * claimed, _CLAIMED * claimed)

        (term,) = fit_terms(label, [anchors], mentions, [labelled], unlabelled)
        shift = _SHIFT / (count + 1) ** 0.5
        set_shift(self._learner, label, shift)
        return term._replace(direction=term.direction + direction, bias=term.bias + _BIAS + shift)

    def mistaken_classes(self) -> list[int]:
        """The head's classes that it misses, or predicts wrongly, in the kept labels."""
        classes = torch.cat([self._rows.labels[self._is_wrong], self._predicted[self._is_wrong]]).unique()
        return classes[classes != NA].tolist()

    def trained_terms(self, label: int) -> list[KernelTerm]:
        """For one of the head's classes. Where no label speaks, it is held to the head's opinion."""
        is_known = self._is_for_head & (self._rows.rules_out >= label)
        at_stake = is_known & ((self._rows.labels == label) | (self._predicted == label))
        points = self.kept.points[at_stake][(~self._is_wrong[at_stake]).argsort(stable=True)]
        centre = functional.normalize(points.sum(dim=0), dim=0)
        of_kept, of_background = (
            spans.points @ centre + spans.logits[:, label].sigmoid()
            for spans in (self.kept, self._background)
        )

        def prior(spans: Spans) -> Tensor:
            others = spans.logits.index_fill(1, torch.tensor([label]), NEVER)
            return spans.logits[:, label] - others.logsumexp(dim=1)

        def held(spans: Spans, weight: float) -> FitRows:
            offsets = prior(spans)
            return FitRows(spans.points, offsets, offsets.sigmoid(), torch.full_like(offsets, weight))

        # Corrections show only errors. What their sentences leave unlabelled shows what the head gets right.
        rest = _nearest(of_kept, len(points), self._is_for_head & ~is_known)
        spans, is_predicted = self.kept.where(rest), self._predicted[rest] == label
        parts = [
            self._labelled_rows(label, at_stake, is_known, of_kept, prior),
            FitRows(spans.points, prior(spans), is_predicted.float(), self._weights[rest]),
            held(self._background.where(_nearest(of_background, len(points))), self._weight_of_background),
        ]
        if (exemplars := self._learner.exemplars.get(self._learner.types[label - 1])) is not None:
            mentions = self._weight_of_background * max(
                1, int((self._predicted_in_background == label).sum())
            )
            parts.append(held(self._read(exemplars), mentions / len(exemplars)))
        # A word that is labelled no event is mostly a trigger in another sense.
        denied = self.kept.points[at_stake & (self._rows.labels == NA) & ~self._rows.is_unlabelled]
        anchors = [Anchors.wide(points), *[Anchors.narrow(denied)] * bool(len(denied))]
        return fit_terms(label, anchors, points, parts)

    def _labelled_rows(
        self,
        label: int,
        at_stake: Tensor,
        is_known: Tensor,
        nearness: Tensor,
        prior: Callable[[Spans], Tensor],
    ) -> FitRows:
        """The rows at stake, and then the nearest of the others that are known not to be of this class."""
        rows = self._rows
        # A span with two types is no negative of either.
        counts = (rows.labels == label) | ~torch.isin(rows.spans, rows.spans[rows.labels == label])
        own = (at_stake & counts).nonzero()[:, 0]
        chosen = torch.cat([own, _nearest(nearness, len(own), is_known & counts & ~at_stake)])
        spans = self.kept.where(chosen)
        return FitRows(
            spans.points, prior(spans), (rows.labels[chosen] == label).float(), self._weights[chosen]
        )

    def _read(self, vectors: Tensor) -> Spans:
        detector, passes = self._learner.detector, vectors.split(ROWS_PER_PASS)
        on_device = (part.to(detector.classifier.device) for part in passes)
        logits = infer(detector, on_device, len(vectors), lambda output: output.logits).cpu()
        points = torch.cat([self.space.place(part) for part in passes])
        return Spans(points, logits.index_fill(1, self.untrained, NEVER))


def _common_to_events(points: Tensor, labels: Tensor) -> Tensor:
    """The direction of the events' mean. It is shorter the more of it is due to single types."""
    by_type = points.new_zeros(1 + int(labels.max()), points.shape[1]).index_add(0, labels, points)[1:]
    total = by_type.sum(dim=0)
    shared = 1 - by_type.square().sum() / total.square().sum()
    events = points[labels != NA]
    direction = rounded_mean(events, points.shape[1] ** -0.5) * len(events) / total.norm()
    return (direction * shared.clamp(min=0)).nan_to_num()


def _nearest(nearness: Tensor, mentions: int, among: Tensor | None = None) -> Tensor:
    rows = torch.arange(len(nearness)) if among is None else among.nonzero()[:, 0]
    return rows[nearness[rows].topk(min(len(rows), _NEAREST + _NEAREST_PER_MENTION * mentions)).indices]
