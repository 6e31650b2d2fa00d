"""Opening a stored model and its training corpus on this machine, and claiming a folder for a new model."""

import logging
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from ced.config.entries import Entries, Entry, read_overrides
from ced.config.own_code import OPTIONS, is_custom, names_file
from ced.config.resolve import require_known, resolve
from ced.config.schema import DataSettings, Settings
from ced.config.validation import require_within_limits
from ced.console import logging_at
from ced.data.conventions import Conventions
from ced.data.corpus import DEMO_PATH, Corpus, unlabelled_corpus
from ced.data.readers.flaws import Findings, ReadOptions
from ced.data.sentence import Sentence
from ced.data.splits import read_splits
from ced.deployment.export_folder import EXPORT_MANIFEST
from ced.errors import UserError
from ced.methods.backbones import Backbone, new_backbone
from ced.methods.custom.definition import MethodDefinition, find_method, from_preset
from ced.methods.custom.prediction import use_own_logits
from ced.methods.learner import Learner
from ced.models.encoder_spec import EncoderSpec, find_encoder
from ced.training.model_folder import FILES, MANIFEST, ModelManifest, load_model, read_manifest
from ced.training.run_folder import contents, locked

_DRAFT = "draft"


@dataclass(frozen=True)
class StoredModel:
    folder: Path
    settings: Settings
    encoder: EncoderSpec
    manifest: ModelManifest
    # The `method` that the user gave to this command.
    named_method: Entry | None = None

    def load(
        self, device: torch.device, corpus: Corpus | None = None, predicts: bool = True
    ) -> tuple[Learner, Backbone]:
        """Load the learner, and build a backbone for it on the corpus, if there is one."""
        backbone = new_backbone(self.encoder, self.settings, device, corpus or unlabelled_corpus([]))
        learner = load_model(self.folder, backbone.stored_detector(self.settings))
        learner.detector.to(device)
        if self.named_method or (predicts and learner.detector.rescore):
            method = self.find_method()
            use_own_logits(learner, self.settings, method.load() if method else None)
        return learner, backbone

    def find_method(self) -> MethodDefinition | None:
        """The model's method. A user's file runs only if it is named again, never from a stored path."""
        method, given = self.settings.method, self.named_method
        if not is_custom(method):
            if given and str(given) != method:
                raise UserError(f"{given.origin}: the model keeps the method that trained it, {method}.")
            return from_preset(method)
        if not (given and is_custom(str(given))):
            how = f"as method={method}" if names_file(method) else f"by giving the {method} as `method`"
            raise UserError(
                "this needs the code of the method that trained the model, which is run only if you ask. "
                f"If you trust it, name it again, {how}."
            )
        return find_method({"method": given})


def open_model(path: Path, overrides: Entries, changeable: tuple[str, ...]) -> StoredModel:
    """Open a model's folder or a finished run's. Overrides may set keys that start as in `changeable`."""
    folder = next((place for place in (path, path / "model") if (place / MANIFEST).exists()), None)
    if (path / EXPORT_MANIFEST).exists():
        raise UserError(
            f"{path} is an exported model, which only predicts. Give the model that it came from."
        )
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
    settings = replace(settings, method=trained.method, options=trained.options)
    require_within_limits(overrides, settings)
    encoder = replace(_same_encoder(settings), feature_version=manifest.feature_version)
    encoder.require_supported()
    return StoredModel(folder, settings, encoder, manifest, overrides.get("method"))


def require_same_reading(conventions: Conventions, settings: Settings) -> None:
    if settings.data.candidates == "tags" and not conventions.tagged:
        raise UserError(
            "this model classifies candidate spans, and cannot tag words. Leave out data.candidates=tags, "
            "or train a new model with it."
        )


@contextmanager
def new_folder(out: Path, model: Path, files: Sequence[str] = FILES) -> Iterator[Path]:
    """Hold `out`, for a model that is made from `model`, and yield a folder to write and try that in.

    Its `files` move to `out` if the block ends without an error. The last of them is the manifest.
    """
    require_new(out, model, files)
    with locked(out):
        require_new(out, model, files)
        (out / ".lock").touch()  # It marks the files of an interrupted command as ours.
        (draft := out / _DRAFT).mkdir(exist_ok=True)
        try:
            yield draft
            for name in files:
                (draft / name).replace(out / name)
        finally:
            shutil.rmtree(draft)


def require_new(out: Path, model: Path, files: Sequence[str] = FILES, option: str = "--out") -> None:
    if out.is_relative_to(model):
        raise UserError(f"this command never changes {model}. Give {option} a new folder outside it.")
    names = contents(out)
    # The manifest is written last, so an interrupted command leaves its lock and no model.
    is_leftover = ".lock" in names and not (out / files[-1]).exists() and names <= {".lock", _DRAFT, *files}
    if out.is_file() or (names and not is_leftover):
        raise UserError(f"{out} exists already. Give {option} a new or empty folder.")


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


def own_split(data: DataSettings, split: str) -> tuple[list[Sentence], str] | None:
    """Read a split of the corpus that trained a model, with a name for messages. None if that fails."""
    try:
        with logging_at(logging.ERROR):  # Training has warned of its flaws.
            splits, _ = read_splits(data.path or DEMO_PATH, Findings(options=ReadOptions(data.format)))
    except UserError:
        return None
    return splits[split], f"the {split} split of {data.path or 'the demo corpus'}"
