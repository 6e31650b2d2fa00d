"""The public class for a model that stays loaded."""

import reprlib
from collections.abc import Iterable
from typing import Any, overload

from ced.api.arguments import PathLike, require_probability
from ced.config.entries import Overrides, read_overrides
from ced.files import absolute


class Detector:
    """A loaded model, as `ced.load` returns it. Several threads may call it at once."""

    def __init__(self, model: PathLike, overrides: Overrides = ()):
        self._folder, entries = absolute(model), read_overrides(overrides)

        from ced.deployment.predict.classifier import Classifier

        self._classifier = Classifier(self._folder, entries)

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
