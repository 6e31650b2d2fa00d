"""What a name says of its file or folder: its split, and which part of that split it is."""

import re
from functools import lru_cache

from ced.data.readers.containers import Node
from ced.data.readers.flaws import location
from ced.errors import UserError

ROLE_OF_WORD = {
    "train": "train",
    "training": "train",
    "dev": "dev",
    "devel": "dev",
    "development": "dev",
    "val": "valid",
    "valid": "valid",
    "validation": "valid",
    "test": "test",
    "testing": "test",
}
# As in news.train, and in CoNLL-2003's eng.testa.
ROLE_OF_SUFFIX = {f".{word}": role for word, role in ROLE_OF_WORD.items()} | {
    ".testa": "dev",
    ".testb": "test",
}
_SPLIT_HINT = re.compile("(train|test|eval|heldout|holdout).*|(dev|val|valid)(set|data)?|held|hold|trn|tst")
_WORDS_OF_PARTS = {*ROLE_OF_WORD, "batch", "chunk", "data", "of", "part", "set", "shard"}
_BY_PRODUCT = re.compile(
    r"(?<![a-z])(result|metric|score|stat|statistic|log|state|arg|config|info|meta|metadata|loss|history"
    r"|summary|pred|prediction|output|error|id)s?(?![a-z])"
)
_COUNTED_SHARD = re.compile(r"(\d{1,9})[-_]of[-_](\d{1,9})")
# A program cut these from one file. A person may have made part1 and part2, and numbered each from 1.
_SHARD = re.compile(rf"{_COUNTED_SHARD.pattern}|(shard|chunk)[-_.]?\d|part[-_.]?0\d\d")
# As in train.part2 and train_01. Not as in train_2, which may be a fold or a version.
_PART = re.compile(r"(?<![a-z])(?:part|shard|chunk|batch)[-_ .]?(\d{1,9})|(?<![a-z\d])(0\d{1,8})")


def roles_in(name: str) -> set[str]:
    return {ROLE_OF_WORD[word] for word in re.findall("[a-z]+", name.lower()) if word in ROLE_OF_WORD}


def roles(node: Node) -> set[str]:
    if node.suffix in ROLE_OF_SUFFIX and not node.is_folder:
        return {ROLE_OF_SUFFIX[node.suffix]}
    return roles_in(node.stem)


@lru_cache(maxsize=1024)
def role_of_value(value: str) -> str:
    """Return the one role that a cell such as Train, en_dev or testset gives, or else ""."""
    name = re.sub("(set|data|split)$", "", value.strip().lower())
    found = roles_in(name) or {ROLE_OF_SUFFIX.get(f".{name}", "")}
    return found.pop() if len(found) == 1 else ""


def names_by_product(node: Node) -> bool:
    """Say whether a name is like train_results.json, which a training script leaves beside the data."""
    return bool(_BY_PRODUCT.search(node.stem.lower()))


def is_generic(name: str) -> bool:
    """Say whether a name is like test, dev-00001-of-00002 or part2, and unlike a document's "bomb test"."""
    words = set(re.findall("[a-z]+", name.lower().partition(".")[0]))
    return bool(words) and words <= _WORDS_OF_PARTS


def hints_at_split(name: str) -> bool:
    """Say whether a name is like testset or myTrainData, whose file must not be joined to others."""
    return any(_SPLIT_HINT.fullmatch(word.lower()) for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name))


def without_numbers(node: Node) -> str:
    return re.sub(r"\d+", "0", node.name)


def is_shard(node: Node) -> bool:
    return bool(_SHARD.search(node.name.lower()))


def other_shards(node: Node) -> int:
    """Return how many other shards a name such as train-00001-of-00003 speaks of."""
    return max(0, int(found[2]) - 1) if (found := _COUNTED_SHARD.search(node.name.lower())) else 0


def as_parts(nodes: list[Node]) -> list[Node] | None:
    """Return the nodes in the order of their numbers, or None if they are not the parts of one whole."""
    names = [node.name.lower() for node in nodes]
    counted = [found for name in names if (found := _COUNTED_SHARD.search(name))]
    if len(counted) == len(nodes):
        if len({(n.parent, own.string[: own.start()]) for n, own in zip(nodes, counted, strict=True)}) > 1:
            return None
        numbers = [int(own[1]) for own in counted]
        _require_all_shards(nodes[0], numbers, {int(own[2]) for own in counted})
    elif first := _PART.search(shortest := min(names, key=lambda name: (len(name), name))):
        before, after = map(
            re.escape, (shortest[: first.start(first.lastindex or 0)], shortest[first.end() :])
        )
        numbers = [
            int(own[1]) for name in names if (own := re.fullmatch(rf"{before}(\d{{1,9}}){after}", name))
        ]
        # Bare numbers with gaps, as in train_05 and train_10, are more likely the sizes of samples.
        if len(set(numbers)) < len(nodes) or (first[2] and max(numbers) - min(numbers) >= len(nodes)):
            return None
    else:
        return None
    return [nodes[index] for index in sorted(range(len(nodes)), key=numbers.__getitem__)]


def _require_all_shards(first: Node, numbers: list[int], totals: set[int]) -> None:
    if len(totals) > 1 or len(set(numbers)) < len(numbers) or len(numbers) > max(totals):
        raise UserError(
            f"{location(first.path)} lies among the shards of another version, so some records would count "
            "twice. Keep one set of shards."
        )
    if 1 < len(numbers) < max(totals):
        raise UserError(
            f"{location(first.path)} is one of {max(totals)} shards, and only {len(numbers)} are there. Add "
            "the others."
        )
