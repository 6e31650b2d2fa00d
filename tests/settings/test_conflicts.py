import pytest

from ced import UserError
from ced.settings.entries import read_overrides
from ced.settings.resolve import resolve


@pytest.mark.parametrize(
    ("method", "override", "reason"),
    [
        ("esco", "generator.kind=gmm", "prompts change them at every step"),
        ("esco", "combiner.kind=nash", "a step replays about one exemplar"),
        ("emp", "loss.distillation=transfer", "Set it to exemplars or none"),
        ("sharpseq", "prompts.enabled=true", "a generator models fixed span vectors"),
        ("kt", "loss.distillation=exemplars", "needs prompts.enabled=true"),
        ("esco-sharpseq", "separation.kind=contrastive", "needs prompts.enabled=true"),
        ("esco", "memory.size=0", "separation.enabled needs exemplars"),
        ("icarl", "memory.size=0", "rebalance.kind needs exemplars"),
        ("esco", "head.standardise=true", "statistics of fixed span vectors"),
        ("esco", "train.negative_share=0.5", "saves nothing"),
        ("retain", "prompts.enabled=true", "a generator models fixed span vectors"),
        ("retain", "generator.kind=vae", "only mixtures do cheaply"),
        ("bic", "memory.size=1", "2 or more"),
    ],
)
def test_a_combination_without_meaning_is_refused_with_its_reason(method, override, reason):
    with pytest.raises(UserError, match=f"override '{override.partition('=')[0]}.*{reason}"):
        resolve(read_overrides([f"method={method}", override]))
