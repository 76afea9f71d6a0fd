"""One state of a table, in the terms that Delta and Iceberg share."""

import base64
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyarrow as pa

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.storage.location import Location

# Each field of a table's schema says in its metadata how a data file knows it.
FIELD_ID, NAMES, DEFAULT = b"PARQUET:field_id", b"names", b"default"
# A column that cannot be read has the reason there, and stops only a build that reads it.
REFUSAL = b"refusal"
LEAVE_OUT = "Leave it out of the source's columns, or read it with sources.SQL, through an engine that can"


class Deletes(msgspec.Struct, frozen=True, omit_defaults=True):
    """
    Says which of a data file's rows are deleted.

    :param url: A file of deletion vectors, or else a Parquet file that lists rows of several data files.
    :param offset: Where the vector starts.
    :param inline: A vector that has no file, in base64.
    :param listed_as: The data file's name in that list.
    """

    url: str = ""
    offset: int | None = None
    inline: str = ""
    listed_as: str = ""


class FileDetail(msgspec.Struct, frozen=True, omit_defaults=True):
    """What only the table knows of a data file: its partition's ``values``, packed, and its ``deletes``."""

    values: dict[str, str] = {}
    deletes: list[Deletes] = []


@dataclass(frozen=True)
class Snapshot:
    """
    A table's ``files`` by their URLs.

    :param pinned: Names the snapshot, for the manifest.
    :param has_own_names: Whether any file may know a column by another name, or have one that is gone.
    """

    root: Location
    schema: pa.Schema
    files: dict[str, FileDetail]
    pinned: dict[str, Any]
    has_own_names: bool
    notes: list[str] = field(default_factory=list)


def table_field(
    name: str, kind: pa.DataType, field_id: int | None, names: Sequence[str] | None, default: Any = None
) -> pa.Field:
    """Make a field that files know by its id or, if they have no ids, by one of some ``names``."""
    metadata = {} if field_id is None else {FIELD_ID: str(field_id)}
    metadata |= {} if names is None else {NAMES: json.dumps(list(names))}
    metadata |= {} if default is None else {DEFAULT: packed(default, kind)}
    return pa.field(name, kind, metadata=metadata)


def with_refusals(schema: pa.Schema, reasons: Mapping[str, object]) -> pa.Schema:
    """Mark the columns that cannot be read."""
    return pa.schema(
        [
            f.with_metadata(f.metadata | {REFUSAL: str(reasons[f.name])}) if f.name in reasons else f
            for f in schema
        ]
    )


def packed(value: Any, kind: pa.DataType) -> str:
    """Turn a value of any type into text."""
    return base64.b64encode(pa.record_batch({"": pa.array([value], kind)}).serialize()).decode()


def unpacked(text: str | bytes, kind: pa.DataType) -> pa.Scalar:
    """Turn it back."""
    return pa.ipc.read_record_batch(pa.py_buffer(base64.b64decode(text)), pa.schema({"": kind}))[0][0]


def packed_values(values: Mapping[str, Any], schema: pa.Schema) -> dict[str, str]:
    """Pack the values of some of a table's columns."""
    return {name: packed(value, schema.field(name).type) for name, value in sorted(values.items())}


def location_of(url: str, conn_id: str | None) -> Location:
    """Read a URL as Hadoop spells it."""
    return Location.parse(re.sub(r"^s3[an]:", "s3:", re.sub(r"^file:/+", "/", url)), conn_id)


def unsupported(table: object, feature: str, mend: str = "") -> BadInputError:
    """Refuse a table by the name of its feature."""
    return BadInputError(
        f"The table {table} uses {feature}, which cannot be read here. "
        f"{mend or 'Read it with sources.SQL, through an engine that can'}."
    )
