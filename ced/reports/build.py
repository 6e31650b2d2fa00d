"""A report from start to end: check the request, read, build, and write."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from ced.data.loading import without_collection
from ced.errors import UserError, short_repr, suggestion
from ced.files import write_bytes
from ced.reports.contents import FIGURES, TABLES, sections
from ced.reports.document import Figure, ReportSection
from ced.reports.figures.canvas import IMAGE_FORMATS, image
from ced.reports.formats import FORMATS, SUFFIXES
from ced.reports.layout import with_caption, with_columns
from ced.reports.reading import read_runs
from ced.reports.row_labels import Label

logger = logging.getLogger(__name__)

_SUFFIXES_OF_RUNS = (".json", ".jsonl", ".safetensors")


@without_collection()
def make_report(
    folders: Sequence[str | os.PathLike[str]],
    format: str | None,
    out: Path | None,
    only: Sequence[str],
    figures: Path | None,
    figure_format: str,
    *,
    labels: Sequence[Label],
    columns: Sequence[str],
    caption: str | None,
    label: str | None,
    rare_below: int | None,
    against: str | None,
) -> str:
    format = _format_of(out) if format is None or (isinstance(format, str) and not format) else format
    _require_among("format", format, list(FORMATS))
    _require_among("figure format", figure_format, IMAGE_FORMATS)
    names = _names(only, format, draws=format == "html" or figures is not None)
    if out and (out.suffix in _SUFFIXES_OF_RUNS or (out.exists() and not out.is_file())):
        raise UserError(
            f"{out} cannot take a report, as it is a folder or is named like a run's file. "
            "Give --out a file such as report.html."
        )
    if figures and figures.exists() and not figures.is_dir():
        raise UserError(f"{figures} is a file. Give --figures a folder.")
    if (caption or label) and format != "latex":
        raise UserError("--caption and --label are for LaTeX. Give --format latex, or --out a .tex file.")
    tables = [name for name in dict.fromkeys(names) if name in TABLES]
    if columns and len(tables) != 1 and "scores" not in tables:
        raise UserError("--columns chooses the columns of one table. Name that table with --only.")

    content = sections(read_runs(folders), names, labels, rare_below, against)
    content = with_columns(content, format, tables[0] if len(tables) == 1 else "scores", columns)
    content = with_caption(content, caption, label)
    text = FORMATS[format](content)
    if figures:
        _write_figures(content, figures, figure_format)
    if out:
        _write(out, text.encode())
    return text


def _format_of(out: Path | None) -> str:
    if out and out.suffix.lower() not in SUFFIXES:
        raise UserError(
            f"{out} names no format. End it in one of {', '.join(SUFFIXES)}, or give --format. "
            "For image files, give --figures a folder."
        )
    return SUFFIXES[out.suffix.lower()] if out else "terminal"


def _names(only: Sequence[str], format: str, draws: bool) -> list[str]:
    for name in only:
        _require_among("part", name, [*TABLES, *FIGURES])
        if name in FIGURES and not draws:
            raise UserError(f"{name} is a figure. Give --figures a folder, or use --format html.")
    names = list(only) or [*(["scores"] if format == "csv" else TABLES), *(FIGURES if draws else [])]
    if format == "csv" and len(set(names).intersection(TABLES)) > 1:
        raise UserError("a CSV file holds one kind of table. Give --only once.")
    return names


def _require_among(kind: str, word: str, known: Sequence[str]) -> None:
    if not (isinstance(word, str) and word in known):
        nearest = suggestion(word, known) if isinstance(word, str) else ""
        raise UserError(f"there is no {kind} {short_repr(word)}.{nearest} Choose from {', '.join(known)}.")


def _write_figures(content: list[ReportSection], folder: Path, format: str) -> None:
    """Write each figure. With several comparisons, a file's name begins with its section's number."""
    is_numbered, written = sum(bool(section.shared) for section in content) > 1, 0
    for number, section in enumerate(content, start=1):
        for name, part in section.parts:
            if isinstance(part, Figure):
                _write(folder / (f"{number}-" * is_numbered + f"{name}.{format}"), image(part, format))
                written += 1
    if not written:
        logger.warning("These runs have too little data for the figures, so %s was not written.", folder)


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, content)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UserError(f"{path} cannot be written: {error.strerror}. Choose another place.") from None
    logger.info("Wrote %s", path)
