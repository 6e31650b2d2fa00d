"""A tiny corpus and a tiny encoder, on which the real trainer finishes in about a second."""

import json
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

TRIGGERS = {
    "Attack": ["bombed", "raided", "shelled"],
    "Injure": ["scalded", "wounded", "bruised"],
    "Meet": ["met", "greeted", "hosted"],
    "Pay": ["paid", "tipped", "funded"],
    "Hire": ["hired", "recruited", "enlisted"],
    "Travel": ["flew", "sailed", "drove"],
}
GROUPS = [["Attack", "Injure"], ["Meet", "Pay"], ["Hire", "Travel"]]
FILLERS = ["crews", "rain", "roads", "town", "late", "again", "nurse", "river", "shut", "down"]
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
VOCABULARY = [*SPECIAL, "the", ".", "[", "]", "SEP", "##s", "##ly", *FILLERS]
VOCABULARY += [word for words in TRIGGERS.values() for word in words]

SETTINGS: dict[str, Any] = {
    "tasks.groups": GROUPS,
    "head.width": 32,
    "train.epochs": 2,
    "train.batch_size": 64,
    "train.learning_rate": 0.01,
    "train.device": "cpu",
    "train.precision": "float32",
    "encoder.precision": "float32",
    "wandb.mode": "disabled",
}
# With these on top, every preset learns the stream.
TO_CONVERGENCE = {
    "head.width": 96,
    "train.epochs": 8,
    "train.patience": 8,
    "train.batch_size": 16,
    "train.learning_rate": 0.004,
}


def window(words: str | list[str], *triggers: tuple[int, int, str], document: str = "d1") -> dict[str, Any]:
    """A TextEE line. Each trigger is (start, end, type)."""
    words = words.split() if isinstance(words, str) else words
    mentions = [
        {"event_type": name, "trigger": {"text": " ".join(words[start:end]), "start": start, "end": end}}
        for start, end, name in triggers
    ]
    return {"doc_id": document, "tokens": words, "event_mentions": mentions}


def write_lines(path: Path, records: Iterable[Any]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")
    return path


def write_corpus(folder: Path, dev_types: Sequence[str] = tuple(TRIGGERS) * 8) -> Path:
    """Each sentence has one trigger. `dev_types` has the type of each dev sentence."""
    rng, types = random.Random(0), list(TRIGGERS)
    for split, names in (("train", types * 24), ("dev", dev_types), ("test", types * 8)):
        records = []
        for number, name in enumerate(names):
            words, place = rng.choices(FILLERS, k=3), rng.randrange(4)
            words.insert(place, rng.choice(TRIGGERS[name]))
            records.append(window([*words, "."], (place, place + 1, name), document=f"{split}-{number}"))
        write_lines(folder / f"{split}.jsonl", records)
    return folder


def write_encoder(folder: Path, architecture: str = "bert", seed: int = 0, **config: Any) -> Path:
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32}
    sizes |= {"vocab_size": len(VOCABULARY), "max_position_embeddings": 24, "pad_token_id": 0}
    transformers.logging.disable_progress_bar()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = transformers.AutoModel.from_config(
            transformers.AutoConfig.for_model(architecture, **sizes | config)
        )
    with torch.no_grad():
        model.get_input_embeddings().weight *= 3  # So that a word outweighs its position.
    _with_masked_word_head(model).save_pretrained(folder)
    vocabulary = {piece: index for index, piece in enumerate(VOCABULARY)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(folder)
    return folder


def _with_masked_word_head(model: Any) -> Any:
    """Only a BERT gets one, for the methods that read it."""
    if not isinstance(model, transformers.BertModel):
        return model
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        whole = transformers.BertForPreTraining(model.config)
    whole.bert.load_state_dict(model.state_dict())
    return whole
