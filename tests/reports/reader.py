"""Reading a report back."""

import csv
import io

import ced
from ced.reports.contents import sections
from ced.reports.reading import read_runs


def table(*folders, name="scores"):
    return list(csv.DictReader(io.StringIO(ced.report(*folders, format="csv", only=[name]))))


def columns(rows, *headings):
    return [tuple(row.get(heading, "") for heading in headings) for row in rows]


def prose(*folders, **options):
    return " ".join(ced.report(*folders, **options).split())


def parts(folder, name):
    return [part for section in sections(read_runs([folder]), [name]) for _, part in section.parts]


def sentence(number, words, *spans):
    """Each span is (word, gold, predicted)."""
    found = [{"start": n, "end": n + 1, "gold": gold, "predicted": answer} for n, gold, answer in spans]
    return {"sentence": number, "words": words.split(), "spans": found}
