"""A stream in the mini encoder's words, whose triggers no rule for candidates would find."""

import random

from tests.mini import window, write_lines

AROUND = ["crews", "rain", "roads", "town", "nurse", "river"]
# "shut down" is in the test split alone.
TRIGGERS = {
    "Attack": ["bombed", "shelled"],
    "Cause": ["the"],
    "Close": ["shut late", "tipped down", "tipped late", "shut again"],
    "Travel": ["flew", "sailed the river"],
}
GROUPS = [["Attack", "Close"], ["Cause", "Travel"]]


def sentence(rng, name, trigger, document="d"):
    words, place = rng.choices(AROUND[:-1], k=3), rng.randrange(4)
    words[place:place] = trigger.split()
    return window([*words, "."], (place, place + len(trigger.split()), name), document=document)


def write_corpus(folder):
    rng = random.Random(0)
    for split, count in (("train", 32), ("dev", 8), ("test", 12)):
        triggers = [(name, own[n % len(own)]) for n in range(count) for name, own in TRIGGERS.items()]
        triggers += [("Close", "shut down")] * 3 * (split == "test")
        records = [sentence(rng, *pair, document=f"{split}-{n}") for n, pair in enumerate(triggers)]
        write_lines(folder / f"{split}.jsonl", records)
    return folder
