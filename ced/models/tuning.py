"""Which of an encoder's weights are trained: LoRA's adapters (Hu et al., ICLR 2022), or all of them."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from ced.config.schema import EncoderSettings
from ced.models.encoder import Encoder

_LEARNING_RATES = {"lora": 3e-4, "full": 2e-5}
# It serves sentence classification, and no span vector passes through it.
_POOLER = "pooler."


def learning_rate(settings: EncoderSettings) -> float:
    return settings.learning_rate or _LEARNING_RATES[settings.tuning]


def make_tunable(encoder: Encoder, settings: EncoderSettings) -> None:
    """With LoRA, put an adapter on every linear layer. At rest, adapters change no output."""
    if settings.tuning != "lora":
        return
    from peft import LoraConfig, inject_adapter_in_model

    modules = encoder.model.named_modules()
    linear = [
        name for name, module in modules if isinstance(module, nn.Linear) and not name.startswith(_POOLER)
    ]
    config = LoraConfig(r=settings.lora_rank, lora_alpha=2 * settings.lora_rank, target_modules=linear)
    with torch.random.fork_rng(devices=[]):
        inject_adapter_in_model(config, encoder.model).requires_grad_(False)


def first_weights(encoder: Encoder, settings: EncoderSettings) -> dict[str, Tensor]:
    """What training starts from, in float32 on the CPU. The encoder itself is never changed."""
    weights = {
        name: weight for name, weight in encoder.model.named_parameters() if not name.startswith(_POOLER)
    }
    if settings.tuning == "full":
        return {name: weight.to("cpu", torch.float32, copy=True) for name, weight in weights.items()}
    adapters = {name: torch.zeros(weight.shape) for name, weight in weights.items() if ".lora_" in name}
    for name, weight in adapters.items():
        if ".lora_A." in name:  # As PEFT starts them, but from the run's seed.
            nn.init.kaiming_uniform_(weight, a=math.sqrt(5))
    return adapters


@dataclass(frozen=True, eq=False)
class TunedWeights:
    """What an encoder learnt before it was frozen again."""

    settings: EncoderSettings
    weights: Mapping[str, Tensor]

    @cached_property
    def hash(self) -> str:
        from safetensors.torch import save

        return hashlib.sha256(save(dict(self.weights))).hexdigest()

    def load_into(self, encoder: Encoder) -> None:
        make_tunable(encoder, self.settings)
        for name, weight in self.weights.items():
            encoder.model.get_parameter(name).copy_(weight)
