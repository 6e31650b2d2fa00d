"""From what the user wrote to a run that is known to be possible, before any work starts."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from ced.config.entries import Entries, blaming, read_overrides
from ced.config.keys import flatten
from ced.config.own_code import OWN
from ced.config.presets import PRESETS
from ced.config.resolve import defaults_of, preset_name, resolve, uses_demo
from ced.config.schema import Settings
from ced.config.stored import StoredRuns, replaced_defaults
from ced.config.validation import require_within_limits
from ced.data.corpus import Corpus
from ced.data.groups import Groups, choose_groups, grouped_types, in_order
from ced.data.readers.discovery import corpus_files
from ced.data.readers.flaws import ReadOptions
from ced.data.sentence import READER_VERSION
from ced.data.tasks import TaskData, disjoint_task, few_shot_task, oracle_task, silver_task
from ced.errors import UserError
from ced.files import Json
from ced.methods.custom.definition import MethodDefinition, find_method, from_file
from ced.methods.custom.method import PARTS, parts_in_use
from ced.models.encoder_spec import EncoderSpec, find_encoder
from ced.training.identity import (
    AFTER_TRAINING_TASK_1,
    STACKABLE,
    fingerprint,
    fingerprint_without,
    stored_fingerprint,
)
from ced.training.migrate import load_run_corpus, reader_version

logger = logging.getLogger(__name__)

_MANY_LONG_TRIGGERS = 0.2


@dataclass(frozen=True)
class RunPlan:
    # With the encoder's revision and layers made exact.
    settings: Settings
    task_types: Groups
    encoder: EncoderSpec
    data_hash: str
    method: MethodDefinition | None = None
    # Only where the tasks depend on which rows share a document.
    documents_hash: str | None = None
    # Set if the output folder holds this run under the identity that another release gave it.
    stored_identity: str | None = None
    reader_version: int = READER_VERSION
    # The value that each key would have had if the user had set none.
    defaults: Json = field(default_factory=dict, compare=False)

    @cached_property
    def identity(self) -> str:
        """The run's hash. It leaves out the feature version, as a run keeps the one that it began with."""
        return self.stored_identity or fingerprint(self.settings, self.content)

    @cached_property
    def stack_key(self) -> str | None:
        """Equal for runs that can take their steps together. None if this one must run alone."""
        is_stackable = self.settings.caches_from_the_start and not self.settings.has_code
        return fingerprint_without(STACKABLE, self.settings, self.content) if is_stackable else None

    @cached_property
    def first_task_key(self) -> str | None:
        """Equal for runs that train their first task alike. None for a method with code of its own."""
        if self.settings.has_code:
            return None
        shared = fingerprint_without(AFTER_TRAINING_TASK_1, self.settings, self.content)
        return f"{shared} {self.encoder.feature_version}"

    @property
    def content(self) -> Json:
        """What the settings' paths and names come to."""
        hashes = {"method_hash": self.method and self.method.hash, "documents_hash": self.documents_hash}
        return {"data_hash": self.data_hash, "task_types": self.task_types} | {
            k: h for k, h in hashes.items() if h
        }

    def task(self, corpus: Corpus, known_types: Sequence[str], number: int) -> TaskData:
        """What the task of this number shows, counted from 1."""
        groups, tasks, seed = (
            list(map(corpus.classes, self.task_types)),
            self.settings.tasks,
            self.settings.seed,
        )
        if shots := tasks.shots if number > 1 else tasks.first_shots:
            return few_shot_task(corpus, known_types, groups[number - 1], shots, seed)
        if tasks.negatives != "oracle" and len(groups) > 1:
            deal = silver_task if tasks.negatives == "silver" else disjoint_task
            return deal(corpus, groups, number - 1, seed)
        return oracle_task(corpus, known_types, groups[number - 1])

    def manifest(self) -> Json:
        config = self.settings.nested()
        return {
            "identity": self.identity,
            "config": config,
            **self.content,
            "feature_version": self.encoder.feature_version,
            "replaced_defaults": replaced_defaults(self.settings, self.defaults),
            "reader_version": self.reader_version,
        }


def as_stored(plans: Sequence[RunPlan], runs: Iterable[Json]) -> list[RunPlan]:
    """The plans, each with the identity of any stored run that is the same run, given their run.json."""
    identities = {key: run.get("identity") for run in runs if (key := stored_fingerprint(run))}
    if not identities:
        return list(plans)

    def stored(plan: RunPlan) -> str | None:
        # A run of format 1 may not record its documents. They are then taken to be unchanged.
        return identities.get(plan.identity) or identities.get(replace(plan, documents_hash=None).identity)

    return [replace(plan, stored_identity=stored(plan)) for plan in plans]


def as_begun(encoder: EncoderSpec, runs: Iterable[Json]) -> EncoderSpec:
    """The encoder with the features of the first of these runs to have used it, given their run.json."""
    for run in runs:
        if flatten(run.get("config", {})).get("encoder.revision") == encoder.revision:
            return replace(encoder, feature_version=run.get("feature_version", 1))
    return encoder


