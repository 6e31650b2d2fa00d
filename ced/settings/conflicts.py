"""The combinations of settings that have no meaning."""

from collections.abc import Iterator

from ced.settings.relevance import ignored_keys, learns_one_task, replays
from ced.settings.schema import Settings

# The keys to blame, and the reason with its fix.
Conflict = tuple[tuple[str, ...], str]


def conflicts(settings: Settings) -> Iterator[Conflict]:
    yield from _with_prompts(settings) if settings.prompts.enabled else _without_prompts(settings)

    needing_exemplars = {
        "generator.kind": settings.generator.kind != "none" and not replays(settings),
        "separation.enabled": settings.separation.enabled,
        "calibration.enabled": settings.calibration.enabled,
        "rebalance.kind": settings.rebalance.kind != "none",
    }
    ignored = ignored_keys(settings)
    for key, is_on in needing_exemplars.items():
        if is_on and not settings.memory.size and key not in ignored:
            reason = f"{key} needs exemplars, but memory.size is 0. Switch it off, or keep some."
            yield ("memory.size", key), reason
    if settings.rebalance.kind == "bias" and settings.memory.size == 1 and not learns_one_task(settings):
        reason = "BiC holds an exemplar of each type out of training. Set memory.size to 2 or more."
        yield ("memory.size", "rebalance.kind"), reason


def _with_prompts(settings: Settings) -> Iterator[Conflict]:
    if settings.generator.kind != "none":
        yield (
            ("generator.kind", "prompts.enabled"),
            "a generator models fixed span vectors, but prompts change them at every step. "
            "Set generator.kind=none, or use esco-sharpseq, which has ESCO's losses and no prompts.",
        )
    if settings.combiner.kind != "fixed":
        yield (
            ("combiner.kind", "prompts.enabled"),
            "a combiner weighs a replay gradient in every step, but with prompts a step replays about one "
            "exemplar, and often none. Set combiner.kind=fixed, or use esco-sharpseq.",
        )
    if (distillation := settings.loss.distillation) not in ("none", "exemplars", "background"):
        yield (
            ("loss.distillation", "prompts.enabled"),
            f"loss.distillation={distillation} is weighed against a replay of every old type, which a step "
            "with prompts does not have. Set it to exemplars or none.",
        )
    if settings.head.standardise:
        yield (
            ("head.standardise", "prompts.enabled"),
            "standardisation keeps the statistics of fixed span vectors, but prompts change them at every "
            "step. Set head.standardise=false.",
        )
    if settings.train.negative_share < 1:
        yield (
            ("train.negative_share", "prompts.enabled"),
            "with prompts a whole sentence is encoded, so leaving out NA rows saves nothing. "
            "Set train.negative_share=1.",
        )


def _without_prompts(settings: Settings) -> Iterator[Conflict]:
    if settings.memory.draw == "frequency" and settings.generator.kind in ("vae", "cvae"):
        yield (
            ("generator.kind", "memory.draw"),
            "memory.draw=frequency samples every old type afresh in each step, which only mixtures do "
            "cheaply. Set generator.kind=gmm, or memory.draw to a number.",
        )
    if settings.loss.distillation == "exemplars":
        yield (
            ("loss.distillation", "prompts.enabled"),
            "loss.distillation=exemplars is weighed sentence by sentence, so it needs prompts.enabled=true. "
            "On cached vectors, its counterpart is loss.distillation=features.",
        )
    if settings.separation.enabled and settings.separation.kind == "contrastive":
        yield (
            ("separation.kind", "prompts.enabled"),
            "the contrastive loss pairs an exemplar with the sentence that replays it, so it needs "
            "prompts.enabled=true. Use method=esco, or separation.kind=margin.",
        )
