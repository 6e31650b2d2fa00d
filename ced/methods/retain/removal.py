"""Taking a class out of a learner."""

from ced.methods.learner import Learner
from ced.methods.replay.gmm import GaussianMixtures
from ced.methods.retain.labels import KeptLabels


def remove_class(learner: Learner, label: int) -> None:
    """It keeps its number, is never predicted, and is no longer replayed."""
    detector, name = learner.detector, learner.types[label - 1]
    detector.silence([label])
    if detector.kernel is not None:
        detector.kernel = detector.kernel.with_terms([t for t in detector.kernel.terms if t.label != label])
    learner.exemplars.pop(name, None)
    learner.mentions.pop(name, None)
    GaussianMixtures(state=learner.state.get(GaussianMixtures.stored_as)).drop(name)
    KeptLabels(learner).drop(label)
