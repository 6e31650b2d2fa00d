"""Splitting raw text into sentences and words: by ICU's rules, and at the full stops that those miss."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, compress, pairwise
from types import ModuleType

from ced.data.invisible import visible, visible_with_offsets
from ced.data.sentence import READER_VERSION, WordSpan

# Unicode's rules serve all scripts. The second locale only adds English abbreviations that end no sentence.
_LOCALE, _WITH_ABBREVIATIONS = "en", "en@ss=standard"
_CHINESE_OR_JAPANESE = "\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01-\uff65\U00020000-\U0003ffff"
_SPACED_WORD = re.compile(f"[{_CHINESE_OR_JAPANESE}]|[^\\s{_CHINESE_OR_JAPANESE}]+")
_CHARACTER = re.compile(f"[{_CHINESE_OR_JAPANESE}]")
_CHARACTER_OR_REST = re.compile(f"[{_CHINESE_OR_JAPANESE}]|[^{_CHINESE_OR_JAPANESE}]+")
# ICU keeps "scalded.The", "war's" and "_shot_" whole. Beside a short part, as in "U.S", a mark belongs there.
_GLUE = re.compile(r"^_+|(?<!_)_++$|(?<=[^\W\d_]{3})[.:'’·]|[.:'’·](?=[^\W\d_]{3})")
# ASCII without this has no glue, and one search costs less than a look at each word.
_MAY_GLUE = re.compile(r"[_.:'](?:\S|(?<=_))")
# Text without punctuation is one sentence however long, and no encoder would read that as one.
_MAX_WORDS = 2000

# A start and an exclusive end, in characters.
Stretch = tuple[int, int]

_CLOSERS = "\"'”’»)\\]"
# No word, address or file name that matters here is longer, and the bound keeps the work linear.
_REACH = 60
_STOP = re.compile(rf"(?<=[\w{_CLOSERS}%])\.[{_CLOSERS}]{{0,3}}(?P<space>[ \t]+)?(?=[\"'“‘(]?[^\W\d_])")
_LETTERS = re.compile(r"[^\W\d_]+")
_WORD = re.compile(r"\w+")
# As in "roads.The" or "(roads).It's", and unlike an address, a path, or code such as "System.Out.print()".
_TWO_WORDS = re.compile(r"[^./\\@_=:]+\.[^./\\@_=(]+[.,;:!?\"'”’»)\]]*")
_ABBREVIATIONS = re.compile(
    "al|approx|apr|apt|assn|assoc|aug|ave|ca|capt|col?|conc|corp|dec|dept|dist|div|eds?|eg|eqs?|esp|esq|est"
    "|etc|excl|ext|feb|figs?|gen|govt?|hon|ibid|ie|incl?|inst|intl|jan|jul|jun|lieut|maj|max|messrs|min|misc"
    "|mme|nos?|nov|oct|op|oz|para|pres|prof|refs?|rep|resp|rev|sec|sen|sept?|ser|subsp|supt|temp|univ|var|viz"
    "|vols?"
    # A single letter, letters without a vowel as in "mr" and "ltd", and short parts as in "e.g" and "ph.d".
    r"|[^\W\d_]|[b-df-hj-np-tv-xz]+|(?:[^\W\d_]{1,2}\.)+[^\W\d_]{1,2}"
)
_ENDINGS = re.compile(
    "ai|biz|com|csv|docx?|edu|exe|gif|gov|html?|info|io|jpe?g|js|jsonl?|net|org|pdf|php|png|py|txt|xlsx?|xml"
    "|ya?ml|zip"
)
# These open a sentence even without a capital.
_OPENERS = {"he", "it", "she", "the", "then", "they", "we"}


def sentences_of(
    text: str, by_character: bool = False, version: int = READER_VERSION
) -> Iterator[tuple[list[Stretch], list[str]]]:
    """Yield each sentence's words as a model reads them: as places in the text, and as strings.

    `by_character` parts Chinese and Japanese words, so that a trigger need not be a word of ICU's dictionary.
    """
    for sentence in split_sentences(text, version):
        if not text.isascii() or _MAY_GLUE.search(text, sentence[0][0], sentence[-1][1]):
            sentence = [part for word in sentence for part in _unglued(text, *word)]
        if by_character and not text.isascii():
            sentence = [part.span() for word in sentence for part in _CHARACTER_OR_REST.finditer(text, *word)]
        for first in range(0, len(sentence), _MAX_WORDS):
            stretches = sentence[first : first + _MAX_WORDS]
            yield stretches, words_at(text, stretches, version)


def words_at(text: str, stretches: Iterable[Stretch], version: int = READER_VERSION) -> list[str]:
    """The words at these places, without hidden characters such as a soft hyphen."""
    words = [text[start:end] for start, end in stretches]
    if version == 1 or text.isascii():
        return words
    return [word if word.isascii() else visible(word) or word for word in words]


def _unglued(text: str, start: int, end: int) -> Iterable[Stretch]:
    if (word := text[start:end]).isalnum() or len(word) == 1:
        return [(start, end)]
    edges = {start + edge for mark in _GLUE.finditer(word) for edge in mark.span()}
    return pairwise(sorted({start, *edges, end}))


def split_sentences(text: str, version: int = READER_VERSION) -> Iterable[list[Stretch]]:
    """The words of each sentence of raw text. A line break ends a sentence."""
    if version == 1:
        return _words_by_icu(_sentences_by_icu(text))
    shown, offsets = visible_with_offsets(text)
    sentences = _words_by_icu(part for own in _sentences_by_icu(shown) for part in split_at_full_stops(own))
    if len(shown) == len(text):
        return sentences
    return ([(offsets[start], offsets[end - 1] + 1) for start, end in words] for words in sentences)


def _sentences_by_icu(text: str) -> Iterable[str]:
    # The abbreviations can only join sentences, and loading them takes fifty times as long as splitting one.
    sentences = list(_breakers().SentenceBreaker(text, _LOCALE))
    return _breakers().SentenceBreaker(text, _WITH_ABBREVIATIONS) if sentences[1:] else sentences


def _words_by_icu(sentences: Iterable[str]) -> Iterator[list[Stretch]]:
    start = 0
    for sentence in sentences:
        parts = list(_breakers().WordBreaker(sentence, _LOCALE))  # ICU's own offsets count an emoji twice.
        stretches = pairwise(accumulate(map(len, parts), initial=start))
        if words := list(compress(stretches, map(str.strip, parts))):
            yield words
        start += len(sentence)


@cache
def _breakers() -> ModuleType:
    from icu4py import breakers  # Loading ICU's data is needless for a tokenised corpus.

    return breakers


def split_at_spaces(text: str) -> list[Stretch]:
    """The words of text that is already tokenised. In Chinese and Japanese, each character is one."""
    return [word.span() for word in _SPACED_WORD.finditer(text)]


def is_split_by_character(words: Iterable[str]) -> bool:
    """Whether there is Chinese or Japanese among the words, and each of its characters is a word."""
    return {len(word) for word in words if _CHARACTER.search(word)} == {1}


def words_covering(words: Sequence[Stretch], stretch: Stretch) -> WordSpan:
    """The words that a stretch touches, or else the next one."""
    first = min(bisect_right(words, stretch[0], key=lambda word: word[1]), len(words) - 1)
    return WordSpan(first, max(first + 1, bisect_left(words, stretch[1], key=lambda word: word[0])))


def split_at_full_stops(sentence: str) -> list[str]:
    """Cut one of ICU's sentences at the ends that ICU missed. The parts add up to the sentence."""
    if sentence.find(".", 0, len(sentence.rstrip()) - 1) < 0:
        return [sentence]
    first = _WORD.search(sentence)
    # After a capital at the start, a small letter after a stop shows an abbreviation, as in "sp. nov".
    is_caseless = bool(first and first[0].isalpha() and first[0].islower()) or sentence.isupper()
    ends = []
    for stop in _STOP.finditer(sentence):
        before = sentence[max(0, stop.start() - _REACH) : stop.start()].split()[-1]
        after = sentence[stop.end() : stop.end() + _REACH].split()[0]
        if stop["space"]:
            is_end = is_caseless or (before.islower() and _LETTERS.findall(after)[0] in _OPENERS)
        else:
            is_end = _are_glued(before, after, is_caseless)
        if is_end and not _is_abbreviation(before):
            ends.append(stop.end())
    return [sentence[start:end] for start, end in pairwise([0, *ends, len(sentence)])]


def _are_glued(before: str, after: str, is_caseless: bool) -> bool:
    """Whether the stop between these stands between two sentences, and not within a name."""
    word = _LETTERS.findall(after)[0]
    opens = word.istitle() if word[1:] else word in "AI" and before[-1].islower() and not after[1:2].isdigit()
    # A country's domain, as in "repubblica.it", and many a file's ending have two letters.
    opens |= is_caseless and (len(word) > 2 or word.lower() in ("he", "we"))
    return opens and not _ENDINGS.fullmatch(word.lower()) and bool(_TWO_WORDS.fullmatch(f"{before}.{after}"))


def _is_abbreviation(before: str) -> bool:
    return bool(_ABBREVIATIONS.fullmatch(before.lstrip("\"'“‘«([").lower()))
