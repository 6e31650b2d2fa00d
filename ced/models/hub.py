"""Downloading a model from the Hugging Face hub, and explaining why that failed."""

import shlex
from collections.abc import Iterator
from http import HTTPStatus

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    LocalEntryNotFoundError,
    RemoteEntryNotFoundError,
    RevisionNotFoundError,
)

_ABSENT = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
_TOKENIZER_FILES = (
    *("tokenizer_config.json", "tokenizer.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt"),
)
# In Transformers' order of preference.
_WEIGHT_FILES = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)


def download(name: str, revision: str) -> None:
    """Put the tokenizer and then the weights into the hub's cache, unless the weights are there already.

    Transformers takes a file that the hub fails to send for one that the model lacks. Without
    tokenizer_config.json it would go on, and a cased model would read lower-case text.
    """
    if any(isinstance(try_to_load_from_cache(name, file, revision=revision), str) for file in _WEIGHT_FILES):
        return
    for file in _TOKENIZER_FILES:
        _download_if_present(name, file, revision)
    for file in _WEIGHT_FILES:
        if _download_if_present(name, file, revision):
            return


def _download_if_present(name: str, file: str, revision: str) -> bool:
    try:
        hf_hub_download(name, file, revision=revision)
    except OSError as error:
        # A mirror's answer may lack the header that would make this a RemoteEntryNotFoundError.
        refusal = _refusal(error)
        if refusal and type(refusal) is not GatedRepoError and refusal.response.status_code in _ABSENT:
            return False
        raise
    return True


def hub_advice(name: str, error: BaseException) -> str | None:
    """The cause and the fix, or None if the fault is in the model's files and not in getting them."""
    if (refusal := _refusal(error)) is None:
        is_unreachable = any(isinstance(cause, LocalEntryNotFoundError) for cause in _causes(error))
        return _unreachable(name) if is_unreachable else None
    status, log_in = refusal.response.status_code, "run `hf auth login` or set HF_TOKEN"
    if isinstance(refusal, RemoteEntryNotFoundError):
        return None
    if isinstance(refusal, GatedRepoError):
        return f"it is gated. Ask for access at {constants.ENDPOINT}/{name}, and then {log_in}."
    if isinstance(refusal, RevisionNotFoundError):
        return "the hub has no such revision of it. Correct or remove encoder.revision."
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return f"the hub limits your requests (429). Try again later. For a higher limit, {log_in}."
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return f"the hub at {constants.ENDPOINT} is out of order ({status}). Try again later."
    return (
        f"it is no folder here, and the hub shows you no such model ({status}). Correct encoder.name. If the "
        f"model is private, or your token has expired, {log_in}."
    )


def _unreachable(name: str) -> str:
    cause = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else f"{constants.ENDPOINT} cannot be reached"
    return (
        f"it is not in the hub's cache here, and {cause}. Check encoder.name, and run "
        f"`hf download {shlex.quote(name)}` where the hub can be reached."
    )


def _refusal(error: BaseException) -> HfHubHTTPError | None:
    return next((cause for cause in _causes(error) if isinstance(cause, HfHubHTTPError)), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
