"""Hugging Face's datasets, in Parquet or in memory, whose tags are numbers with names in the features."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ced.data.readers.values import Record
from ced.errors import UserError, first_line


def read_parquet(path: Path, keeps_empty: bool = False) -> Iterator[Record]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            about = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            rows = (row for batch in file.iter_batches(batch_size=1024) for row in batch.to_pylist())
            yield from with_names(rows, about.get("info", {}).get("features", {}), keeps_empty)
    except OverflowError as error:
        raise UserError(f"{path}: a value cannot be read ({error}). Remove its column.") from None
    except (pa.ArrowException, ValueError) as error:
        raise UserError(
            f"{path}: this is no whole Parquet file ({first_line(error)}). Save it again."
        ) from None


def records_of(source: Iterable[Any], keeps_empty: bool = False) -> Iterable[Any]:
    """Return the rows of a `datasets.Dataset` or a pandas frame, and any other iterable unchanged."""
    if hasattr(source, "features") and hasattr(source, "with_format"):
        features = source.features.to_dict() if source.features else {}
        return with_names(source.with_format(None), features, keeps_empty)
    if hasattr(source, "columns") and hasattr(source, "to_json"):
        if len(set(source.columns)) < len(source.columns):
            raise UserError("two columns of the frame have the same name. Rename one.")
        try:
            rows = json.loads(source.to_json(orient="records", date_format="iso"))
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise UserError(
                f"a cell of the frame cannot be read ({first_line(error)}). Drop its column."
            ) from None
        return with_names(rows, {}, keeps_empty)
    return source


def with_names(rows: Iterable[Record], features: dict[str, Any], keeps_empty: bool) -> Iterator[Record]:
    """Replace each ClassLabel's number by its name. Empty cells are dropped unless `keeps_empty`."""
    names = {key: own for key, feature in features.items() if (own := _class_names(feature))}
    for row in rows:
        kept = ((key, value) for key, value in row.items() if keeps_empty or value is not None)
        yield {key: _named(value, names.get(key)) for key, value in kept}


def _class_names(feature: Any) -> dict[int, str] | None:
    match feature:
        case {"_type": "ClassLabel", "names": list(names)}:
            return dict(enumerate(names))
        case {"feature": inner} | [inner]:
            return _class_names(inner)
    return None


def _named(value: Any, names: dict[int, str] | None) -> Any:
    if names is None:
        return value
    return [_named(item, names) for item in value] if isinstance(value, list) else names.get(value, value)
