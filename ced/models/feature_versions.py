"""Whether a run of an earlier feature version had other features than it would have today."""

from dataclasses import replace
from functools import cache

from ced.config.schema import Settings
from ced.models.encoder_spec import FEATURE_VERSION
from ced.models.recipe import RECIPES


def is_outdated(settings: Settings, version: int, may_download: bool = False) -> bool:
    """For most encoders the versions agree. One that cannot be inspected is taken to differ."""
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
