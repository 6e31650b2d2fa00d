"""The calls that use, change or deploy a stored model."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, overload

from ced.api.arguments import (
    Corpus,
    PathLike,
    Source,
    entries_of,
    name_pairs,
    names,
    require_among,
    require_count,
    require_flag,
    require_probability,
    require_string,
    staging,
)
from ced.config.keys import Overrides
from ced.files import absolute

if TYPE_CHECKING:
    from ced.deployment.predict.classifier import Classifier
    from ced.deployment.predict.documents import Documents

_FORMATS = ("jsonl", "label-studio")


class Detector:
    """A loaded model, as `ced.load` returns it. Several threads may call it at once."""

    def __init__(self, model: PathLike, overrides: Overrides = ()):
        self._folder, self._classifier = absolute(model), _classifier(model, overrides)

    @property
    def types(self) -> list[str]:
        """The event types that it finds, in the order in which it learnt them."""
        return list(self._classifier.types)

    @overload
    def predict(self, texts: str, *, threshold: float | None = None) -> dict[str, Any]: ...

    @overload
    def predict(
        self,
        texts: Iterable[Any],
        *,
        threshold: float | None = None,
        text_field: str | None = None,
        paragraphs: bool = False,
    ) -> list[dict[str, Any]]: ...

    def predict(
        self,
        texts: str | Iterable[Any],
        *,
        threshold: float | None = None,
        text_field: str | None = None,
        paragraphs: bool = False,
    ) -> dict[str, Any] | list[dict[str, Any]]:
        """Return `text` and `events` for one text, or a list of those for many. See `ced.predict`."""
        from ced.deployment.predict.events import find_events
        from ced.deployment.predict.inputs import read_documents

        require_probability(threshold)
        documents = read_documents([texts] if isinstance(texts, str) else texts, text_field, paragraphs)
        found = list(find_events(self._classifier, documents, threshold))
        return found[0] if isinstance(texts, str) else found

    __call__ = predict

    def __repr__(self) -> str:
        return f"<ced.Detector {self._folder}, with {len(self.types)} types: {reprlib.repr(self.types)}>"


def load(model: PathLike, overrides: Overrides = ()) -> Detector:
    """Load a model or an exported one, to predict with it many times."""
    return Detector(model, overrides)


def predict(
    model: PathLike,
    source: Source,
    overrides: Overrides = (),
    *,
    threshold: float | None = None,
    text_field: str | None = None,
    paragraphs: bool = False,
    format: str = "jsonl",
) -> Iterator[dict[str, Any]]:
    """Yield `text` and `events` for each document, as they are found.

    `source` is an iterable of texts or of records, or the pathlib.Path of a file or folder. A record's text
    is in its `text_field`, and its other fields pass through. With `paragraphs`, only a blank line ends a
    paragraph. An event has `type`, `trigger`, `score`, and the character offsets `start` and `end`. A folder
    or a corpus adds the `document`'s name, and a record of several sentences the `sentence`, counted from 0.
    With a `threshold`, a span is an event if its likeliest type has at least that score. With the `format`
    "label-studio", each document is a task with pre-annotations.
    """
    require_probability(threshold)
    require_among("format", format, _FORMATS)
    from ced.deployment.predict.events import find_events
    from ced.deployment.predict.inputs import read_documents
    from ced.deployment.predict.label_studio import task_of_document

    documents, folder = read_documents(source, text_field, paragraphs), absolute(model)
    found = find_events(_classifier(folder, overrides), documents, threshold)
    return found if format == "jsonl" else (task_of_document(own, folder.name) for own in found)


def write_submission(
    model: PathLike, test_file: PathLike, overrides: Overrides = (), *, out: PathLike
) -> None:
    """Classify the candidates of MAVEN's unlabelled test file, into the zip that its leaderboard takes."""
    from ced.deployment.predict import submission

    documents = submission.read_test_file(absolute(test_file), absolute(out))
    submission.write_submission(_classifier(model, overrides), documents, absolute(out))


def evaluate(
    model: PathLike,
    corpus: Corpus,
    overrides: Overrides = (),
    *,
    mode: str | None = None,
    threshold: float | None = None,
    errors: bool = False,
) -> dict[str, Any]:
    """Score a model on a corpus folder's test split, or on all of one file.

    `mode` is "candidates" or "text". By default it is the first if the corpus lists negatives, and the model
    does not tag words. `threshold` is as in `predict`.

    Returns `f1`, `precision` and `recall` with their counts, `macro_f1`, `by_type`, `by_threshold` and
    `unknown_types`. `mode`, `candidates`, `threshold` and `origin` say what was scored, and how.

    With `errors`, the result also lists the wrong spans. Each has its `document`, its `sentence`'s number
    among all that were scored, and that sentence's `text`, which is the words joined by spaces. `trigger`,
    `start` and `end` give the span in that text. `gold` and `predicted` are types, or None for no event, and
    `score` is the predicted type's.
    """
    require_probability(threshold)
    require_flag("errors", errors)
    require_among("mode", "text" if mode is None else mode, ("candidates", "text"))
    from ced.deployment.predict import evaluation
    from ced.deployment.predict.classifier import Classifier

    entries = entries_of(overrides)
    classifier = Classifier(absolute(model), {key: entries[key] for key in entries if key != "data.format"})
    options = evaluation.options_for(classifier, entries)
    with staging() as stage:
        sentences, origin = evaluation.sentences_to_score(stage.path(corpus), classifier.trained_on, options)
    result = {"origin": origin} | evaluation.evaluate(classifier, sentences, mode, threshold)
    return {key: value for key, value in result.items() if errors or key != "errors"}


