"""The corpus that trained a model, where that is still on the disk."""

import logging

from ced.config.schema import Data
from ced.console import logging_at
from ced.data.corpus import DEMO_PATH
from ced.data.findings import Findings
from ced.data.options import ReadOptions
from ced.data.records import Sentence
from ced.data.splits import read_splits
from ced.errors import UserError


def own_split(data: Data, split: str) -> tuple[list[Sentence], str] | None:
    """Its sentences, and how to name them to the user. None if the corpus cannot be read."""
    try:
        with logging_at(logging.ERROR):  # Training has warned of its flaws.
            splits, _ = read_splits(data.path or DEMO_PATH, Findings(options=ReadOptions(data.format)))
    except UserError:
        return None
    return splits[split], f"the {split} split of {data.path or 'the demo corpus'}"
