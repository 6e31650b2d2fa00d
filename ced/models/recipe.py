"""The supported encoder families, and how each feature version feeds and cuts them.

A model is only right with the features it was trained on, so a change to those adds a recipe and edits none.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ced.config.schema import Settings

# The recipe that new runs take.
FEATURE_VERSION = 2


@dataclass(frozen=True)
class Family:
    # The module that normalises the last layer's output, and so is no part of any other layer's.
    final_norm: str | None = None
    # Its convolutions or Fourier transforms mix padding into the sentence, whatever the attention mask.
    sees_padding: bool = False
    takes_prompts: bool = True


_PLAIN = (
    "albert bert big_bird camembert data2vec-text deberta deberta-v2 distilbert dpr electra ernie "
    "flaubert gte jina_embeddings_v3 layoutlm luke mpnet nomic_bert rembert roberta roformer splinter "
    "squeezebert xlm xlm-roberta xmod"
)
FAMILIES = dict.fromkeys(_PLAIN.split(), Family()) | {
    "convbert": Family(sees_padding=True),
    "eurobert": Family(final_norm="norm"),
    "fnet": Family(sees_padding=True),
    "ibert": Family(takes_prompts=False),
    "megatron-bert": Family(final_norm="encoder.ln"),
    "mobilebert": Family(sees_padding=True),
    "modernbert": Family(final_norm="final_norm"),
    "nystromformer": Family(sees_padding=True),
    "roberta-prelayernorm": Family(final_norm="LayerNorm"),
    "ultrabert": Family(final_norm="norm"),
    "xlm-roberta-xl": Family(final_norm="encoder.LayerNorm"),
}
# Building one of these on a GPU fetches a kernel from the hub, whatever `use_kernels` says.
FETCHING_CODE = ("mra", "yoso")


@dataclass(frozen=True)
class Recipe:
    # Put before each word, as words are tokenised one by one.
    word_prefix: str
    # The pieces before and after a sentence, and the piece for a word that the tokenizer erases.
    start: int
    end: int
    unknown: int
    # The layers to load, and the module to take out of them.
    depth: int
    dropped_norm: str | None
    pads: bool
    # Casting a loaded model to bfloat16 also rounds the frequencies of its rotary positions.
    casts_after_loading: bool


def version_2(tokenizer: Any, config: Any, depth: int) -> Recipe:
    """Gives the pieces and the layer outputs of the whole model on the whole sentence."""
    family = FAMILIES[config.model_type]
    ends = tokenizer("").input_ids or [tokenizer.cls_token_id, tokenizer.sep_token_id]
    if len(ends) != 2 or None in ends:
        raise ValueError("its tokenizer does not put one start and one end token round a sentence")
    # Some tokenizers, as ModernBERT's, take `add_prefix_space` and do nothing with it.
    one, two = (tokenizer(text, add_special_tokens=False).input_ids for text in ("the", "the the"))
    if getattr(config, "num_hidden_groups", 1) > 1:  # ALBERT shares its groups out over the depth.
        depth = config.num_hidden_layers
    return Recipe(
        word_prefix="" if two == one + one else " ",
        start=ends[0],
        end=ends[1],
        unknown=ends[1] if tokenizer.unk_token_id is None else tokenizer.unk_token_id,
        depth=depth,
        dropped_norm=family.final_norm if depth < config.num_hidden_layers else None,
        pads=not family.sees_padding,
        casts_after_loading=False,
    )


def version_1(tokenizer: Any, config: Any, depth: int) -> Recipe:
    """Give the first release's features, faults included. For BERT and most others they equal version 2."""
    if None in (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.unk_token_id):
        raise ValueError("its tokenizer lacks a start, end or unknown token")
    drops_norm = config.model_type == "modernbert" and depth < config.num_hidden_layers
    return Recipe(
        word_prefix="",
        start=tokenizer.cls_token_id,
        end=tokenizer.sep_token_id,
        unknown=tokenizer.unk_token_id,
        depth=depth,
        dropped_norm="final_norm" if drops_norm else None,
        pads=True,
        casts_after_loading=True,
    )


RECIPES = {1: version_1, 2: version_2}


def is_outdated(settings: "Settings", version: int, may_download: bool = False) -> bool:
    """Say whether this version's features differ from today's. An encoder that cannot be inspected does."""
    encoder = settings.encoder
    depth = max([1, *(layer for layer in encoder.layers if isinstance(layer, int))])
    return version != FEATURE_VERSION and _differ(
        encoder.name, encoder.revision, depth, encoder.precision, version, may_download
    )


@cache
def _differ(
    name: str, revision: str | None, depth: int, precision: str, version: int, may_download: bool
) -> bool:
    from transformers import AutoConfig, AutoTokenizer

    source = {"revision": revision, "trust_remote_code": False, "local_files_only": not may_download}
    try:
        config = AutoConfig.from_pretrained(name, **source)
        tokenizer = AutoTokenizer.from_pretrained(
            name, add_prefix_space=True, split_special_tokens=True, **source
        )
        old, new = (RECIPES[own](tokenizer, config, depth) for own in (version, FEATURE_VERSION))
    except (OSError, ValueError, KeyError, ImportError):
        return True
    if precision == "float32" or not getattr(config, "rope_parameters", None):
        old = replace(old, casts_after_loading=new.casts_after_loading)
    return old != new
