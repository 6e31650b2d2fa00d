"""Short updates in the mini stream's words."""

import ced
from tests.mini import FILLERS, TRIGGERS, window


def labelled(name, words, count=5):
    """Sentences in which one of these words has the label, each in another place."""
    records = []
    for number in range(count):
        around, place = [FILLERS[(number + step) % 6] for step in (0, 2, 3)], number % 4
        around.insert(place, words[number % len(words)])
        records.append(window([*around, "."], (place, place + 1, name), document=f"{name}-{number}"))
    return records


def few(name, count=5):
    return labelled(name, TRIGGERS[name], count)


def found(model, *texts):
    """Each sentence's types. A record stands for its text."""
    texts = [text if isinstance(text, str) else " ".join(text["tokens"]) for text in texts]
    documents = ced.predict(model, texts, ["train.device=cpu"])
    return [[event["type"] for event in document["events"]] for document in documents]
