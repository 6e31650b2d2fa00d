import pytest

from ced import UserError
from ced.config.entries import read_overrides
from ced.config.resolve import resolve


@pytest.mark.parametrize(
    ("method", "override", "reason"),
    [
        ("esco", "generator.kind=gmm", "needs fixed span vectors, but prompts change them at every step"),
        ("esco", "combiner.kind=nash", "replays about one exemplar"),
        ("emp", "loss.distillation=transfer", "a replay of every old type"),
        ("sharpseq", "prompts.enabled=true", "a replay of every old type"),
        ("kt", "loss.distillation=exemplars", "its counterpart is loss.distillation=features"),
        ("esco-sharpseq", "separation.kind=contrastive", "Set prompts.enabled=true"),
        ("esco", "memory.size=0", "separation.enabled needs exemplars"),
        ("icarl", "memory.size=0", "rebalance.kind=class_means needs exemplars"),
        ("esco", "head.standardise=true", "statistics of fixed span vectors"),
        ("esco", "train.negative_share=0.5", "saves nothing"),
        ("retain", "prompts.enabled=true", "generator.kind=gmm needs fixed span vectors"),
        ("retain", "generator.kind=vae", "only mixtures do cheaply"),
        ("bic", "memory.size=1", "2 or more"),
        ("sharpseq", "encoder.tuning=lora", "set encoder.tuned_tasks=first"),
        ("hanet", "memory.draw=frequency", "the encoder is tuned in every task"),
        ("esco", "encoder.tuning=full", "trained through a frozen one"),
    ],
)
def test_a_combination_without_meaning_is_refused_with_its_reason(method, override, reason):
    with pytest.raises(UserError, match=f"override '{override.partition('=')[0]}.*{reason}"):
        resolve(read_overrides([f"method={method}", override]))


def test_shots_are_drawn_from_the_whole_corpus():
    with pytest.raises(UserError, match=r"tasks\.shots=5 needs all the training sentences"):
        resolve(read_overrides(["tasks.shots=5", "tasks.negatives=disjoint"]))
