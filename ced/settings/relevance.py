"""Which settings can change a run's result, given the others."""

from ced.settings.schema import DESCRIPTIONS, Settings

_ACROSS_TASKS = (
    *("tasks.order", "head.init", "train.keep_optimizer", "loss.distillation"),
    *("memory.", "generator.", "separation.", "calibration.", "combiner."),
)
_GENERATOR = ("generator.ratio", "generator.components", "generator.mix")
_SEPARATION = ("separation.margin", "separation.weight", "separation.spans")


def ignored_keys(settings: Settings) -> dict[str, str]:
    """The keys that this run's method ignores, each with the setting that makes it so."""
    has_one_objective = not settings.memory.size and settings.loss.distillation == "none"
    rules: list[tuple[bool, tuple[str, ...], str]] = [
        (learns_one_task(settings), _ACROSS_TASKS, "there is one task"),
        (not settings.loss.reweight, ("loss.nu",), "loss.reweight is false"),
        (not settings.memory.size, ("memory.draw",), "memory.size is 0"),
        (settings.generator.kind == "none", _GENERATOR, "generator.kind is none"),
        (not settings.separation.enabled, _SEPARATION, "separation.enabled is false"),
        (not settings.separation.weight, ("separation.margin", "separation.spans"), "separation.weight is 0"),
        (settings.sam.mode == "none", ("sam.rho",), "sam.mode is none"),
        (has_one_objective, ("combiner.kind",), "there is one objective"),
    ]
    ignored: dict[str, str] = {}
    for applies, prefixes, reason in rules:
        if applies:
            ignored = {key: reason for key in DESCRIPTIONS if key.startswith(prefixes)} | ignored
    return ignored


def learns_one_task(settings: Settings) -> bool:
    groups = settings.tasks.groups
    return settings.tasks.joint or groups == 1 or (isinstance(groups, tuple) and len(groups) == 1)


def is_bookkeeping(key: str) -> bool:
    """Whether the key says only where a run works and logs, not what it computes."""
    return key.startswith("wandb.") or key == "train.device"


def needing_memory(settings: Settings) -> list[str]:
    """The keys whose values have no meaning without exemplars."""
    switched_on = {
        "generator.kind": settings.generator.kind != "none",
        "separation.enabled": settings.separation.enabled,
        "calibration.enabled": settings.calibration.enabled,
    }
    return [key for key, is_on in switched_on.items() if is_on]