class Planner:
    """Reads each corpus and method file, and finds each encoder once, however many runs are planned.

    `begun_runs` gives the run.json of each run that the output folder holds. Their defaults, features and
    reading of the corpus take the place of today's, so that the same input plans the same runs again.
    """

    def __init__(self, begun_runs: Callable[[], Iterable[Json]] = tuple) -> None:
        self._stored = StoredRuns(begun_runs)
        self._load_corpus = cache(load_run_corpus)
        # Finding the splits may unpack an archive.
        self._require_corpus = cache(
            lambda path: bool(corpus_files(path, version=reader_version(self._stored.runs)))
        )
        self._grouped_types = cache(grouped_types)
        self._trained_types = cache(_trained_types)
        self._classes = cache(_class_count)
        self._find_encoder = cache(find_encoder)
        self._choose_groups = cache(choose_groups)
        self._needs_neighbours = cache(_needs_neighbours)
        self._read_method = cache(from_file)
        self._check_mistake = cache(self._bar_from_new_runs)
        self._defaults: dict[tuple[str, bool], tuple[Json, Settings]] = {}

    def corpus(self, settings: Settings) -> Corpus:
        data, version = settings.data, reader_version(self._stored.runs)
        options = ReadOptions(data.format, self._grouped_types(settings.tasks.groups))
        return self._load_corpus(data.path, data.candidates, data.unlisted, options, version)

    def method(self, entries: Entries) -> MethodDefinition | None:
        method = find_method(entries, self._read_method)
        if method and method.mistake:
            with blaming(entries, "method"):
                self._check_mistake(method.mistake, method.hash)
        return method

    def plan(self, entries: Entries) -> RunPlan:
        if "method" not in entries and (name := self._stored.default_method) != Settings().method:
            entries = read_overrides({"method": name}) | entries
        method = self.method(entries)
        defaults, default_settings = self._defaults_for(entries, method)
        settings = resolve(entries, default_settings)
        require_within_limits(entries, settings)
        _require_what_only_code_brings(entries, settings, method)
        if settings.data.path:
            with blaming(entries, "data.path"):
                self._require_corpus(settings.data.path)
        corpus = self.corpus(settings)
        count, trained = settings.tasks.groups, self._trained_types(corpus)
        if "tasks.groups" not in entries and isinstance(count, int) and count > trained:
            settings = settings.replace({"tasks.groups": trained})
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
        with blaming(entries, "encoder.name"):
            # A run that has begun may go on with an encoder that new ones are refused.
            as_begun(encoder, self._stored.runs).require_supported()
        with blaming(entries, "encoder.layers"):
            layers = encoder.absolute_layers(settings.encoder.layers)
        with blaming(entries, "prompts.enabled", "method"):
            encoder.require_room_for(settings.backbone.positions_per_type * self._classes(corpus, groups))
        exact: Json = {"encoder.revision": encoder.revision, "encoder.layers": layers}
        if settings.encoder.neighbours == "auto":
            exact["encoder.neighbours"] = settings.caches_from_the_start and self._needs_neighbours(corpus)
        settings = settings.replace(exact)
        by_document = settings.tasks.negatives == "disjoint" and len(task_types) > 1
        documents_hash = corpus.documents_hash if by_document else None
        content = (settings, task_types, encoder, corpus.data_hash, method, documents_hash)
        return RunPlan(*content, reader_version=corpus.reader_version, defaults=defaults)

    def _defaults_for(self, entries: Entries, method: MethodDefinition | None) -> tuple[Json, Settings]:
        """The defaults by dotted key, and as settings whose unchanged sections all plans share."""
        base, changes = (method.base, method.changes) if method else (preset_name(entries), {})
        name, is_demo = key = (method and method.hash) or base, uses_demo(entries)
        if key not in self._defaults:
            stored = self._stored.defaults(name, base, changes, is_demo)
            defaults = stored or defaults_of(PRESETS[base] | changes, is_demo)
            self._defaults[key] = defaults, Settings().replace(defaults)
        return self._defaults[key]

    def _bar_from_new_runs(self, mistake: str, method_hash: str | None) -> None:
        if not any(run.get("method_hash") == method_hash for run in self._stored.runs):
            raise UserError(mistake)
        logger.warning("%s", mistake)


def _trained_types(corpus: Corpus) -> int:
    return sum(map(bool, corpus.mentions("train").values()))


def _class_count(corpus: Corpus, groups: Groups) -> int:
    return sum(len(corpus.classes(group)) for group in groups)


def _needs_neighbours(corpus: Corpus) -> bool:
    """A tagger tells from the adjacent words where a long trigger begins and ends."""
    _, starts, ends, *_ = corpus.triggers("train").T
    if not corpus.tags or (share := (ends - starts > 1).mean()) < _MANY_LONG_TRIGGERS:
        return False
    logger.info(
        "%.0f%% of the triggers have several words, so the tagger also sees each word's neighbours.",
        100 * share,
    )
    return True


def _require_what_only_code_brings(
    entries: Entries, settings: Settings, method: MethodDefinition | None
) -> None:
    for part, key in parts_in_use({key: settings.value(key) for key in PARTS.values()}).items():
        if not (method and method.brings(part)):
            with blaming(entries, key, "method"):
                raise UserError(f"{key}={OWN} needs a method whose class inherits ced.{part.__name__}.")
    if not (settings.train.epochs or (method and method.hash)):
        with blaming(entries, "train.epochs"):
            raise UserError(
                "train.epochs cannot be '0', unless a method of your own sets the weights itself."
            )
