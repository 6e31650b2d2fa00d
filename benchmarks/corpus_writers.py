"""Writing one corpus in every format. A document is a list of (words, [(start, end, type), ...])."""

import csv
import json
from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from ced.training.verify.mini import window, write_lines

Labelled = tuple[list[str], list[tuple[int, int, str]]]
Documents = dict[str, list[Labelled]]


def characters(words: list[str], start: int, end: int, first: int = 0) -> list[int]:
    """Where these words stand once all are joined by spaces."""
    before = sum(len(word) + 1 for word in words[:start])
    return [first + before, first + before + len(" ".join(words[start:end]))]


def maven(path: Path, documents: Documents) -> Path:
    def events(sentences: list[Labelled]) -> Iterator[dict[str, Any]]:
        for number, (words, triggers) in enumerate(sentences):
            for start, end, name in reversed(triggers):
                quote = " ".join(words[start:end])
                yield {
                    "type": name,
                    "mention": [{"trigger_word": quote, "sent_id": number, "offset": [start, end]}],
                }

    records = (
        {
            "id": name,
            "content": [{"tokens": words} for words, _ in sentences],
            "events": list(events(sentences)),
        }
        for name, sentences in documents.items()
    )
    return write_lines(path.with_suffix(".jsonl"), records)


def textee(path: Path, documents: Documents, **extra: Any) -> Path:
    records = (
        window(words, *triggers, document=name) | extra
        for name, sentences in documents.items()
        for words, triggers in sentences
    )
    return write_lines(path.with_suffix(".json"), records)


def oneie(path: Path, documents: Documents) -> Path:
    return textee(path, documents, sent_id="s", pieces=["un", "##read"])


def omnievent(path: Path, documents: Documents) -> Path:
    def event(words: list[str], start: int, end: int, name: str) -> dict[str, Any]:
        trigger = {
            "id": 0,
            "trigger_word": " ".join(words[start:end]),
            "position": characters(words, start, end),
        }
        return {"type": name, "triggers": [trigger]}

    records = (
        {"id": name, "text": " ".join(words), "events": [event(words, *trigger) for trigger in triggers]}
        for name, sentences in documents.items()
        for words, triggers in sentences
    )
    return write_lines(path.with_suffix(".unified.jsonl"), records)


def dygie(path: Path, documents: Documents) -> Path:
    def record(name: str, sentences: list[Labelled]) -> dict[str, Any]:
        firsts = accumulate((len(words) for words, _ in sentences), initial=0)
        events = [
            [[[first + start, kind], [first, first, "Agent"]] for start, _, kind in triggers]
            for first, (_, triggers) in zip(firsts, sentences, strict=False)
        ]
        return {"doc_key": name, "sentences": [words for words, _ in sentences], "events": events}

    return write_lines(path.with_suffix(".json"), (record(*document) for document in documents.items()))


def bio_tags(words: list[str], triggers: list[tuple[int, int, str]]) -> list[str]:
    tags = ["O"] * len(words)
    for start, end, kind in triggers:
        tags[start:end] = [f"B-{kind}"] + [f"I-{kind}"] * (end - start - 1)
    return tags


def hugging_face(path: Path, documents: Documents) -> Path:
    records = (
        {"id": name, "tokens": words, "ner_tags": bio_tags(words, triggers)}
        for name, sentences in documents.items()
        for words, triggers in sentences
    )
    return write_lines(path.with_suffix(".jsonl"), records)


def conll(path: Path, documents: Documents) -> Path:
    lines = []
    for name, sentences in documents.items():
        lines.append(f"# doc_id = {name}")
        for words, triggers in sentences:
            lines += [*map("\t".join, zip(words, bio_tags(words, triggers), strict=True)), ""]
    path.with_suffix(".conll").write_text("\n".join(lines), "utf-8")
    return path.with_suffix(".conll")


def marked(documents: Documents) -> Iterator[tuple[str, str, list[tuple[int, int, str]]]]:
    """Each document's name, its text with a sentence on each line, and its triggers by character."""
    for name, sentences in documents.items():
        text, spans = "", []
        for words, triggers in sentences:
            for start, end, kind in triggers:
                first, last = characters(words, start, end, len(text))
                spans.append((first, last, kind))
            text += " ".join(words) + "\n"
        yield name, text, spans


def brat(path: Path, documents: Documents) -> Path:
    path.mkdir()
    for name, text, spans in marked(documents):
        lines = (
            f"E{n}\t{kind}:T{n}\nT{n}\t{kind} {start} {end}\t{text[start:end]}"
            for n, (start, end, kind) in enumerate(spans)
        )
        (path / f"{name}.txt").write_bytes(text.encode())
        (path / f"{name}.ann").write_text("\n".join(lines), "utf-8")
    return path


def label_studio(path: Path, documents: Documents) -> Path:
    def region(text: str, start: int, end: int, kind: str) -> dict[str, Any]:
        return {
            "type": "labels",
            "value": {"start": start, "end": end, "text": text[start:end], "labels": [kind]},
        }

    tasks = [
        {"id": name, "data": {"text": text}, "annotations": [{"result": [region(text, *s) for s in spans]}]}
        for name, text, spans in marked(documents)
    ]
    path.with_suffix(".json").write_text(json.dumps(tasks))
    return path.with_suffix(".json")


def doccano(path: Path, documents: Documents) -> Path:
    records = ({"id": name, "text": text, "label": spans} for name, text, spans in marked(documents))
    return write_lines(path.with_suffix(".jsonl"), records)


def prodigy(path: Path, documents: Documents) -> Path:
    records = (
        {
            "id": name,
            "text": text,
            "spans": [{"start": start, "end": end, "label": kind} for start, end, kind in spans],
            "answer": "accept",
        }
        for name, text, spans in marked(documents)
    )
    return write_lines(path.with_suffix(".jsonl"), records)


def spreadsheet(path: Path, documents: Documents) -> Path:
    rows: list[list[Any]] = [["id", "text", "trigger", "type", "start"]]
    for name, text, spans in marked(documents):
        rows += [[name, text, text[start:end], kind, start] for start, end, kind in spans] or [[name, text]]
    with path.with_suffix(".csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
    return path.with_suffix(".csv")


WRITERS: dict[str, Callable[[Path, Documents], Path]] = {
    "MAVEN": maven,
    "OmniEvent": omnievent,
    "TextEE": textee,
    "OneIE": oneie,
    "DyGIE++": dygie,
    "CoNLL BIO": conll,
    "brat": brat,
    "Label Studio": label_studio,
    "doccano": doccano,
    "Prodigy": prodigy,
    "Hugging Face": hugging_face,
    "spreadsheet": spreadsheet,
}
