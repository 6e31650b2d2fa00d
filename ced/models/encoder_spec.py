"""Finding an encoder and pinning exactly which one it is, without loading its weights."""

import hashlib
import json
import math
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from ced.errors import UserError, first_line
from ced.files import digest
from ced.models.recipe import FAMILIES, FEATURE_VERSION, FETCHING_CODE

_WEIGHT_SUFFIXES = (".safetensors", ".bin")
_MODEL_SUFFIXES = (*_WEIGHT_SUFFIXES, ".json", ".txt", ".model")
# Two special pieces, two prompts that are no type's, and the two positions that RoBERTa never uses.
_RESERVED_POSITIONS = 6
_MIN_PIECES = 8
# For the families whose config.json has other names for the depth and the width.
_SIZE_NAMES = {"distilbert": ("n_layers", "dim")} | dict.fromkeys(
    ("flaubert", "xlm"), ("n_layers", "emb_dim")
)


@dataclass(frozen=True)
class EncoderSpec:
    name: str
    # A hub model's commit, or a hash of a folder's files.
    revision: str
    depth: int
    width: int
    positions: int
    # Its config's `model_type`.
    family: str = "bert"
    feature_version: int = FEATURE_VERSION

    def require_supported(self) -> None:
        """Refuse an unknown feature version or family. Version 1 took any family that fetches no code."""
        if self.feature_version > FEATURE_VERSION:
            raise UserError(
                f"this was trained on features of version {self.feature_version}, which is newer than this "
                f"release's ({FEATURE_VERSION}). Upgrade ced to go on with it."
            )
        if self.family in FETCHING_CODE or (self.feature_version > 1 and self.family not in FAMILIES):
            raise _unsupported(self.name, self.family)

    def require_room_for(self, types: int) -> None:
        """Refuse an encoder that cannot take a prompt for each of so many types."""
        if not types:
            return
        if self.family in FAMILIES and not FAMILIES[self.family].takes_prompts:
            raise UserError(f"{self.name} cannot take prompts. Use another encoder, or another method.")
        if self.positions - types - _RESERVED_POSITIONS < _MIN_PIECES:
            raise UserError(
                f"the prompts of {types} types leave a sentence no room in the {self.positions} positions of "
                f"{self.name}. Use an encoder with more positions, or a method without prompts."
            )

    def absolute_layers(self, layers: tuple[int | str, ...]) -> tuple[int, ...]:
        """Number the layers from 0, the embeddings. -1 is the last, and a share of the depth rounds up."""
        numbers = [
            math.ceil(Fraction(layer) * self.depth) if isinstance(layer, str) else layer for layer in layers
        ]
        for layer in numbers:
            if not -self.depth - 1 <= layer <= self.depth:
                raise UserError(
                    f"{self.name} has no layer {layer}. Choose from 0 (the embeddings) to {self.depth}, "
                    "or -1 for the last."
                )
        return tuple(layer % (self.depth + 1) for layer in numbers)


def find_encoder(name: str, revision: str | None = None) -> EncoderSpec:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import StrictDataclassError

    try:
        if Path(name).is_dir():
            folder, revision = Path(name), _hash_folder(Path(name))
        elif Path(name).is_absolute():
            raise FileNotFoundError("there is no such folder")
        else:
            # The hub's cache names each snapshot folder after its commit.
            folder = Path(hf_hub_download(name, "config.json", revision=revision)).parent
            revision = folder.name
        if stated := _stated_sizes(folder):
            return EncoderSpec(name, revision, *stated)
        from transformers import AutoConfig

        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if getattr(config, "quantization_config", None):  # Several quantisers fetch kernels from the hub.
            raise ValueError("its weights are quantised")
        if config.model_type == "xmod" and not config.default_language:
            raise ValueError("its config.json names no default_language")
    except (OSError, ValueError, AttributeError, StrictDataclassError) as error:
        raise cannot_load(name, error) from None
    try:
        sizes = (config.num_hidden_layers, config.hidden_size, config.max_position_embeddings)
    except AttributeError:
        raise _unsupported(name, config.model_type) from None
    return EncoderSpec(name, revision, *sizes, config.model_type)


def _stated_sizes(folder: Path) -> tuple[int, int, int, str] | None:
    """The depth, width, positions and family, if config.json needs no help from Transformers to tell them.

    Transformers imports torch, which would take most of a dry run's time.
    """
    with suppress(OSError, ValueError, LookupError, TypeError):
        config = json.loads((folder / "config.json").read_bytes())
        family = config["model_type"]
        depth, width = _SIZE_NAMES.get(family, ("num_hidden_layers", "hidden_size"))
        sizes = (config[depth], config[width], config["max_position_embeddings"])
        is_plain = family in FAMILIES and family != "xmod" and "quantization_config" not in config
        if is_plain and all(type(size) is int for size in sizes):
            return *sizes, family
    return None


def cannot_load(name: str, error: Exception) -> UserError:
    from ced.models.hub import hub_advice

    if advice := hub_advice(name, error):
        return UserError(f"the encoder '{name}' cannot be loaded: {advice}")
    return UserError(
        f"the encoder '{name}' cannot be loaded: {first_line(error)}. Set encoder.name to a BERT-like model "
        "on the Hugging Face hub, or to a folder with its config, weights and tokenizer."
    )


def _unsupported(name: str, family: str) -> UserError:
    return UserError(
        f"the encoder '{name}' is of the family '{family}', which is not supported. Set encoder.name to a "
        f"model of one of these: {', '.join(sorted(FAMILIES))}."
    )


def _hash_folder(folder: Path) -> str:
    files = [file for file in folder.iterdir() if file.suffix in _MODEL_SUFFIXES and file.is_file()]
    if not any(file.suffix in _WEIGHT_SUFFIXES for file in files):
        raise FileNotFoundError("the folder holds no weights")
    hashes = {}
    for file in files:
        with file.open("rb") as content:
            hashes[file.name] = hashlib.file_digest(content, "sha256").hexdigest()
    return digest(hashes)
