import torch

from ced.config.schema import HeadSettings
from ced.methods.background import Background
from ced.methods.learner import Learner
from ced.methods.retain.labels import KeptLabels
from ced.methods.retain.migration import recover_labels
from ced.models.detector import SpanDetector
from ced.models.kernel import Kernel, KernelTerm, to_bytes


def test_a_label_of_format_3_gets_back_the_dimensions_that_its_anchor_left_out():
    vectors = torch.randn(500, 384, generator=torch.Generator().manual_seed(0)).repeat(1, 2)
    mentions, space = vectors[:5], Kernel.fitted_to(vectors, layers=1)
    learner = Learner(
        SpanDetector(768, HeadSettings(width=4, dropout=0)), [("Hire",)], exemplars={"Hire": mentions}
    )
    Background(learner).keep(vectors, len(vectors))
    term = KernelTerm(1, to_bytes(space.place(mentions)), torch.ones(5), torch.zeros(192))
    learner.detector.kernel = space.with_terms([term])

    recover_labels(learner, layout=torch.tensor([[1, 5, 5, 0, 0]]))
    assert (KeptLabels(learner).rows.vectors @ mentions.T).amax(dim=0).div(
        mentions.square().sum(1)
    ).min() > 0.99
