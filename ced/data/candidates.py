"""Which spans of a sentence are put to the classifier as non-events."""

from collections.abc import Container

from ced.data.sentence import MAX_TRIGGER_WORDS, Sentence, WordSpan

RULES = {
    "listed": "the gold triggers and the corpus's own negatives",
    "content_words": "the gold triggers and every other word with a letter, English function words aside",
    "all_words": "the gold triggers and every other word",
    "tags": "the words of the raw text, which are tagged: content words, and others that occur in triggers",
}

_DETERMINERS = "a an the this that these those no"
_PRONOUNS = "i you he she it we they him her them my your his its our their 's there"
_RELATIVES = "who whom whose which when where"
_AUXILIARIES = "am is are was were be been being can could may might shall should will would not"
_PREPOSITIONS = (
    "of in on at to for from by with into onto about against between through during before after over under"
)
_CONNECTIVES = "and or but nor as than while then also"
FUNCTION_WORDS = frozenset(
    f"{_DETERMINERS} {_PRONOUNS} {_RELATIVES} {_AUXILIARIES} {_PREPOSITIONS} {_CONNECTIVES}".split()
)


def scoring_note(rule: str) -> str:
    """Return the sentence that is printed beside a score, to say which kind of score it is."""
    if rule == "tags":
        return "Scores are from raw text, as `ced predict` reads it."
    return (
        f"Scores follow the papers' protocol, and may not hold on raw text: the candidates are {RULES[rule]}."
    )


def negative_spans(sentence: Sentence, rule: str) -> list[WordSpan]:
    spans = _by_rule(sentence, rule)
    return spans + [span for span in sentence.denied if span not in spans]


def _by_rule(sentence: Sentence, rule: str) -> list[WordSpan]:
    gold = {trigger.span for trigger in sentence.triggers}
    if rule == "listed":
        listed = [span for span in sentence.negatives or () if span not in gold]
        return listed + _in_place_of_left_out(sentence, [*gold, *listed])
    in_trigger = {index for span in gold for index in range(span.start, span.end)}
    return [
        WordSpan(index, index + 1)
        for index, word in enumerate(sentence.words)
        if index not in in_trigger and proposes(word, rule)
    ]


def _in_place_of_left_out(sentence: Sentence, candidates: list[WordSpan]) -> list[WordSpan]:
    """Return the left-out types' triggers as negatives, unless they overlap another candidate."""
    if not sentence.left_out or sentence.negatives is None:
        return []
    taken = {index for span in candidates for index in range(*span)}
    spans = {span for span, _ in sentence.left_out if span.end - span.start <= MAX_TRIGGER_WORDS}
    return [span for span in sorted(spans) if taken.isdisjoint(range(*span))]


def proposes(word: str, rule: str, other_words: Container[str] = ()) -> bool:
    """Say whether a word of raw text is a candidate. Under `listed`, the content words are.

    `other_words` are those that a tagger reads besides, in lower case.
    """
    if word.casefold() in other_words:
        return True
    return rule == "all_words" or (word.lower() not in FUNCTION_WORDS and any(map(str.isalpha, word)))
