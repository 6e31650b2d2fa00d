"""The table of kept labels."""

import pytest
import torch

from ced.methods.learner import Learner
from ced.methods.retain import labels
from ced.methods.retain.labels import EVERY_CLASS, KeptLabels, Labels

UNLABELLED, FULLY_LABELLED, DENIED = (0, 0), (0, 3), (0, EVERY_CLASS)


def mention(label):
    return label, EVERY_CLASS


def rows(*statements):
    """Each is a span's number, and its label with what that rules out."""
    spans, own, rules_out = torch.tensor([(span, *said) for span, said in statements]).T
    return Labels(spans[:, None].float().repeat(1, 2), own, rules_out, spans // 10, spans)


def kept(*files):
    table = KeptLabels(Learner(None))
    for file in files:
        table.add(file)
    return table


def said(table):
    return list(zip(table.rows.labels.tolist(), table.rows.rules_out.tolist(), strict=True))


@pytest.mark.parametrize(
    ("earlier", "later", "holds"),
    [
        (mention(1), mention(2), mention(2)),
        (mention(1), DENIED, DENIED),
        (DENIED, mention(1), mention(1)),
        (mention(1), FULLY_LABELLED, FULLY_LABELLED),
        (mention(1), UNLABELLED, mention(1)),
        (FULLY_LABELLED, UNLABELLED, FULLY_LABELLED),
        (UNLABELLED, mention(1), mention(1)),
        (DENIED, FULLY_LABELLED, DENIED),
        (mention(1), mention(1), mention(1)),
    ],
)
def test_a_later_statement_replaces_an_earlier_one_and_silence_does_not(earlier, later, holds):
    assert said(kept(rows((7, earlier)), rows((7, later)))) == [holds]


def test_within_one_file_a_span_keeps_each_of_its_types_once():
    file = rows(
        (7, UNLABELLED), (7, mention(2)), (7, mention(1)), (7, mention(2)), (8, UNLABELLED), (8, DENIED)
    )
    assert said(kept(file)) == [mention(1), mention(2), DENIED]


def test_the_sample_of_unlabelled_words_is_the_same_however_they_come(monkeypatch):
    monkeypatch.setattr(labels, "_MAX_UNLABELLED", 200)
    spans = torch.randint(2**56, [2000], generator=torch.Generator().manual_seed(0)).tolist()
    everything = rows(*((span, UNLABELLED if n % 10 else mention(1)) for n, span in enumerate(spans)))
    whole = kept(everything)
    dealt = kept(*(everything.where(part) for part in torch.arange(2000).flip(0).split([5, 1500, 495])))
    torch.testing.assert_close(dealt.rows, whole.rows, rtol=0, atol=0)
    assert (said(whole).count(UNLABELLED), said(whole).count(mention(1))) == (200, 200)
    assert dealt.weight_of_unlabelled == whole.weight_of_unlabelled == pytest.approx(1800 / 200, rel=0.2)
