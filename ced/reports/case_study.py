"""ESCO's case study: where two runs disagree on the test split, and which types they confuse."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from ced.console import show_value
from ced.reports import run_files
from ced.reports.comparison import Comparison
from ced.reports.document import Quote, Row, Table, counted
from ced.reports.run_info import FinishedRun

_EXAMPLES = _PAIRS = 10
_WORDS_EACH_SIDE = 10
_NO_EVENT = "(no event)"

# The sentence's number, the first word, the end, and the gold type: one span can have two.
_Place = tuple[int, int, int, str | None]


@dataclass(frozen=True)
class _Disagreement:
    place: _Place
    first: str | None
    second: str | None


def disagreements(comparison: Comparison) -> Iterator[Table]:
    if len(runs := _runs(comparison)) < 2:
        return
    words: dict[int, list[str]] = {}
    answers: list[dict[_Place, str | None]] = []
    for _, run in runs:
        sentences = run_files.predictions(run)
        words |= {sentence.sentence: sentence.words for sentence in sentences}
        answers.append(
            {(s.sentence, p.start, p.end, p.gold): p.predicted for s in sentences for p in s.spans}
        )
    first, second = answers
    # A span that a run's file leaves out is one where it rightly saw no event.
    places = sorted(first | second, key=lambda place: place[:3])
    found = [_Disagreement(p, first.get(p), second.get(p)) for p in places if first.get(p) != second.get(p)]
    for_first = [case for case in found if case.first == case.place[3]]
    for_second = [case for case in found if case.second == case.place[3]]
    for_neither = [case for case in found if case.place[3] not in (case.first, case.second)]
    in_turn = [c for pair in zip_longest(_varied(for_first), _varied(for_second)) for c in pair if c]
    rows: list[Row] = [
        {
            "sentence": _quote(words[case.place[0]], *case.place[1:3]),
            "gold": case.place[3] or _NO_EVENT,
            "run A": case.first or _NO_EVENT,
            "run B": case.second or _NO_EVENT,
        }
        for case in [*in_turn, *_varied(for_neither)][:_EXAMPLES]
    ]
    counts = (
        f"They differ on {counted(len(found), 'test span')} after the last task. A is right on "
        f"{len(for_first):,}, B on {len(for_second):,}, and neither on {len(for_neither):,}."
    )
    choice = " The rows are the first cases of each gold type, taken in turn from A's and B's wins." * bool(
        rows
    )
    yield Table("Test sentences on which two runs disagree", rows, [_key(runs), counts + choice])


def confusions(comparison: Comparison) -> Iterator[Table]:
    if not (runs := _runs(comparison)):
        return
    errors = {
        letter: Counter(
            (span.gold, span.predicted)
            for sentence in run_files.predictions(run)
            for span in sentence.spans
            if span.gold != span.predicted
        )
        for letter, (_, run) in zip("AB", runs, strict=False)
    }
    pairs = [pair for pair, _ in sum(errors.values(), Counter()).most_common() if None not in pair]
    rows: list[Row] = [
        {"gold": gold, "predicted": predicted}
        | {f"run {k}": made[gold, predicted] for k, made in errors.items()}
        for gold, predicted in pairs[:_PAIRS]
    ]
    notes = [_key(runs)]
    for letter, made in errors.items():
        missed = sum(count for (_, predicted), count in made.items() if predicted is None)
        invented = sum(count for (gold, _), count in made.items() if gold is None)
        notes.append(
            f"{letter} gives {counted(made.total() - missed - invented, 'mention')} the wrong type, misses "
            f"{missed:,}, and finds {invented:,} where there is none."
        )
    yield Table("The most confused types", rows, notes)


def _runs(comparison: Comparison) -> list[tuple[str, FinishedRun]]:
    """A run of each of the two leading settings, or two runs of the only setting."""
    if len(comparison.scored) == 1:
        (only,) = comparison.scored
        return [(only.name, run) for run in only.finished.values()][:2]
    return [(setting.name, run) for setting, run in comparison.featured(2)]


def _key(runs: list[tuple[str, FinishedRun]]) -> str:
    return " ".join(
        f"{letter} is {name}, in order {show_value(run.result.config.tasks.order)} with seed "
        f"{run.result.config.seed}."
        for letter, (name, run) in zip("AB", runs, strict=False)
    )


def _varied(cases: list[_Disagreement]) -> list[_Disagreement]:
    """The first case of each gold type, with no two from one sentence."""
    by_type: dict[str | None, _Disagreement] = {}
    sentences = set()
    for case in cases:
        if case.place[3] not in by_type and case.place[0] not in sentences:
            by_type[case.place[3]] = case
            sentences.add(case.place[0])
    return list(by_type.values())


def _quote(words: list[str], start: int, end: int) -> Quote:
    first, last = max(0, start - _WORDS_EACH_SIDE), end + _WORDS_EACH_SIDE
    before = ["..."] * (first > 0) + words[first:start]
    after = words[end:last] + ["..."] * (last < len(words))
    return Quote(" ".join(before), " ".join(words[start:end]), " ".join(after))
