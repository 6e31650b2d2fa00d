"""The fit of one class's term, on clusters of points."""

import torch
from torch.nn import functional

from ced.methods.retain.terms import Anchors, FitRows, fit_terms
from ced.models.kernel import from_bytes, similarity

CENTRES = torch.randn(3, 32, generator=torch.Generator().manual_seed(0))


def cluster(number, count, seed=1):
    noise = torch.randn(count, 32, generator=torch.Generator().manual_seed(seed + 10 * number))
    return functional.normalize(CENTRES[number] + noise / 2, dim=1)


def rows(points, target, offset=0.0, weight=1.0):
    return FitRows(points, *(torch.full([len(points)], value) for value in (offset, target, weight)))


def added(term, number):
    points = cluster(number, 100, seed=2)
    return (
        similarity(points, from_bytes(term.anchors)) @ term.weights + points @ term.direction
    ).mean() + term.bias


def test_labels_overturn_the_prior_for_their_like_and_what_is_held_stays():
    denied = cluster(0, 10)
    held = rows(cluster(1, 50), float(torch.tensor(2.0).sigmoid()), offset=2.0, weight=5.0)
    (term,) = fit_terms(1, [Anchors.wide(denied)], denied, [rows(denied, 0.0, offset=2.0), held])
    assert added(term, 0) < -2
    assert abs(added(term, 1)) < 0.2


def test_of_two_words_that_are_labelled_as_often_the_commoner_in_ordinary_text_scores_lower():
    mentions = torch.cat([cluster(0, 10), cluster(1, 10)])
    text = rows(torch.cat([cluster(0, 2, seed=3), cluster(1, 200, seed=3)]), 0.0, weight=0.0)
    (term,) = fit_terms(
        1, [Anchors.wide(mentions)], mentions, [rows(mentions, 1.0), rows(cluster(2, 50), 0.0)], text
    )
    assert added(term, 0) - 1 > added(term, 1) > added(term, 2)


def test_the_linear_part_has_nothing_of_a_hard_row_that_nobody_labelled():
    mentions, name = cluster(0, 5), cluster(1, 1)
    parts = [rows(mentions, 1.0), rows(name, 0.0, offset=3.0)]
    (term,) = fit_terms(1, [Anchors.wide(mentions)], mentions, parts)
    *of_mentions, of_name = torch.linalg.lstsq(torch.cat([mentions, name]).T, term.direction).solution
    assert abs(of_name) < 1e-3 < sum(of_mentions)
