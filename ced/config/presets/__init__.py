"""The presets, from this folder's YAML files: one for each paper.

A preset gives values to dotted keys, so an ablation is one override. Two of its keys are not settings: `base`
names the preset that it starts from, and `code` names its class of hooks in `methods.registry.METHODS`.
"""

import re
from pathlib import Path
from typing import Any

import yaml


class _PresetLoader(yaml.SafeLoader):
    """Reads 1e-3 as a number. YAML 1.1 takes it for text, which would make an option's type text too."""


_PresetLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"-?[\d.]+e[-+]?\d+$"), "-0123456789"
)

_WRITTEN: dict[str, dict[str, Any]] = {
    name: values
    for file in sorted(Path(__file__).parent.glob("*.yaml"))
    for name, values in yaml.load(file.read_bytes(), _PresetLoader).items()
}


def _with_base(name: str) -> dict[str, Any]:
    own = dict(_WRITTEN[name])
    return (_with_base(own.pop("base")) if "base" in own else {}) | own


PRESETS = {name: _with_base(name) for name in _WRITTEN}
# For each preset that has hooks, the name of their class.
CODE: dict[str, str] = {name: values.pop("code") for name, values in PRESETS.items() if "code" in values}

# These apply when no data.path is set. The papers' rate would need many more steps than that corpus gives.
DEMO: dict[str, Any] = {
    "encoder.name": "google/bert_uncased_L-2_H-128_A-2",
    "encoder.layers": [1],
    "train.learning_rate": 2e-3,
    "train.batch_size": 128,
}
