"""Whether a frozen encoder finds triggers better when it also reads the sentences before and after.

    python -m benchmarks.sentence_context CORPUS OUT [key=value ...]

It writes the corpus twice, with the same candidates, and sweeps `retain` over the two. The corpus's documents
must be running text.
"""

import json
import sys
from itertools import groupby
from pathlib import Path

import ced
from ced.data.candidates import negative_spans
from ced.data.readers.flaws import Findings
from ced.data.sentence import Sentence, WordSpan
from ced.data.splits import read_splits
from ced.files import Json


def record(sentences: list[Sentence], number: int, reach: int) -> Json:
    """One sentence in MAVEN's format, with the words of `reach` others on each side of it."""
    own, before = sentences[number], sentences[max(0, number - reach) : number]
    shift = sum(len(sentence.words) for sentence in before)
    words = [
        word for sentence in (*before, *sentences[number : number + 1 + reach]) for word in sentence.words
    ]

    def place(span: WordSpan) -> Json:
        return {"sent_id": 0, "offset": [span.start + shift, span.end + shift]}

    return {
        "id": f"{own.document}-{number}",
        "content": [{"tokens": words}],
        "events": [{"type": name, "mention": [place(span)]} for span, name in own.triggers],
        "negative_triggers": list(map(place, negative_spans(own, "content_words"))),
    }


def main() -> None:
    corpus, out, *overrides = sys.argv[1:]
    folders = [Path(out, f"reach-{reach}") for reach in (0, 1)]
    for split, sentences in read_splits(Path(corpus), Findings())[0].items():
        documents = [list(own) for _, own in groupby(sentences, lambda sentence: sentence.document)]
        for reach, folder in enumerate(folders):
            folder.mkdir(parents=True, exist_ok=True)
            records = (record(own, number, reach) for own in documents for number in range(len(own)))
            (folder / f"{split}.jsonl").write_text("".join(json.dumps(own) + "\n" for own in records))
    base = {"method": "retain", "tasks.groups": 1, "wandb.mode": "disabled"}
    sweep = {"base": base, "max_concurrent": 1, "grid": {"data.path": folders}}
    for trial in ced.sweep(sweep, overrides, out=Path(out, "sweep"))["trials"]:
        print(f"{trial['name']}: dev F1 {trial['dev_f1'][-1]:.2f}, test F1 {trial['test_f1'][-1]:.2f}")


if __name__ == "__main__":
    main()
