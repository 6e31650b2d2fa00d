"""How an encoder is fed and cut. A model is only right with the features it was trained on.

So each feature version has its recipe here. A change that gives other features adds one, and edits none.
"""

from dataclasses import dataclass
from typing import Any

from ced.models.families import FAMILIES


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
    """The first release's, with its faults. For BERT, RoBERTa and most others it equals version 2."""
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
