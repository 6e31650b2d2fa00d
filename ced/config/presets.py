"""Each method is a set of values for independent settings, so each ablation is one override."""

from typing import Any

from ced.config.method_code import own_parts
from ced.methods.registry import METHODS

# It acts only on tagged words, and so never in the papers' protocol.
_EVERY_PRESET = {"encoder.neighbours": "auto"}
_REPLAY = {"memory.size": 20, "loss.distillation": "plain"}
_KT = _REPLAY | {"loss.distillation": "transfer", "head.init": "transfer"}
_FOUR_OBJECTIVES = _KT | {
    "memory.draw": 2,
    "loss.reweight": True,
    "train.epsilon": 1e-8,
    "train.keep_optimizer": False,
}
_GENERATION = {"generator.kind": "gmm", "generator.mix": "by_ratio"}
_NASH_MTL = _FOUR_OBJECTIVES | {"combiner.kind": "nash"}
_SHARPSEQ_G = _NASH_MTL | {"sam.mode": "per_objective"}
_PROTOTYPES = {"separation.enabled": True, "calibration.enabled": True}
_PROMPTS = {"prompts.enabled": True, "train.epochs": 20}
_RETAIN = {
    "encoder.layers": [0, "2/3"],
    "head.depth": 1,
    "head.pooling": "mean",
    "head.input_dropout": 0.3,
    "head.standardise": True,
    "train.epochs": 6,
    "train.min_steps": 300,
    "train.early_stopping": False,
    "train.batch_size": 512,
    "train.negative_share": 0.25,
    "train.learning_rate": 1.5e-3,
    "train.rate_schedule": "one_cycle",
    "train.weight_decay": 0.1,
    "train.keep_optimizer": False,
    "loss.distillation": "background",
    "memory.size": 20,
    "memory.draw": "frequency",
    "generator.kind": "gmm",
    "generator.mix": "even",
    "background.size": 8192,
}

PRESETS: dict[str, dict[str, Any]] = {
    "finetune": {},
    "joint": {"tasks.joint": True},
    "icarl": _REPLAY | {"rebalance.kind": "class_means"},
    "eeil": _REPLAY | {"rebalance.kind": "finetune"},
    "bic": _REPLAY | {"rebalance.kind": "bias"},
    "kcn": _REPLAY | {"loss.distillation": "features"},
    "kt": _KT,
    "generated-replay": _FOUR_OBJECTIVES | _GENERATION,
    "nash-mtl": _NASH_MTL,
    "sharpseq-g-a": _SHARPSEQ_G | {"sam.objectives": "all"},
    "sharpseq-g": _SHARPSEQ_G,
    "sharpseq": _SHARPSEQ_G | _GENERATION,
    "esco-sharpseq": _SHARPSEQ_G | _GENERATION | _PROTOTYPES,
    "retain": _RETAIN,
    "prompt-finetune": _PROMPTS,
    "prompt-joint": _PROMPTS | {"tasks.joint": True},
    "emp": _PROMPTS | {"memory.size": 20, "loss.distillation": "exemplars", "prompts.discount_new": True},
    "esco": _PROMPTS | _PROTOTYPES | {"memory.size": 20, "prompts.init": "previous"},
}
PRESETS |= {
    name: PRESETS[method.base] | own_parts(method) | dict(method.settings) for name, method in METHODS.items()
}

# Raise this when a preset changes, and record below what it was. A folder keeps the version that began it.
PRESET_VERSION = 2
# For each earlier version, the values in which a preset differed from the next version's.
_EARLIER: dict[int, dict[str, dict[str, Any]]] = {1: {"retain": {"background.size": 0}}}


def preset(name: str, version: int = PRESET_VERSION) -> dict[str, Any]:
    values = _EVERY_PRESET | PRESETS[name]
    for earlier in reversed(range(version, PRESET_VERSION)):
        values = values | _EARLIER[earlier].get(name, {})
    return values


def rule_without_negatives(version: int) -> str:
    """What data.candidates=auto comes to for a corpus that lists none."""
    return "tags" if version > 1 else "content_words"


# These apply when no data.path is set. The papers' rate would need many more steps than that corpus gives.
DEMO: dict[str, Any] = {
    "encoder.name": "google/bert_uncased_L-2_H-128_A-2",
    "encoder.layers": [1],
    "train.learning_rate": 2e-3,
    "train.batch_size": 128,
}
