"""How to read units again from their files, as plain data that prepare stores for the later stages."""

import os
from typing import Any

import msgspec

from airflow_tfrecord import sources, steps
from airflow_tfrecord.pipeline.segment import Segment
from airflow_tfrecord.schema.columns import Columns
from airflow_tfrecord.sources.base import Reader, Source
from airflow_tfrecord.sources.description import describe_source
from airflow_tfrecord.sources.lakehouse.reader import TableReader
from airflow_tfrecord.steps.batch import ColumnType
from airflow_tfrecord.storage.location import Location


class _Segment(msgspec.Struct, tag_field="kind", tag="Segment"):
    reader: dict[str, Any]
    steps: list[dict[str, Any]]
    types: list[tuple[str, ColumnType]]
    columns: list[Columns]
    class_names: dict[str, tuple[str, ...]]
    key: tuple[str, ...]
    kept: tuple[str, ...]


def describe_reader(reader: Reader) -> dict[str, Any]:
    """Describe a rereadable reader. The cache knows its rows by this, and by its files' content."""
    if isinstance(reader, Source):
        return describe_source(reader)
    if not isinstance(reader, Segment) or reader.reader is None:
        return reader._describe() or {}
    own = {name: getattr(reader, name) for name in _Segment.__struct_fields__}
    own |= {"reader": describe_reader(reader.reader), "types": list(reader.types.items())}
    own["steps"] = [step.describe() for step in reader.steps]
    return msgspec.to_builtins(_Segment(**own))


def reader_from(description: dict[str, Any], spool: Location) -> Reader:
    """Make it again. It needs no path, as its units say where their files are."""
    options = dict(description)
    if (kind := options.pop("kind")) == "Table":
        return TableReader.of(**options)
    if kind != "Segment":
        return getattr(sources, kind)(os.curdir, **options)
    own = msgspec.structs.asdict(msgspec.convert(description, _Segment))
    own |= {"reader": reader_from(own["reader"], spool), "types": dict(own["types"])}
    own["steps"] = [getattr(steps, fields.pop("kind")).of(**fields) for fields in map(dict, own["steps"])]
    return Segment(spool=spool, **own)
