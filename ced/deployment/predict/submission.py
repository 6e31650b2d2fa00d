"""MAVEN's leaderboard file: a zipped results.jsonl with a type's number for each listed candidate."""

import json
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

from ced.data.corpus import name_some
from ced.data.readers.discovery import corpus_files
from ced.data.readers.flaws import Findings
from ced.data.readers.records import open_records
from ced.data.readers.research import MavenTest, parse_maven_test
from ced.deployment.predict.classifier import Classifier
from ced.errors import UserError
from ced.files import replacing

_NO_EVENT = 0


def read_test_file(path: Path, out: Path) -> list[MavenTest]:
    if not out.parent.is_dir() or (out.exists() and not is_zipfile(out)):
        raise UserError(f"{out} cannot take the submission. Name a .zip file in a folder that exists.")
    findings, documents = Findings(), []
    for file in corpus_files(path, needed="test")["test"].files:
        for line, record in open_records(file, findings) or ():
            with findings.at(file.path, line):
                documents.append(parse_maven_test(record))
    if not documents:
        raise UserError(f"{path} holds no document. Give MAVEN's test.jsonl.")
    return documents


def write_submission(classifier: Classifier, documents: list[MavenTest], out: Path) -> None:
    numbers = classifier.type_ids
    if lacking := [name for name in classifier.types if numbers[name] is None]:
        raise UserError(
            f"the model has no MAVEN type_id for {name_some(lacking)}. Train it on MAVEN's own files."
        )
    predictions: list[list[dict]] = [[] for _ in documents]
    inputs = (
        ((own, [name for name, _ in candidates]), words, [span for _, span in candidates])
        for own, document in zip(predictions, documents, strict=True)
        for words, candidates in document.sentences
    )
    for (own, names), answers in classifier.classify(inputs):
        for name, prediction in zip(names, answers, strict=True):
            own.append({"id": name, "type_id": numbers[prediction.type] if prediction.type else _NO_EVENT})

    lines = (
        {"id": document.id, "predictions": own} for document, own in zip(documents, predictions, strict=True)
    )
    with replacing(out) as partial, ZipFile(partial, "w", ZIP_DEFLATED) as archive:
        archive.writestr("results.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
