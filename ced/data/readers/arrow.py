"""Hugging Face's datasets, in Parquet, Arrow or memory, whose tags are numbers with names in the features."""

import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

from ced.data.readers.containers import Node
from ced.data.readers.hub import ClassNames
from ced.data.readers.values import Record
from ced.errors import UserError, first_line

ARROW_SUFFIXES = (".parquet", ".arrow", ".feather")


def read_columns(file: Node, keeps_empty: bool = False) -> Iterator[Record]:
    import pyarrow as pa

    try:
        with file.open() as stream:
            schema, batches = _batches(stream, is_parquet=file.suffix == ".parquet")
            about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
            rows = (row for batch in batches for row in batch.to_pylist())
            yield from _as_records(rows, about.get("info", {}).get("features", {}), keeps_empty)
    except OverflowError as error:
        raise UserError(f"{file.path}: a value cannot be read ({error}). Remove its column.") from None
    except (pa.ArrowException, ValueError, OSError) as error:
        kind = "Parquet" if file.suffix == ".parquet" else "Arrow"
        raise UserError(
            f"{file.path}: this is no whole {kind} file ({first_line(error)}). Save it again."
        ) from None


def _batches(stream: IO[bytes], is_parquet: bool) -> tuple[Any, Iterable[Any]]:
    """Return a file's schema and batches. `datasets` writes Arrow's stream format, and Feather the other."""
    from pyarrow import ipc, parquet

    if is_parquet:
        file = parquet.ParquetFile(stream)
        return file.schema_arrow, file.iter_batches(batch_size=1024, use_threads=False)
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    if is_file:
        file = ipc.open_file(stream)
        return file.schema, map(file.get_batch, range(file.num_record_batches))
    return (batches := ipc.open_stream(stream)).schema, batches


def records_of(source: Iterable[Any], keeps_empty: bool = False) -> Iterable[Any]:
    """Return the rows of a `datasets.Dataset` or a pandas frame, and any other iterable unchanged."""
    if hasattr(source, "features") and hasattr(source, "with_format"):
        features = source.features.to_dict() if source.features else {}
        return _as_records(source.with_format(None), features, keeps_empty)
    if hasattr(source, "columns") and hasattr(source, "to_json"):
        if len(set(source.columns)) < len(source.columns):
            raise UserError("two columns of the frame have the same name. Rename one.")
        try:
            rows = json.loads(source.to_json(orient="records", date_format="iso"))
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise UserError(
                f"a cell of the frame cannot be read ({first_line(error)}). Drop its column."
            ) from None
        return _as_records(rows, {}, keeps_empty)
    return source


def with_names(record: Any, names: ClassNames) -> Any:
    """Replace each ClassLabel's number by its name."""
    if not isinstance(record, dict):
        return record
    return record | {key: _named(record[key], own) for key, own in names.items() if key in record}


def _as_records(rows: Iterable[Record], features: dict[str, Any], keeps_empty: bool) -> Iterator[Record]:
    names = {key: own for key, feature in features.items() if (own := _class_names(feature))}
    for row in rows:
        yield with_names(
            {key: value for key, value in row.items() if keeps_empty or value is not None}, names
        )


def _class_names(feature: Any) -> dict[int, str] | None:
    match feature:
        case {"_type": "ClassLabel", "names": list(names)}:
            return dict(enumerate(names))
        case {"feature": inner} | [inner]:
            return _class_names(inner)
    return None


def _named(value: Any, names: dict[int, str]) -> Any:
    if isinstance(value, list):
        return [_named(item, names) for item in value]
    return names.get(value, value) if type(value) is int else value
