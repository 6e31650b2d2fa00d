"""What a finished run keeps of its test split, so that reports need neither the corpus nor torch."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from safetensors.torch import save

from ced.data.corpus import NA, Corpus
from ced.data.tasks import Examples, labelled_split
from ced.files import Json, write_bytes
from ced.methods.learner import Learner
from ced.models.source import Source, infer
from ced.training.run_folder import RunFolder
from ced.training.scoring import Outcomes, evaluate

_REPRESENTATIONS_PER_CLASS = 40


def write_artifacts(
    folder: RunFolder, learner: Learner, corpus: Corpus, source: Source, outcomes: Outcomes | None
) -> None:
    """`outcomes` are those on the test split, if the caller has them already."""
    test = labelled_split(corpus, "test", learner.types)
    folder.write_lines("predictions.jsonl", events_by_sentence(learner, corpus, source, outcomes))

    sample = _sample_of_each_class(test[~corpus.is_inside[test.rows]])
    vectors = infer(learner.detector, source.passes(sample.rows), len(sample), lambda out: out.representation)
    labels = vectors.new_tensor(
        np.array(learner.conventions.type_numbers(learner.types))[sample.labels]
    ).int()
    write_bytes(
        folder.path / "representations.safetensors", save({"vectors": vectors.half(), "labels": labels})
    )


def events_by_sentence(
    learner: Learner, corpus: Corpus, source: Source, outcomes: Outcomes | None = None
) -> Iterator[Json]:
    """Each test sentence that has a gold or a predicted event."""
    test = labelled_split(corpus, "test", learner.types)
    outcomes = outcomes or evaluate(learner.detector, source, test)
    places = outcomes.places(corpus, test)
    names = [None, *learner.conventions.labels_by_type(learner.types)]
    spans = defaultdict(list)
    for index in np.flatnonzero((outcomes.gold != NA) | (outcomes.predicted != NA)):
        sentence, start, end = places[index].tolist()
        gold, predicted = names[outcomes.gold[index]], names[outcomes.predicted[index]]
        spans[sentence].append({"start": start, "end": end, "gold": gold, "predicted": predicted})
    for number, found in spans.items():
        sentence = corpus.sentences[number]
        yield {"sentence": number, "document": sentence.document, "words": sentence.words, "spans": found}


def _sample_of_each_class(test: Examples) -> Examples:
    """The same rows for every run on a corpus, so that their pictures can be compared."""
    shuffled = np.random.default_rng(0).permutation(len(test))
    labels = test.labels[shuffled]
    chosen = np.concatenate([shuffled[labels == c][:_REPRESENTATIONS_PER_CLASS] for c in np.unique(labels)])
    return Examples(test.rows[chosen], test.labels[chosen])
