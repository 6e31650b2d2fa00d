import shutil
from functools import cache

import pytest

from tests.mini import GROUPS, TO_CONVERGENCE, window, write_lines
from tests.support import read_lines


@pytest.fixture(scope="session")
def phrased(corpus, tmp_path_factory):
    """The mini corpus with a type whose trigger has two words, neither of which is an event alone."""
    folder = shutil.copytree(corpus, tmp_path_factory.mktemp("phrased") / "corpus")
    for split, count in (("train", 24), ("dev", 4), ("test", 4)):
        texts = [["crews", "rain", "late"][: n % 4] for n in range(count)]
        closures = [
            window(
                [*before, "shut", "down", "roads", "."],
                (len(before), len(before) + 2, "Close"),
                document=split,
            )
            for before in texts
        ]
        plain = [
            line
            for line in read_lines(folder / f"{split}.jsonl")
            if "shut down" not in " ".join(line["tokens"])
        ]
        write_lines(folder / f"{split}.jsonl", plain + closures)
    return folder


@pytest.fixture(scope="session")
def trained(train, phrased):
    """A run that has learnt that corpus well. It classifies spans, and so needs its known phrases."""
    settings = TO_CONVERGENCE | {"data.path": phrased, "tasks.groups": [[*GROUPS[0], "Close"], GROUPS[1]]}
    settings |= {"data.candidates": "content_words"}
    return cache(lambda method="retain": train(method, settings))
