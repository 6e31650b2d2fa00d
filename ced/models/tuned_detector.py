"""A detector that trains its encoder."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from ced.config.schema import HeadSettings
from ced.models.detector import Output, ParameterGroups, SpanDetector
from ced.models.encoder import Encoder, passes_within
from ced.models.pieces import Sentences, unpack

_PIECES_PER_PASS = {"cpu": 1024, "cuda": 8192}


class TunedDetector(SpanDetector):
    """A detector that holds the encoder's trained weights, and lends them to it for each pass.

    So a model stores only what was trained, and no run changes the encoder for the next.
    """

    def __init__(self, encoder: Encoder, head: HeadSettings, weights: Mapping[str, Tensor]):
        super().__init__(2 * encoder.width, head)
        self._encoder, self._head = encoder, head
        # A parameter's own name may hold no dot.
        self.encoder = nn.ParameterDict({name.replace(".", "/"): weight for name, weight in weights.items()})

    def encoder_weights(self) -> dict[str, Tensor]:
        return {name.replace("/", "."): weight for name, weight in self.encoder.items()}

    def parameter_groups(self) -> ParameterGroups:
        return super().parameter_groups()._replace(encoder=[f"encoder.{name}" for name in self.encoder])

    def head_alone(self) -> SpanDetector:
        """A detector with this one's head, for span vectors that are cached."""
        with torch.random.fork_rng(devices=[]):
            head = SpanDetector(2 * self._encoder.width, self._head).to(self.classifier.device)
        own = set(self.parameter_groups().encoder)
        head.restore({name: weight for name, weight in self.state_dict().items() if name not in own})
        head.rescore = self.rescore
        return head

    @torch.no_grad()
    def vectors(self, inputs: Tensor) -> Tensor:
        return self.eval()(inputs).vectors

    def score(self, inputs: Tensor) -> Output:
        encoder = self._encoder
        encoder.model.train(self.training)
        sentences = unpack(inputs.cpu().numpy(), encoder.room)
        weights = {name: weight.to(encoder.model.dtype) for name, weight in self.encoder_weights().items()}
        passes = passes_within(_PIECES_PER_PASS.get(encoder.device.type, 1024), sentences.lengths + 2)
        rows, parts = zip(*map(sentences.only, passes), strict=True)
        states = torch.cat([self._encode(part, weights) for part in parts])
        states = states[self._tensor(np.concatenate(rows).argsort())].float()
        return self.score_vectors(states[:, 1:].flatten(start_dim=1))._replace(sentence_vectors=states[:, 0])

    def _encode(self, sentences: Sentences, weights: Mapping[str, Tensor]) -> Tensor:
        """[rows, 3, width]: the outputs at [CLS], and at each span's first and last piece."""
        recipe = self._encoder.recipe
        ids = sentences.framed(recipe.start, recipe.end)
        mask = np.arange(ids.shape[1]) < sentences.lengths[:, None] + 2
        with torch.autocast(self._encoder.device.type, enabled=False):  # It runs in encoder.precision.
            states = self._encoder.states(self._tensor(mask), weights, input_ids=self._tensor(ids))
        positions = np.pad(1 + sentences.span_ends, ((0, 0), (1, 0)))
        return states[self._tensor(sentences.sentence_of[:, None]), self._tensor(positions)]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._encoder.device)
