"""A tiny corpus and a tiny encoder, on which the real trainer finishes in about a second."""

import json
import random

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

SETTINGS = {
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


def window(words, *triggers, document="d1"):
    """A TextEE line. Each trigger is (start, end, type)."""
    words = words.split() if isinstance(words, str) else words
    mentions = [
        {"event_type": name, "trigger": {"text": " ".join(words[start:end]), "start": start, "end": end}}
        for start, end, name in triggers
    ]
    return {"doc_id": document, "tokens": words, "event_mentions": mentions}


def maven_document(words, *triggers, negatives=(), document="d1"):
    """A MAVEN line whose second sentence is `words`."""
    words = words.split()

    def mention(start, end):
        return {"trigger_word": " ".join(words[start:end]), "sent_id": 1, "offset": [start, end]}

    return {
        "id": document,
        "content": [{"tokens": ["Rain", "fell", "."]}, {"tokens": words}],
        "events": [{"type": name, "mention": [mention(start, end)]} for start, end, name in triggers],
        "negative_triggers": [mention(*span) for span in negatives],
    }


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")
    return path


def write_corpus(folder):
    stream = random.Random(0)
    for split, per_type in (("train", 24), ("dev", 8), ("test", 8)):
        records = []
        for number, name in enumerate(list(TRIGGERS) * per_type):
            words, place = stream.choices(FILLERS, k=3), stream.randrange(4)
            words.insert(place, stream.choice(TRIGGERS[name]))
            records.append(window([*words, "."], (place, place + 1, name), document=f"{split}-{number}"))
        write_lines(folder / f"{split}.jsonl", records)
    return folder


def write_encoder(folder, architecture="bert", seed=0, **config):
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32}
    sizes |= {"vocab_size": len(VOCABULARY), "max_position_embeddings": 24, "pad_token_id": 0}
    torch.manual_seed(seed)
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(architecture, **sizes | config)
    )
    with torch.no_grad():
        model.get_input_embeddings().weight *= 3  # So that a word outweighs its position.
    model.save_pretrained(folder)
    vocabulary = {piece: index for index, piece in enumerate(VOCABULARY)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(folder)
    return folder
