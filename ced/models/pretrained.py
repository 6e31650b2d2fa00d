"""Loading an encoder's tokenizer and weights, with no code from its files or from the hub."""

import os
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
import transformers
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError

from ced.errors import UserError, first_line
from ced.models.encoder_spec import EncoderSpec, cannot_load
from ced.models.hub import download
from ced.models.recipe import RECIPES, Recipe

# Transformers would otherwise fetch kernels from the hub: for its layers, and for the attention that a config
# names. With None it takes torch's attention.
_NO_CODE: dict[str, Any] = {"use_kernels": False, "attn_implementation": None, "weights_only": True}


def load_encoder(spec: EncoderSpec, depth: int, dtype: torch.dtype) -> tuple[Any, Any, Recipe]:
    """The tokenizer, the model's first `depth` layers, and how to feed them."""
    spec.require_supported()
    try:
        source = _prepare(spec)
        # With split_special_tokens, "[SEP]" in a sentence stays text.
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            spec.name, add_prefix_space=True, split_special_tokens=True, **source
        )
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise ValueError("its tokenizer has no vocabulary")
        config = transformers.AutoConfig.from_pretrained(spec.name, **source)
        recipe = RECIPES[spec.feature_version](tokenizer, config, depth)
        config.num_hidden_layers = recipe.depth
        config.gradient_checkpointing = False  # prompts.checkpointing decides.
        loaded_in = "auto" if recipe.casts_after_loading else dtype
        model, report = transformers.AutoModel.from_pretrained(
            spec.name, config=config, dtype=loaded_in, output_loading_info=True, **_NO_CODE, **source
        )
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise ValueError(f"its weights lack {missing[0]}")
    except UnpicklingError:
        raise cannot_load(spec.name, ValueError("its weights file holds more than tensors")) from None
    except (OSError, ValueError, RuntimeError, ImportError, SafetensorError, StrictDataclassError) as error:
        raise cannot_load(spec.name, error) from None
    if recipe.dropped_norm:
        model.set_submodule(recipe.dropped_norm, torch.nn.Identity(), strict=True)
    return tokenizer, model.to(dtype) if recipe.casts_after_loading else model, recipe


def load_masked_language_model(spec: EncoderSpec) -> tuple[Any, Any]:
    """The tokenizer, and the whole pretrained model with its masked-word head, frozen and on the CPU."""
    try:
        source = _prepare(spec)
        tokenizer = transformers.AutoTokenizer.from_pretrained(spec.name, add_prefix_space=True, **source)
        model, report = transformers.AutoModelForMaskedLM.from_pretrained(
            spec.name, dtype=torch.float32, output_loading_info=True, **_NO_CODE, **source
        )
        if missing := sorted(report["missing_keys"]):
            raise ValueError(f"its weights lack {missing[0]}")
    except OSError as error:
        raise cannot_load(spec.name, error) from None
    except ValueError as error:
        raise UserError(
            f"the method needs a masked-word head, which the encoder '{spec.name}' does not have "
            f"({first_line(error)}). Use one that was stored with it, such as bert-base-cased."
        ) from None
    return tokenizer, model.eval().requires_grad_(False)


def _prepare(spec: EncoderSpec) -> dict[str, Any]:
    """Set Transformers up and download the encoder. Returns the options with which to load it."""
    # It reports every weight that goes unused, and the layers past `depth` are meant to.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # For a model with no safetensors file, it would start a job on the hub that opens a pull request there.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    if not (Path(spec.name).is_dir() or Path(spec.name).is_absolute()):
        download(spec.name, spec.revision)
    return {"revision": spec.revision, "trust_remote_code": False}
