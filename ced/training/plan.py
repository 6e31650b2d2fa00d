"""From what the user wrote to a run that is known to be possible, before any work starts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from ced.data.corpus import Corpus, load_corpus
from ced.data.groups import Groups, choose_groups, in_order
from ced.data.splits import corpus_files
from ced.errors import UserError
from ced.files import digest
from ced.model.encoder_spec import EncoderSpec, find_encoder
from ced.runs import Json
from ced.settings.entries import Entries
from ced.settings.method_file import MethodFile, read_method_file
from ced.settings.relevance import ignored_keys, is_bookkeeping, names_file
from ced.settings.resolve import blaming, resolve
from ced.settings.schema import Settings, flatten

_DEFAULTS = Settings().flat()
# The identity holds what these keys come to, so that a corpus or an encoder's folder may move.
_REPLACED_BY_CONTENT = ("data.", "tasks.groups", "tasks.order", "tasks.joint", "encoder.name")


@dataclass(frozen=True)
class RunPlan:
    # With the encoder's revision and layers made exact.
    settings: Settings
    task_types: Groups
    encoder: EncoderSpec
    data_hash: str
    method_file: MethodFile | None = None

    @cached_property
    def identity(self) -> str:
        """A hash of all that the user can change the result with. A folder keeps its own feature version."""
        ignored = ignored_keys(self.settings)
        decisive = {
            key: value
            for key, value in self.settings.flat().items()
            if value != _DEFAULTS.get(key)
            and not (key in ignored or is_bookkeeping(key) or key.startswith(_REPLACED_BY_CONTENT))
        }
        if self.method_file:
            decisive["method"] = self.method_file.hash
        return digest([decisive, self.task_types, self.data_hash])

    def manifest(self) -> Json:
        return {
            "identity": self.identity,
            "config": self.settings.nested(),
            "data_hash": self.data_hash,
            "task_types": self.task_types,
            "feature_version": self.encoder.feature_version,
        } | ({"method_hash": self.method_file.hash} if self.method_file else {})


def as_begun(encoder: EncoderSpec, runs: Iterable[Json]) -> EncoderSpec:
    """The encoder with the features of the first of these runs to have used it, given their run.json."""
    for run in runs:
        if flatten(run.get("config", {})).get("encoder.revision") == encoder.revision:
            return replace(encoder, feature_version=run.get("feature_version", 1))
    return encoder


class Planner:
    """Reads each corpus and method file, and finds each encoder once, however many runs are planned.

    `begun_runs` gives the run.json of each run that the output folder holds.
    """

    def __init__(self, begun_runs: Callable[[], Iterable[Json]] = tuple) -> None:
        self._load_corpus = cache(load_corpus)
        self._find_encoder = cache(find_encoder)
        self._as_begun = cache(lambda encoder: as_begun(encoder, begun_runs()))
        self._choose_groups = cache(choose_groups)
        self._read_method = cache(read_method_file)

    def corpus(self, settings: Settings) -> Corpus:
        return self._load_corpus(settings.data.path, settings.data.candidates)

    def plan(self, entries: Entries) -> RunPlan:
        settings = resolve(entries, self._read_method)
        if settings.data.path:
            with blaming(entries, "data.path"):
                corpus_files(settings.data.path)
        corpus = self.corpus(settings)
        with blaming(entries, "tasks.groups"):
            groups = self._choose_groups(corpus, settings.tasks.groups)
        with blaming(entries, "tasks.order"):
            task_types = in_order(groups, settings.tasks.order)
        if settings.tasks.joint:
            task_types = (tuple(name for group in groups for name in group),)
        if settings.tasks.negatives == "disjoint" and corpus.training_documents < len(task_types):
            with blaming(entries, "tasks.negatives"):
                raise UserError(
                    f"{corpus.training_documents} training document(s) cannot be dealt to {len(task_types)} "
                    "tasks. Give the corpus more document ids, or lower tasks.groups."
                )
        with blaming(entries, "encoder.name", "encoder.revision"):
            encoder = self._find_encoder(settings.encoder.name, settings.encoder.revision)
        encoder = self._as_begun(encoder)
        with blaming(entries, "encoder.name"):
            encoder.require_supported()
        with blaming(entries, "encoder.layers"):
            layers = encoder.absolute_layers(settings.encoder.layers)
        if settings.prompts.enabled:
            with blaming(entries, "prompts.enabled", "method"):
                encoder.require_room_for(sum(map(len, task_types)))
        settings = settings.replace({"encoder.revision": encoder.revision, "encoder.layers": layers})
        method_file = self._read_method(Path(settings.method)) if names_file(settings.method) else None
        return RunPlan(settings, task_types, encoder, corpus.data_hash, method_file)
