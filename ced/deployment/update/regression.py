"""What an update did to the old types, by a corpus that labels them."""

from pathlib import Path

from ced.config.entries import Entries
from ced.config.resolve import given_format
from ced.data.options import ReadOptions
from ced.data.records import Sentence
from ced.data.score import Score
from ced.deployment.predict.classifier import Classifier
from ced.deployment.predict.evaluation import evaluate, sentences_to_score
from ced.errors import UserError
from ced.files import Json
from ced.methods.retain.harm import Change, Result, clear_losses

_SHARED_KEYS = ("encoder.name", "train.device", "data.candidates")


class RegressionCheck:
    """Making it scores the model as it is before the update. `corpus` is a path, or sentences with a name."""

    def __init__(self, model: Path, corpus: Path | tuple[list[Sentence], str], overrides: Entries):
        self._overrides = {key: entry for key, entry in overrides.items() if key in _SHARED_KEYS}
        classifier = Classifier(model, self._overrides)
        if isinstance(corpus, Path):
            corpus = sentences_to_score(corpus, classifier.trained_on, ReadOptions(given_format(overrides)))
        self._sentences, self.origin = corpus
        self._before = evaluate(classifier, self._sentences, None)
        if not self._before["gold"]:
            raise UserError(f"{self.origin} labels none of the model's types. Check on a corpus that does.")

    def after(self, model: Path) -> tuple[Json, list[Change]]:
        """The scores, and the clear losses."""
        scores = evaluate(Classifier(model, self._overrides), self._sentences, None)
        before, after = _by_type(self._before), _by_type(scores)
        old, losses = (
            Change.of(None, before.values(), map(after.__getitem__, before)),
            clear_losses(before, after),
        )
        summary = {
            "origin": self.origin,
            "mode": scores["mode"],
            "old_before": old.before.as_dict(),
            "old_after": old.after.as_dict(),
            "new_after": Score.total(
                own.score for name, own in after.items() if name not in before
            ).as_dict(),
            "broken": old.broken,
            "fixed": old.fixed,
            "clear_loss": bool(losses),
        }
        return summary, losses


def _by_type(evaluation: Json) -> dict[str, Result]:
    results = {name: Result(Score.of(own), set()) for name, own in evaluation["by_type"].items()}
    for error in evaluation["errors"]:
        for name in results.keys() & {error["gold"], error["predicted"]}:
            results[name].errors.add((error["sentence"], error["start"], error["end"]))
    return results
