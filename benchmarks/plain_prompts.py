"""EMP's pass as its authors run it: one sentence at a time, with a slot for every type to come."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ced.models.prompt_detector import PromptDetector


def plain_output(
    detector: PromptDetector, model: Any, tokenizer: Any, pieces: Tensor, span_ends: Tensor, slots: int
) -> tuple[Tensor, Tensor]:
    """The logits and representations of one sentence's spans, from the last layer of `model`.

    The slots of future types are computed and masked. The closing prompt is numbered as if they were not
    there, which costs nothing and makes the result comparable with ours.
    """
    known, device = len(detector.prompts), pieces.device
    ends = torch.tensor([tokenizer.cls_token_id, tokenizer.sep_token_id], device=device)
    text = model.get_input_embeddings()(torch.cat([ends[:1], pieces, ends[1:]]))
    future = text.new_zeros(slots - known, text.shape[1])
    sequence = torch.cat([text, detector.na_prompt, detector.prompts, future, detector.end_prompt])

    first_slot = len(text) + 1
    positions = torch.arange(len(sequence), device=device)
    visible = positions < first_slot + known
    visible[-1], positions[-1] = True, first_slot + known
    inputs = {"inputs_embeds": sequence, "attention_mask": visible, "position_ids": positions}
    states = model(**{name: value[None] for name, value in inputs.items()}).last_hidden_state[0]

    representation = detector.trunk(states[1 + span_ends].flatten(start_dim=1))
    weights = detector.classifier + detector.phi(states[first_slot:-1]).relu()[:known]
    return functional.pad(representation.relu() @ weights.T, (1, 0)), representation
