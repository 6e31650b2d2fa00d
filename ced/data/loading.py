"""Loading a corpus as a table of candidate spans, and measuring how many triggers raw text can give."""

import gc
import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ced.data.candidates import RULES, negative_spans, proposes
from ced.data.corpus import DEMO_PATH, SPLITS, Corpus, name_some
from ced.data.readers.flaws import Findings, location
from ced.data.sentence import NA, Sentence
from ced.data.splits import read_splits
from ced.data.tagging import INSIDE, Tags, as_raw_text, other_words_in_triggers, tagged_words
from ced.errors import UserError

logger = logging.getLogger(__name__)


MAX_TYPES = 10_000

_NOTABLE_MISSES = 0.02


@contextmanager
def without_collection() -> Iterator[None]:
    """Pause the cycle collector, which would walk a corpus's millions of objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@without_collection()
def load_corpus(
    path: Path | None,
    rule: str = "auto",
    findings: Findings | None = None,
    fills_splits: bool = True,
    fully_labelled: bool = False,
    unlisted: str = "content_words",
    other_words: Collection[str] = (),
) -> Corpus:
    """Read the corpus at `path`, or the demo corpus, and say what it holds.

    Without `fills_splits`, only train is needed, and no document is taken from it. It may then hold
    nothing but corrections. `fully_labelled` says so of all its sentences. `unlisted` is the rule that
    "auto" comes to if no negatives are listed. `other_words` are those that a model already tags.
    """
    path, findings = path or DEMO_PATH, findings or Findings()
    splits, held_out = read_splits(path, findings, fills_splits)
    if fully_labelled:
        splits["train"] = [replace(sentence, fully_labelled=True) for sentence in splits["train"]]
    corrects = not fills_splits and any(s.denied or s.fully_labelled for s in splits["train"])
    for split in SPLITS if fills_splits else ["train"]:
        if not (corrects or findings.left_out or any(sentence.triggers for sentence in splits[split])):
            raise UserError(
                f"{location(path)}: the {split} split has no event mention. Give it labelled sentences."
            )
    types = sorted({t.type for split in splits.values() for sentence in split for t in sentence.triggers})
    if len(types) > MAX_TYPES:
        raise UserError(
            f"{location(path)} has {len(types):,} event types, and the limit is {MAX_TYPES:,}. "
            f"Check that these are types and not ids: {name_some(types, 3)}."
        )
    if (rule := _choose_rule(rule, unlisted, splits, path)) != "tags":
        corpus = _tabulate(splits, types, rule)
    elif taken := [name for name in types if name.endswith(INSIDE)]:
        raise UserError(
            f"{location(path)}: a type's name cannot end in '{INSIDE}'. Rename {name_some(taken)}."
        )
    else:
        corpus = _tabulate_words(splits, types, other_words, findings.options.version)
    if not corpus.rows["train"]:
        raise UserError(
            f"{location(path)}: no word of the train split is a candidate. Give it labelled sentences."
        )
    corpus = replace(
        corpus,
        held_out_documents=held_out,
        type_ids=findings.type_ids,
        left_out=tuple(sorted(findings.left_out)),
        reader_version=findings.options.version,
    )
    _describe(corpus, "Demo corpus (model-labelled)" if path == DEMO_PATH else f"Read {location(path)}")
    if fills_splits:
        warn_of_low_coverage(corpus)
    return corpus


def _choose_rule(rule: str, unlisted: str, splits: dict[str, list[Sentence]], path: Path) -> str:
    if rule != "auto":
        return rule
    listing = [split for split in SPLITS if any(sentence.negatives for sentence in splits[split])]
    if 0 < len(listing) < sum(map(bool, splits.values())):
        raise UserError(
            f"{location(path)}: negatives are listed in {' and '.join(listing)} alone, so the splits "
            "would not be comparable. List them everywhere, or set data.candidates=tags."
        )
    return "listed" if listing else unlisted


def _tabulate(splits: dict[str, list[Sentence]], types: list[str], rule: str) -> Corpus:
    label_of = {name: label for label, name in enumerate(types, start=1)}
    sentences: list[Sentence] = []
    table: list[tuple[int, ...]] = []
    rows, numbers = {}, {}
    for split in SPLITS:
        first_row = len(table)
        for sentence in splits[split]:
            candidates = [(*span, label_of[name]) for span, name in sentence.triggers]
            candidates += [(*span, NA) for span in negative_spans(sentence, rule)]
            table += [(len(sentences), *candidate) for candidate in sorted(candidates)]
            sentences.append(sentence)
        rows[split] = range(first_row, len(table))
        numbers[split] = slice(len(sentences) - len(splits[split]), len(sentences))
    columns = np.array(table, dtype=np.int64).reshape(-1, 4)
    spans, labels = columns[:, :3].copy(), columns[:, 3].copy()
    return Corpus(sentences, spans, labels, tuple(types), rows, numbers, rule)


def _tabulate_words(
    splits: dict[str, list[Sentence]], types: list[str], known: Collection[str], version: int
) -> Corpus:
    label_of = {name: label for label, name in enumerate(types, start=1)}
    told = {
        split: [own for sentence in splits[split] for own in as_raw_text(sentence, version)]
        for split in SPLITS
    }
    other_words = other_words_in_triggers(own.sentence for own in told["train"]).union(known)
    sentences: list[Sentence] = []
    tables: list[np.ndarray] = []
    triggers: list[tuple[int, ...]] = []
    rows, numbers = {}, {}
    for split in SPLITS:
        first_row, first = sum(map(len, tables)), len(sentences)
        for number, (sentence, exact) in enumerate(told[split], start=first):
            for (span, name), is_exact in zip(sentence.triggers, exact, strict=True):
                triggers.append((number, *span, label_of[name], is_exact))
            sentences.append(sentence)
        tables.append(table := tagged_words(sentences[first:], label_of, other_words, split == "train"))
        table[:, 0] += first
        rows[split], numbers[split] = range(first_row, first_row + len(table)), slice(first, len(sentences))
    table, gold = np.vstack(tables), np.array(triggers, dtype=np.int64).reshape(-1, 5)
    tags = Tags(table[:, 3].astype(bool), gold, tuple(sorted(other_words)))
    spans, labels = np.column_stack([table[:, :2], table[:, 1] + 1]), table[:, 2].copy()
    return Corpus(sentences, spans, labels, tuple(types), rows, numbers, "tags", tags=tags)


def _describe(corpus: Corpus, title: str) -> None:
    logger.info("%s: %d types. Candidates are %s.", title, len(corpus.types), RULES[corpus.rule])
    if corpus.tags and corpus.tags.other_words:
        logger.info("The other words are: %s", name_some(map(repr, corpus.tags.other_words), 8))
    for split, counts in (by_split := corpus.counts()).items():
        if counts["sentences"]:
            logger.info("  %-5s %s", split, ", ".join(f"{count:,} {name}" for name, count in counts.items()))
    if not by_split["train"]["negatives"]:
        logger.warning("The train split has no negative. Check its words with `ced check`.")
    if corpus.rows["dev"] and (
        lacking := [name for name, count in corpus.mentions("dev").items() if not count]
    ):
        logger.warning("The dev split lacks %d type(s): %s.", len(lacking), name_some(lacking))


def coverage(corpus: Corpus, split: str) -> float:
    """The share of the split's triggers that a model of this corpus could find in raw text."""

    def words_of(triggers: np.ndarray) -> list[tuple[str, ...]]:
        own = (corpus.sentences[number].words[start:end] for number, start, end in triggers[:, :3].tolist())
        return [tuple(map(str.casefold, words)) for words in own]

    triggers = corpus.triggers(split)
    if corpus.tags:
        others = set(corpus.tags.other_words)
        found = [all(proposes(w, corpus.rule, others) for w in words) for words in words_of(triggers)]
    else:
        phrases = set(words_of(corpus.triggers("train")))
        found = [own in phrases if own[1:] else proposes(own[0], corpus.rule) for own in words_of(triggers)]
    return float((triggers[:, 4] * found).mean()) if found else 1.0


def warn_of_low_coverage(corpus: Corpus) -> None:
    if (missed := 1 - coverage(corpus, "test")) <= _NOTABLE_MISSES:
        return
    if corpus.tags:
        why = "They are parts of words, or hold a function word that no training trigger has, and are misses."
    else:
        why = "They are given to the model here, so scores are too high. Set data.candidates=tags."
    logger.warning("%.1f%% of the test triggers cannot be found in raw text. %s", 100 * missed, why)
