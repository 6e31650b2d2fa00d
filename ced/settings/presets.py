"""Each method is a set of values for independent settings, so each ablation is one override."""

from typing import Any

_KT = {
    "memory.size": 20,
    "loss.distillation": "transfer",
    "head.init": "transfer",
}
_SHARPSEQ = _KT | {
    "memory.draw": 2,
    "loss.reweight": True,
    "generator.kind": "gmm",
    "generator.mix": "by_ratio",
    "sam.mode": "per_objective",
    "combiner.kind": "nash",
    "train.epsilon": 1e-8,
    "train.keep_optimizer": False,
}

PRESETS: dict[str, dict[str, Any]] = {
    "finetune": {},
    "joint": {"tasks.joint": True},
    "kt": _KT,
    "sharpseq": _SHARPSEQ,
    "esco-sharpseq": _SHARPSEQ | {"separation.enabled": True, "calibration.enabled": True},
}

# These apply when no data.path is set. The papers' rate would need many more steps than that corpus gives.
DEMO: dict[str, Any] = {
    "encoder.name": "google/bert_uncased_L-2_H-128_A-2",
    "encoder.layers": [1],
    "train.learning_rate": 2e-3,
    "train.batch_size": 128,
}
