"""The Arrow types of an Avro schema's columns, and how to decode them."""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple
from uuid import UUID

import pyarrow as pa
from fastavro import parse_schema

from airflow_tfrecord.schema.values import Room, to_array

# In a union of several records, the field that says which one a value is.
_BRANCH = "avro_type"
_MOST_DIGITS = 76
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
    "time-millis": pa.time32("ms"),
    "time-micros": pa.time64("us"),
    "timestamp-millis": pa.timestamp("ms", "UTC"),
    "timestamp-micros": pa.timestamp("us", "UTC"),
    "timestamp-nanos": pa.timestamp("ns", "UTC"),
    "local-timestamp-millis": pa.timestamp("ms"),
    "local-timestamp-micros": pa.timestamp("us"),
    "local-timestamp-nanos": pa.timestamp("ns"),
}
_WIDER = {
    frozenset({pa.int32(), pa.int64()}): pa.int64(),
    frozenset({pa.float32(), pa.float64()}): pa.float64(),
}


class _NoArrowTypeError(Exception):
    """A type holds itself, is a union of unlike types, or has more digits than Arrow takes."""


class _Type(NamedTuple):
    """An Arrow type, and what makes a value fit for it, if it is not so already."""

    arrow: pa.DataType
    prepare: Callable[[Any], Any] | None = None

    def prepared(self, value: Any) -> Any:
        return value if value is None or self.prepare is None else self.prepare(value)


class Columns:
    """The fields of a file's records that are ``wanted``."""

    def __init__(self, schema: dict[str, Any], wanted: Container[str]) -> None:
        parsed: Any = parse_schema(schema)
        self._schema, named = schema, dict(_named_types(parsed))
        self._types = {
            f["name"]: _column_type(f["type"], named) for f in parsed["fields"] if f["name"] in wanted
        }
        by_value = [f["type"] for f in parsed["fields"] if self._types.get(f["name"], True) is None]
        self._converted = set(map(_short, _names_used(by_value, named)))
        short = Counter(map(_short, named))
        self._branches = {name: name if short[_short(name)] > 1 else _short(name) for name in named}

    @property
    def names_records(self) -> bool:
        """Whether the records of a union have to come with their names."""
        return None in self._types.values()

    @property
    def schema(self) -> dict[str, Any]:
        """The schema without the logical types that Python need not convert, and fails to for many values."""
        fields = []
        for field in self._schema["fields"]:
            is_read = field["name"] in self._types
            is_by_value = is_read and self._types[field["name"]] is None
            dropped = _LOGICAL if is_read else (*_LOGICAL, "decimal", "uuid", "duration")
            fields.append(field if is_by_value else field | {"type": self._without(field["type"], dropped)})
        return self._schema | {"fields": fields}

    def of(self, records: list[Any]) -> dict[str, pa.Array]:
        """Make columns of decoded records."""
        return {
            name: _column([record[name] for record in records], kind, self._branches)
            for name, kind in self._types.items()
        }

    def _without(self, schema: Any, dropped: Container[str]) -> Any:
        if isinstance(schema, list):
            return [self._without(each, dropped) for each in schema]
        if not isinstance(schema, dict):
            return schema
        if "name" in schema:
            # Any other column may have this type too.
            dropped = () if _short(schema["name"]) in self._converted else _LOGICAL
        return {
            key: self._without(each, dropped) if key in ("type", "items", "values") else each
            for key, each in schema.items()
            if key != "logicalType" or each not in dropped
        } | (
            {"fields": [f | {"type": self._without(f["type"], dropped)} for f in schema["fields"]]}
            if "fields" in schema
            else {}
        )


def _column(values: list[Any], kind: _Type | None, branches: dict[str, str]) -> pa.Array:
    if kind is None:
        return to_array(_with_branches(values, branches), Room())
    return pa.array(list(map(kind.prepared, values)) if kind.prepare else values, kind.arrow)


def _with_branches(value: Any, branches: dict[str, str]) -> Any:
    """Give each record of a union its name, as two of them may have the same fields."""
    if isinstance(value, tuple) and len(value) == 2:
        own = _with_branches(value[1], branches)
        return {_BRANCH: branches[value[0]]} | own if isinstance(own, dict) else own
    if isinstance(value, dict):
        return {name: _with_branches(item, branches) for name, item in value.items()}
    return [_with_branches(item, branches) for item in value] if isinstance(value, list) else value


def _short(name: str) -> str:
    return name.rpartition(".")[2]


def _names_used(schemas: list[Any], named: dict[str, Any]) -> set[str]:
    """Return the named types that these define or refer to, at any depth."""
    found, left = set[str](), list(schemas)
    while left:
        schema = left.pop()
        if isinstance(schema, list):
            left += schema
        elif isinstance(schema, dict):
            left += [schema.get(key) for key in ("name", "items", "values")]
        elif schema in named and schema not in found:
            found.add(schema)
            left += [field["type"] for field in named[schema].get("fields", ())]
    return found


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
        if schema["precision"] > _MOST_DIGITS:
            raise _NoArrowTypeError
        decimal = pa.decimal128 if schema["precision"] <= 38 else pa.decimal256
        return _Type(decimal(schema["precision"], schema.get("scale", 0)))
    if logical == "uuid" and kind == "string":
        return _Type(pa.large_string(), str)
    if logical == "uuid" and schema.get("size") == 16:
        return _Type(
            pa.large_string(), lambda value: str(UUID(bytes=value) if isinstance(value, bytes) else value)
        )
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
