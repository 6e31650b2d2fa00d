import re

import pytest

from ced import UserError
from ced.config.entries import read_overrides
from ced.config.presets import PRESETS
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


@pytest.mark.parametrize(
    "given",
    [
        *(
            f"method={name} prompts.enabled=true"
            for name, preset in PRESETS.items()
            if "loss.distillation" in preset and "prompts.enabled" not in preset
        ),
        "method=esco combiner.kind=nash head.standardise=true",
        "method=emp generator.kind=gmm",
        "method=esco encoder.neighbours=true train.negative_share=0.5",
        "method=sharpseq prompts.enabled=true encoder.tuning=lora",
    ],
)
def test_each_way_out_of_a_conflict_with_prompts_is_accepted(given):
    with pytest.raises(UserError) as refusal:
        resolve(read_overrides(given.split()))
    ways = [way.split() for way in re.findall(r"set (.+?)\.(?: |$)", str(refusal.value))]
    keeps_prompts = [resolve(read_overrides(given.split() + way)).prompts.enabled for way in ways]
    assert keeps_prompts == ([True] if "emp" in given or "lora" in given else [True, False])


def test_shots_are_drawn_from_the_whole_corpus():
    with pytest.raises(UserError, match=r"tasks\.shots=5 needs all the training sentences"):
        resolve(read_overrides(["tasks.shots=5", "tasks.negatives=disjoint"]))
