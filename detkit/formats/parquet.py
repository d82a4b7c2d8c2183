"""Parquet, with a row for each box, or a row for each image as on the Hugging Face Hub."""

import io
from collections.abc import Iterator, Mapping
from typing import Any

from detkit._core.errors import InputError, blaming
from detkit._core.files import MAX_FILE_BYTES
from detkit.formats import huggingface
from detkit.formats.annotations import Annotations
from detkit.formats.array_columns import ArrayColumns
from detkit.formats.format import DETECTIONS, TRUTH, Format, Request
from detkit.formats.named_columns import detection_columns, read_columns
from detkit.formats.parsing.json_documents import parse_json
from detkit.formats.sources import Entry
from detkit.tables import Detections
from detkit.tables.ids import Id

MAX_ROWS = 10**8
OF_AN_IMAGE = ("image_id", "file_name", "image.path", "width", "height", "objects")


def recognize(request: Request) -> bool:
    return request.files[0].start(4) == b"PAR1"


def _pyarrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError("Parquet needs the library pyarrow: pip install pyarrow") from None
    return pyarrow


def read(request: Request) -> Annotations:
    arrow = _pyarrow()
    try:
        table = arrow.concat_tables([_table(file) for file in request.files])
        if "objects" in table.column_names and request.is_truth:
            return huggingface.annotations_of(
                list(map(_with_name, table.to_pylist())), request, _names(table, request)
            )
        columns = {name: table[name].to_numpy() for name in table.column_names}
    except (arrow.ArrowException, KeyError, UnicodeError) as error:
        raise InputError(f"not valid Parquet: {error}") from None
    return read_columns(
        ArrayColumns(columns), request.is_truth, request.class_field, request.split, request.remarks
    )


def _table(file: Entry) -> Any:
    """Without the images' own bytes, which are most of a data set."""
    with blaming(file.name), file.opened() as (stream, _):
        parquet = _pyarrow().parquet.ParquetFile(stream)
        groups = map(parquet.metadata.row_group, range(parquet.metadata.num_row_groups))
        if (
            parquet.metadata.num_rows > MAX_ROWS
            or sum(each.total_byte_size for each in groups) > 2 * MAX_FILE_BYTES
        ):
            raise InputError(f"the limits are {MAX_ROWS:,} rows, and 8 GiB unpacked")
        is_nested = "objects" in parquet.schema_arrow.names
        return parquet.read(columns=list(OF_AN_IMAGE) if is_nested else None)


def _with_name(row: dict[str, Any]) -> dict[str, Any]:
    path = row["image"].get("path") if isinstance(row.get("image"), dict) else None
    return row | {"file_name": row.get("file_name") or path}


def _names(table: Any, request: Request) -> dict[Id, str] | None:
    """Those of the objects' ClassLabel, which `datasets` keeps among the file's metadata."""
    about = parse_json((table.schema.metadata or {}).get(b"huggingface", b"{}"))
    for key in ("info", "features", "objects"):
        about = about.get(key, {}) if isinstance(about, dict) else {}

    def inner(feature: Any) -> dict[str, Any]:
        feature = feature[0] if isinstance(feature, list) and feature else feature
        return (
            inner(feature["feature"])
            if "feature" in feature
            else feature
            if isinstance(feature, dict)
            else {}
        )

    objects = inner(about)
    field = next(
        (each for each in (request.class_field, *huggingface.CLASS_KEYS) if each in objects), None
    )
    names = inner(objects[field]).get("names") if field else None
    return dict(enumerate(map(str, names))) if names else None


def write_detections(found: Detections, file_names: Mapping[Id, str]) -> Iterator[bytes]:
    arrow, file = _pyarrow(), io.BytesIO()
    arrow.parquet.write_table(arrow.table(detection_columns(found, file_names)), file)
    yield file.getvalue()


FORMAT = Format(
    "parquet",
    "Parquet",
    (TRUTH, DETECTIONS),
    (".parquet",),
    recognize,
    read,
    write_detections=write_detections,
)
