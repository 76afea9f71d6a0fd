"""How to read units again from their files, as plain data that prepare stores for the later stages."""

import os
from typing import Any

import msgspec

from airflow_tfrecord import sources, steps
from airflow_tfrecord.sources.base import Reader, Source
from airflow_tfrecord.sources.description import describe_source
from airflow_tfrecord.sources.lakehouse.reader import TableReader
from airflow_tfrecord.steps.batch import ColumnType
from airflow_tfrecord.steps.stepped import Stepped
from airflow_tfrecord.storage.location import Location


class _Steps(msgspec.Struct, tag_field="kind", tag="Stepped"):
    reader: dict[str, Any]
    steps: list[dict[str, Any]]
    columns: list[tuple[str, ColumnType]]
    key: tuple[str, ...]
    kept: tuple[str, ...]


def describe_reader(reader: Reader) -> dict[str, Any]:
    """Describe a rereadable reader. The cache knows its rows by this, and by its files' content."""
    if isinstance(reader, Source):
        return describe_source(reader)
    if isinstance(reader, TableReader):
        return {"kind": "Table", "schema": reader.schema}
    assert isinstance(reader, Stepped)
    assert reader.reader is not None
    described, columns = [step.describe() for step in reader.steps], list(reader.columns.items())
    return msgspec.to_builtins(
        _Steps(describe_reader(reader.reader), described, columns, reader.key, reader.kept)
    )


def reader_from(description: dict[str, Any], spool: Location) -> Reader:
    """Make it again. It needs no path, as its units say where their files are."""
    options = dict(description)
    if (kind := options.pop("kind")) == "Table":
        return TableReader.of(**options)
    if kind != "Stepped":
        return getattr(sources, kind)(os.curdir, **options)
    found = msgspec.convert(description, _Steps)
    return Stepped(
        reader=reader_from(found.reader, spool),
        spool=spool,
        steps=tuple(getattr(steps, fields.pop("kind")).of(**fields) for fields in map(dict, found.steps)),
        columns=dict(found.columns),
        key=found.key,
        kept=found.kept,
    )
