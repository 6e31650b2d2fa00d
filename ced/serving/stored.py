"""Finding a stored model, and the settings and the encoder to use it with on this machine."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from ced.errors import UserError
from ced.model.encoder_spec import EncoderSpec, find_encoder
from ced.settings.entries import Entries, read_overrides
from ced.settings.relevance import OPTIONS
from ced.settings.resolve import require_known, resolve
from ced.settings.schema import Settings
from ced.training.model_folder import MANIFEST, read_manifest


@dataclass(frozen=True)
class StoredModel:
    folder: Path
    settings: Settings
    encoder: EncoderSpec


def open_model(path: Path, overrides: Entries, changeable: tuple[str, ...]) -> StoredModel:
    """`path` is a model's folder or a finished run's. Overrides may set the keys with these beginnings."""
    folder = next((place for place in (path, path / "model") if (place / MANIFEST).exists()), None)
    if folder is None:
        raise UserError(f"{path} holds no model, as it has no {MANIFEST}. Give a finished run's folder.")
    for key, entry in overrides.items():
        require_known(key, entry)
        if not key.startswith(changeable):
            allowed = ", ".join(key + "*" * key.endswith(".") for key in changeable)
            raise UserError(f"{entry.origin}: {key} is fixed by the model. This command takes {allowed}.")

    manifest = read_manifest(folder)
    trained = manifest.config
    # Every key is given, so the preset adds nothing; and the user's own method would be run to resolve it.
    stored = {key: value for key, value in trained.flat().items() if not key.startswith(OPTIONS)}
    entries = read_overrides(stored | {"method": "finetune", "train.device": "auto"})
    entries = {key: replace(entry, origin=str(folder / MANIFEST)) for key, entry in entries.items()}
    settings = resolve(entries | {key: entry for key, entry in overrides.items() if key != "method"})
    settings = settings.model_copy(update={"method": trained.method, "options": trained.options})
    encoder = replace(_same_encoder(settings), feature_version=manifest.feature_version)
    encoder.require_supported()
    return StoredModel(folder, settings, encoder)


def _same_encoder(settings: Settings) -> EncoderSpec:
    name, revision = settings.encoder.name, settings.encoder.revision
    encoder = find_encoder(name, revision)
    # The hub's cache names a model's folder after its commit, so a copy of that serves offline.
    is_snapshot = re.fullmatch("[0-9a-f]{40}", Path(name).name) and Path(name).name == revision
    if revision != encoder.revision and not is_snapshot:
        raise UserError(
            f"the model was trained on the revision {revision} of its encoder, but {name} is "
            f"{encoder.revision}. Set encoder.name to where that very encoder is now. A folder's revision "
            "covers its weights and all its .json, .txt and .model files."
        )
    return encoder
