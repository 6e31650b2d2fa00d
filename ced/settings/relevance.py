"""Which settings can change a run's result, given the others."""

from ced.settings.schema import Settings

OPTIONS = "options."

_PROMPT_REPLAY = ("prompts.replay_", "prompts.discount_new")
_PROMPTS = (
    *_PROMPT_REPLAY,
    "prompts.init",
    "prompts.batch_size",
    "prompts.token_budget",
    "prompts.checkpointing",
)
# Not the memory and its generator: a model of one task stores them too, for `ced learn`.
_ACROSS_TASKS = (
    *("tasks.order", "tasks.negatives", "head.init", "train.keep_optimizer", "loss.distillation"),
    *("prompts.init", *_PROMPT_REPLAY, "sam.objectives", "loss.replay_temperature"),
    *("generator.ratio", "generator.mix", "separation.", "calibration.", "combiner.", "scores."),
)
_REPLAY = ("memory.draw", "sam.objectives", "loss.replay_temperature", *_PROMPT_REPLAY)
_GENERATOR = ("generator.ratio", "generator.components", "generator.epochs", "generator.mix")
_HINGE = ("separation.margin", "separation.spans")
_SEPARATION = (*_HINGE, "separation.kind")


def ignored_keys(settings: Settings) -> dict[str, str]:
    """The keys that this run's method ignores, each with the setting that makes it so."""
    one_task, prompts = learns_one_task(settings), settings.prompts.enabled
    generator, separation = settings.generator.kind, settings.separation
    has_memory, is_own = bool(settings.memory.size), names_file(settings.method)
    distillation, by_frequency = settings.loss.distillation, replays_by_frequency(settings)
    distils = distillation not in ("none", "background")
    rules: list[tuple[bool, tuple[str, ...], str]] = [
        (one_task, _ACROSS_TASKS, "there is one task"),
        (
            one_task and settings.rebalance.kind != "class_means",
            ("rebalance.",),
            "there is one task",
        ),
        (not is_own, (OPTIONS,), "only a method in a file of your own has options"),
        (not prompts, _PROMPTS, "prompts.enabled is false"),
        (prompts, ("train.batch_size",), "with prompts, a step has prompts.batch_size sentences"),
        (prompts, ("memory.draw",), "with prompts, replay follows prompts.replay_every"),
        (
            prompts and not has_memory and distillation != "background",
            ("loss.distillation",),
            "memory.size is 0",
        ),
        (not settings.train.early_stopping, ("train.patience",), "train.early_stopping is false"),
        (not settings.loss.reweight, ("loss.nu",), "loss.reweight is false"),
        (not distils, ("loss.replay_temperature",), f"loss.distillation is {distillation}"),
        (not replays(settings), _REPLAY, "memory.size is 0"),
        (not has_memory, ("memory.selection", "generator.ratio", "generator.mix"), "memory.size is 0"),
        (
            by_frequency and settings.generator.mix == "even",
            ("generator.ratio",),
            "memory.draw=frequency keeps no pool, and generator.mix is even",
        ),
        (generator == "none", _GENERATOR, "generator.kind is none"),
        (generator != "gmm", ("generator.components",), f"generator.kind is {generator}"),
        (generator == "gmm", ("generator.epochs",), "generator.kind is gmm"),
        (not separation.enabled, (*_SEPARATION, "separation.weight"), "separation.enabled is false"),
        (not separation.weight, _HINGE, "separation.weight is 0"),
        (separation.kind == "contrastive", _HINGE, "separation.kind is contrastive"),
        (settings.sam.mode == "none", ("sam.rho", "sam.objectives"), "sam.mode is none"),
        (not replays(settings) and not distils, ("combiner.",), "there is one objective"),
    ]
    keys, ignored = settings.flat(), dict[str, str]()
    for applies, prefixes, reason in rules:
        if applies:
            ignored = {key: reason for key in keys if key.startswith(prefixes)} | ignored
    return ignored


def learns_one_task(settings: Settings) -> bool:
    groups = settings.tasks.groups
    return settings.tasks.joint or groups == 1 or (isinstance(groups, tuple) and len(groups) == 1)


def replays_by_frequency(settings: Settings) -> bool:
    return settings.memory.draw == "frequency" and not settings.prompts.enabled


def replays(settings: Settings) -> bool:
    """Whether there are rows of old types to rehearse: exemplars, or samples of their statistics alone."""
    return bool(settings.memory.size) or (replays_by_frequency(settings) and settings.generator.kind == "gmm")


def names_file(method: str) -> bool:
    return method.endswith(".py")


def is_bookkeeping(key: str) -> bool:
    """Whether the key says only where and how a run works and logs, not what it computes."""
    return key.startswith("wandb.") or key in ("train.device", "train.capture", "prompts.checkpointing")
