"""The space in which updates compare spans. It is exported, so it must not give away the user's words.

Directions that are fitted to some text let anyone test whether a word was in it. So they are fitted to the
demo corpus and the encoder's vocabulary, once for each model. Only the centre follows the user's text, and it
is rounded.
"""

from itertools import islice

import numpy as np
from torch import Tensor

from ced.config.schema import Settings
from ced.data.candidates import proposes
from ced.data.corpus import DEMO_PATH, unlabelled_corpus
from ced.data.readers.reader import read_sentences
from ced.data.sentence import WordSpan
from ced.methods.backbones import Backbone
from ced.methods.learner import Learner
from ced.models.kernel import Kernel, averaged_halves

_STATE = "space"
# Each of the two sources gives about 2,000 words.
_DEMO_SENTENCES, _VOCABULARY_SHAPE = 350, (128, 16)
# A vocabulary begins with its commonest words.
_COMMON_WORDS = 4096
# A mean is rounded to this many times the amount by which a typical row moves it.
_ROUNDING = 100


def fit_space(learner: Learner, backbone: Backbone, settings: Settings, ordinary: Tensor) -> Kernel:
    """Return a kernel without terms, centred on the span vectors `ordinary`."""
    if _STATE not in learner.state:
        learner.state[_STATE] = _fit_to_public_text(learner, backbone, settings)
    public = learner.state[_STATE]
    offsets = averaged_halves(ordinary)[:, : len(public["centre"])] - public["centre"]
    return Kernel.of(public["centre"] + rounded_mean(offsets, public["spread"]), public["projection"])


def has_private_space(learner: Learner) -> bool:
    """Whether the model's kernel is from an earlier version, which fitted its space to the background."""
    return learner.detector.kernel is not None and _STATE not in learner.state


def rounded_mean(rows: Tensor, spread: Tensor | float) -> Tensor:
    """Round the rows' mean so coarsely that no single row shows in it. A few rows give 0.

    `spread` is the size of a typical row's coordinates, and must not be computed from the rows.
    """
    step = _ROUNDING * spread
    return (rows.sum(dim=0) / step).round() * step / max(1, len(rows))


def _fit_to_public_text(learner: Learner, backbone: Backbone, settings: Settings) -> dict[str, Tensor]:
    demo = [sentence.words for sentence in read_sentences(DEMO_PATH / "train.jsonl")[:_DEMO_SENTENCES]]
    text = unlabelled_corpus(
        [
            (words, [WordSpan(n, n + 1) for n, word in enumerate(words) if proposes(word, "content_words")])
            for words in (*demo, *_vocabulary_sentences(backbone))
        ]
    )
    vectors = backbone.reader(learner)(text).inputs(np.arange(len(text.spans))).cpu()
    encoder = settings.encoder
    kernel = Kernel.fitted_to(vectors, len(encoder.layers), 2 * (encoder.neighbours is True))
    spread = averaged_halves(vectors)[:, : len(kernel.centre)].std(dim=0).clamp(min=1e-6)
    return {"centre": kernel.centre, "spread": spread, "projection": kernel.projection}


def _vocabulary_sentences(backbone: Backbone) -> list[list[str]]:
    """String random words of the encoder's vocabulary together. Its language may not be the demo corpus's."""
    tokenizer = backbone.encoder.tokenizer
    pieces = (tokenizer.decode([number]).strip() for number in range(len(tokenizer)))
    words = list(islice((piece for piece in pieces if piece.isalpha() and len(piece) > 2), _COMMON_WORDS))
    return np.random.default_rng(0).choice(words, _VOCABULARY_SHAPE).tolist() if words else []
