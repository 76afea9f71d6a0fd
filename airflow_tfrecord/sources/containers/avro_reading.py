"""From Avro's blocks to Arrow batches that have the types of the file's schema."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import fastavro
import pyarrow as pa

from airflow_tfrecord.errors import BadInputError, DatasetError
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.schema.values import Room, to_array
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.sources.files.opening import open_file, reading_as
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import BATCH_BYTES, UNIT_BYTES
from airflow_tfrecord.sources.units import Unit

_SYNC_BYTES, _BUFFER_BYTES = 16, 1 << 20
# Python objects take many times the memory of their Arrow form.
_BATCH_VALUES = 200_000
_PLAIN = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.large_string(),
    "enum": pa.large_string(),
    "bytes": pa.large_binary(),
    "fixed": pa.large_binary(),
}
_LOGICAL = {
    "date": pa.date32(),
    "time-millis": pa.time64("us"),
    "time-micros": pa.time64("us"),
    "timestamp-millis": pa.timestamp("us", "UTC"),
    "timestamp-micros": pa.timestamp("us", "UTC"),
    "timestamp-nanos": pa.timestamp("ns", "UTC"),
    "local-timestamp-millis": pa.timestamp("us"),
    "local-timestamp-micros": pa.timestamp("us"),
    "local-timestamp-nanos": pa.timestamp("ns"),
}
_WIDER = {
    frozenset({pa.int32(), pa.int64()}): pa.int64(),
    frozenset({pa.float32(), pa.float64()}): pa.float64(),
}


class _NoArrowTypeError(Exception):
    """A type holds itself, or is a union of unlike types."""


class _Type(NamedTuple):
    """An Arrow type, and what makes a value fit for it, if it is not so already."""

    arrow: pa.DataType
    prepare: Callable[[Any], Any] | None = None

    def prepared(self, value: Any) -> Any:
        return value if value is None or self.prepare is None else self.prepare(value)


def block_starts(unit: Unit) -> list[int]:
    """Find a block every so often. Each starts after the random marker that ends the file's header."""
    with _opened(unit) as (file, _):
        file.seek(-_SYNC_BYTES, io.SEEK_CUR)
        marker, starts = file.read(_SYNC_BYTES), []
        for offset in range(file.tell() + UNIT_BYTES // 4, unit.files[0].size, UNIT_BYTES // 4):
            file.seek(offset)
            if (found := file.read(_BUFFER_BYTES).find(marker)) >= 0:
                starts.append(offset + found + _SYNC_BYTES)
    return starts


def read_rows(unit: Unit, wants: Needed) -> Iterator[Rows]:
    """Yield the wanted fields of the records in a unit's range of bytes."""
    with _opened(unit) as (file, blocks):
        schema = blocks.writer_schema
        if not isinstance(schema, dict) or schema["type"] != "record":
            raise BadInputError(f"{unit.path} holds single values, and not records with named fields.")
        named = dict(_named_types(schema))
        types = {f["name"]: _column_type(f["type"], named) for f in schema["fields"] if wants(f["name"])}
        file.seek(max(file.tell(), unit.start))
        count = 0
        for records in _batches(blocks, len(schema["fields"])):
            columns = {name: _column([r[name] for r in records], kind) for name, kind in types.items()}
            yield from Rows.of_columns(columns, Spelling(), range(count, count + len(records))).in_parts()
            count += len(records)


@contextmanager
def _opened(unit: Unit) -> Iterator[tuple[IO[bytes], Any]]:
    with reading_as("Avro", unit):
        try:
            file = io.BufferedReader(open_file(unit, unit.stop), _BUFFER_BYTES)
            yield file, fastavro.block_reader(file)
        except (DatasetError, MemoryError):
            raise
        except Exception as error:
            # fastavro and its codecs raise errors of many kinds.
            raise OSError(str(error) or "it is cut off or damaged") from None


def _batches(blocks: Any, width: int) -> Iterator[list[Any]]:
    records: list[Any] = []
    size = 0
    for block in blocks:
        each = (
            block.bytes_.getbuffer().nbytes // max(1, block.num_records)
            + width * BATCH_BYTES // _BATCH_VALUES
        )
        for record in block:
            records.append(record)
            size += each
            if size >= BATCH_BYTES:
                yield records
                records, size = [], 0
    if records:
        yield records


def _column(values: list[Any], kind: _Type | None) -> pa.Array:
    if kind is None:
        return to_array(values, Room())
    return pa.array(list(map(kind.prepared, values)) if kind.prepare else values, kind.arrow)


def _column_type(schema: Any, named: dict[str, Any]) -> _Type | None:
    """Return None where only the values can tell, as they do for JSON."""
    try:
        return _type_of(schema, named)
    except _NoArrowTypeError:
        return None


def _named_types(schema: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(schema, list):
        for branch in schema:
            yield from _named_types(branch)
    elif isinstance(schema, dict):
        if "name" in schema:
            yield schema["name"], schema
        inner = [field["type"] for field in schema.get("fields", ())]
        yield from _named_types([*inner, schema.get("items"), schema.get("values")])


def _type_of(schema: Any, named: dict[str, Any]) -> _Type:
    if isinstance(schema, str):
        if schema not in _PLAIN and schema not in named:
            raise _NoArrowTypeError
        return _Type(_PLAIN[schema]) if schema in _PLAIN else _type_of(named[schema], named)
    if isinstance(schema, list):
        branches = [_type_of(branch, named) for branch in schema if branch != "null"]
        if not branches[1:]:
            return branches[0] if branches else _Type(pa.null())
        if wider := _WIDER.get(frozenset(branch.arrow for branch in branches)):
            return _Type(wider)
        raise _NoArrowTypeError
    kind, logical = schema["type"], schema.get("logicalType")
    if logical == "decimal":
        decimal = pa.decimal128 if schema["precision"] <= 38 else pa.decimal256
        return _Type(decimal(schema["precision"], schema.get("scale", 0)))
    if logical == "uuid" and kind == "string":
        return _Type(pa.large_string(), str)
    if logical in _LOGICAL and kind in ("int", "long"):
        return _Type(_LOGICAL[logical])
    if kind == "array":
        item = _type_of(schema["items"], named)
        return _Type(
            pa.large_list(item.arrow), item.prepare and (lambda items: list(map(item.prepared, items)))
        )
    if kind == "map":
        # As a list of pairs, which is what a Parquet file's map becomes.
        value = _type_of(schema["values"], named)
        pairs = pa.large_list(pa.struct({"key": pa.large_string(), "value": value.arrow}))
        return _Type(pairs, lambda items: [(key, value.prepared(item)) for key, item in items.items()])
    if kind != "record":
        return _type_of(kind, named)
    others = {name: each for name, each in named.items() if name != schema["name"]}
    fields = {field["name"]: _type_of(field["type"], others) for field in schema["fields"]}
    arrow = pa.struct({name: field.arrow for name, field in fields.items()})
    if not any(field.prepare for field in fields.values()):
        return _Type(arrow)
    return _Type(arrow, lambda record: {name: field.prepared(record[name]) for name, field in fields.items()})