def learn(
    model: PathLike,
    corpus: Corpus | None = None,
    overrides: Overrides = (),
    *,
    out: PathLike,
    check: Corpus | None = None,
    background: PathLike | Source | None = None,
    fully_labelled: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Write to `out` a model that has also learnt the corpus: new types, more of known ones, and corrections.

    `fully_labelled` says that the corpus labels all its events. `background` is unlabelled text for the model
    to remember, and with it `corpus` may be None. `check` is a corpus that labels the old types. An update
    that clearly harms a type raises `TrainingError` and writes no model, unless `force` is true.

    Returns the `folder`, all `types`, the `new_types`, the training `mentions` of each type, the number of
    spans stated to be `no_events`, and:

    - `moved`, which is None without a corpus. It counts `spans`, which `measured_on` says are of the
      "background" or the "corpus". Of these, `events` had an old type before the update. They are divided
      into `kept`, `to_new_type`, `to_other_type` and `lost`. `gained` counts the other spans that now have an
      old type. Events that go to a new type cause no warning.
    - `losses`, which is empty without `force`. Each has its `type`, or None for all old types together, its
      `f1_before` and `f1_after`, and the `origin` of those scores.
    - `check`, on request. It has the scores `old_before`, `old_after` and `new_after`, with their `origin`
      and `mode`. `broken` and `fixed` count the old types' errors that came and went, and `clear_loss` says
      whether any of the `losses` is on that corpus.
    """
    require_flag("fully_labelled", fully_labelled)
    require_flag("force", force)
    from ced.deployment.update import learning

    entries, text = entries_of(overrides), _documents(background)
    with staging() as stage:
        taught, checked_on = (None if given is None else stage.path(given) for given in (corpus, check))
        return learning.learn(
            absolute(model), taught, entries, absolute(out), checked_on, text, fully_labelled, force
        )


def types(
    model: PathLike,
    overrides: Overrides = (),
    *,
    rename: Mapping[str, str] | None = None,
    merge: Mapping[str, str] | None = None,
    remove: Iterable[str] = (),
    out: PathLike | None = None,
) -> dict[str, Any]:
    """Return a model's `folder` and its `types`, each with its `mentions`, `task` and `learnt_as`.

    `rename` maps types to new names, and `merge` maps types to those that they become a part of. With either
    or with `remove`, the changed model is written to `out`, and is the one described. A model from before
    format 3 may have None for `mentions`.
    """
    from ced.deployment.update.type_edits import edit_types

    changes = name_pairs("rename", rename), name_pairs("merge", merge), names("remove", remove)
    folder = None if out is None else absolute(out)
    return edit_types(absolute(model), entries_of(overrides), *changes, folder)


def suggest(
    model: PathLike,
    source: Source,
    overrides: Overrides = (),
    *,
    count: int = 20,
    type: str | None = None,
    text_field: str | None = None,
    paragraphs: bool = False,
    format: str = "jsonl",
) -> list[dict[str, Any]]:
    """Return up to `count` sentences that are worth labelling, the best first, for one `type` or for all.

    Each sentence is a record that `learn` reads. Its `event_mentions` are the model's own, for a person to
    correct, and `in_doubt` has the words to look at first. The other arguments are as in `predict`.
    """
    require_count("count", count)
    if type is not None:
        require_string("type", type)
    require_among("format", format, _FORMATS)
    from ced.deployment.predict.inputs import read_documents
    from ced.deployment.predict.label_studio import task_of_suggestion
    from ced.deployment.update import suggestion

    documents, folder = read_documents(source, text_field, paragraphs), absolute(model)
    picked = suggestion.suggest(_classifier(folder, overrides), documents, count, type)
    return picked if format == "jsonl" else [task_of_suggestion(own, folder.name) for own in picked]


def export(
    model: PathLike,
    overrides: Overrides = (),
    *,
    out: PathLike,
    precision: str = "int8",
    check: PathLike | Source | None = None,
) -> dict[str, Any]:
    """Write the model to `out` as ONNX, in "int8" or "float32". Predicting from there needs no torch.

    Returns the `folder`, its `precision` and `bytes`, and how the predictions `moved` on the text `check`. By
    default that is up to 300 dev sentences of the corpus that trained the model. `moved` counts the model's
    `events` in the `documents` that it was `measured_on`, the ones `kept`, `lost` and `gained`, and the
    `mean_score_change`.
    """
    require_among("precision", precision, ("int8", "float32"))
    documents = _documents(check)

    from ced.deployment.export import writer

    return writer.export(absolute(model), entries_of(overrides), absolute(out), precision, documents)


def serve(
    model: PathLike,
    overrides: Overrides = (),
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    max_bytes: int = 100_000,
    max_queue: int = 256,
) -> None:
    """Answer HTTP until a signal comes. A larger body, or a request past a full queue, is refused at once."""
    require_string("host", host)  # An empty one, as from an unset variable, would let other hosts in.
    require_count("port", port, least=0)
    require_count("limit on bytes", max_bytes)
    require_count("limit on the queue", max_queue)
    from ced.deployment.server import app, listener

    classifier = _classifier(model, overrides)
    with listener.listen(host, port) as socket:
        listener.serve(app.new_app(classifier, max_bytes, max_queue), socket)


def _classifier(model: PathLike, overrides: Overrides) -> "Classifier":
    from ced.deployment.predict.classifier import Classifier

    return Classifier(absolute(model), entries_of(overrides))


def _documents(source: PathLike | Source | None) -> "Documents | None":
    """Here a string can only be a path."""
    from ced.deployment.predict.inputs import read_documents

    if source is None:
        return None
    return read_documents(absolute(source) if isinstance(source, str) else source)
