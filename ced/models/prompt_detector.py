"""EMP's detector (Liu et al., COLING 2022): a prompt per type, trained through the frozen encoder."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from ced.config.schema import HeadSettings, PromptSettings
from ced.errors import UserError
from ced.models.detector import Output, ParameterGroups, SpanDetector, layers
from ced.models.encoder import Encoder, passes_within
from ced.models.hardware import send
from ced.models.pieces import Sentences, unpack

# Words end at punctuation, at an underscore, and where a capital follows a small letter.
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


class PromptDetector(SpanDetector):
    """Encodes [CLS] sentence [SEP] p_NA p₁ … p_K p_end, and scores type j as (wⱼ + φ(uⱼ))·h.

    uⱼ is the encoder's output at pⱼ. The encoder is no submodule, so it is neither trained nor stored.
    """

    def __init__(self, encoder: Encoder, head: HeadSettings, settings: PromptSettings):
        super().__init__(2 * encoder.width, replace(head, depth=head.depth + 1))
        self.encoder, self._settings = encoder, settings
        self.phi = layers([encoder.width] + [head.width] * 3)
        separator = self._embed([encoder.recipe.end]).cpu()
        self.na_prompt = nn.Parameter(torch.empty_like(separator).uniform_(-0.1, 0.1))
        self.prompts = nn.Parameter(separator[:0].clone())
        self.end_prompt = nn.Parameter(separator)
        # While a step on a GPU sets this, it takes the place of `encoder.states`.
        self.fast_states: Callable[[Tensor, Tensor], Tensor] | None = None
        if settings.checkpointing:
            encoder.enable_checkpointing()

    def parameter_groups(self) -> ParameterGroups:
        groups, phi = super().parameter_groups(), [name for name, _ in self.phi.named_parameters("phi")]
        return groups._replace(
            classifier=groups.classifier + phi, prompts=["na_prompt", "prompts", "end_prompt"]
        )

    def score_vectors(self, vectors: Tensor) -> Output:
        raise UserError(
            "with prompts, a span vector cannot be scored without its sentence. Give rows or spans."
        )

    def suffix(self) -> Tensor:
        return torch.cat([self.na_prompt, self.prompts, self.end_prompt])

    def score_in_sentence(self, vectors: Tensor, states: Tensor) -> Output:
        weights = self.classifier + self.phi(states[-1 - len(self.prompts) : -1]).relu()
        representation = self.represent(vectors)
        return Output(representation.relu() @ weights.T, representation, vectors)

    def grow(self, new_rows: Tensor, tasks: Sequence[Sequence[str]] = ()) -> None:
        super().grow(new_rows)
        old = self.prompts.detach()
        if not tasks[-1]:
            return
        if self._settings.init == "previous" and (earlier := [len(task) for task in tasks[:-1] if task]):
            new = old[-earlier[-1] :][torch.arange(len(tasks[-1])) % earlier[-1]]
        else:
            new = torch.stack([self._name_embedding(name) for name in tasks[-1]])
        self.prompts = nn.Parameter(torch.cat([old, new.to(old)]))

    def score(self, inputs: Tensor) -> Output:
        if self.encoder.model.training != self.training:  # Its dropout is on in training, as in EMP.
            self.encoder.model.train(self.training)
        prompts = self.suffix()
        sentences = unpack(inputs.cpu().numpy(), room=self.encoder.room - len(prompts))
        lengths = sentences.lengths + 2 + len(prompts)
        passes = passes_within(self._settings.token_budget, lengths)
        # Keeping every pass's activations would defeat the budget, so they are made again one at a time.
        recompute = len(passes) > 1 and prompts.requires_grad
        rows, *columns = zip(
            *(self._score_pass(sentences, chosen, prompts, recompute) for chosen in passes),
            strict=True,
        )
        as_given = self._tensor(np.concatenate(rows).argsort())
        return Output(*(torch.cat(parts)[as_given] for parts in columns))

    def _score_pass(
        self, sentences: Sentences, chosen: np.ndarray, prompts: Tensor, recompute: bool
    ) -> tuple[np.ndarray, Tensor, Tensor, Tensor]:
        """The rows that lie in the chosen sentences, with their logits, representations and span vectors."""
        rows, own = sentences.only(chosen)
        sentence_of = own.sentence_of
        place_in_sentence = np.arange(len(rows)) - np.searchsorted(sentence_of, sentence_of)
        if recompute:
            spans, at_prompts = checkpoint(self._encode, own, prompts, use_reentrant=False)
        else:
            spans, at_prompts = self._encode(own, prompts, may_replay=True)

        representation = self.represent(spans)
        # Each sentence has weights of its own, so its spans are laid side by side for one batched product.
        weights = self.classifier + self.phi(at_prompts).relu()
        slots = (self._tensor(sentence_of), self._tensor(place_in_sentence))
        hidden = representation.new_zeros(len(chosen), place_in_sentence.max() + 1, representation.shape[1])
        return (
            rows,
            (hidden.index_put(slots, representation.relu()) @ weights.mT)[slots],
            representation,
            spans,
        )

    def _encode(
        self, sentences: Sentences, prompts: Tensor, may_replay: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The spans' vectors, and for each sentence the outputs at the types' prompts."""
        recipe, lengths = self.encoder.recipe, sentences.lengths
        every = np.arange(len(lengths))[:, None]
        # Prompts follow each sentence directly, and padding comes last, so positions need no adjusting.
        prompt_positions = lengths[:, None] + 2 + np.arange(len(prompts))
        ids = sentences.framed(recipe.start, recipe.end, room_after=len(prompts))
        mask = np.arange(ids.shape[1]) <= prompt_positions[:, -1:]

        at_prompts = (self._tensor(every), self._tensor(prompt_positions))
        with torch.autocast(prompts.device.type, enabled=False):  # It runs in encoder.precision.
            words = self.encoder.model.get_input_embeddings()(self._tensor(ids))
            embeddings = words.index_put(at_prompts, prompts.to(words.dtype))
            if self.fast_states and may_replay:
                states = self.fast_states(self._tensor(mask), embeddings)
            else:
                states = self.encoder.states(self._tensor(mask), inputs_embeds=embeddings)
        spans = states[self._tensor(sentences.sentence_of[:, None]), self._tensor(1 + sentences.span_ends)]
        return spans.flatten(start_dim=1).float(), states[at_prompts][:, 1:-1].float()

    def _name_embedding(self, name: str) -> Tensor:
        """The mean over the pieces of the name's words, in lower case."""
        words = [word.lower() for word in _WORD_BREAK.split(name) if word] or [name]
        pieces_of = self.encoder.word_pieces(set(words))
        return self._embed([piece for word in words for piece in pieces_of[word]]).mean(dim=0)

    def _embed(self, pieces: list[int]) -> Tensor:
        table = self.encoder.model.get_input_embeddings().weight
        return functional.embedding(self._tensor(np.array(pieces)), table).float()

    def _tensor(self, array: np.ndarray) -> Tensor:
        return send(torch.from_numpy(array), self.encoder.device)
