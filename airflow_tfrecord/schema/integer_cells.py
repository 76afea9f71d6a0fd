"""
Holding cells of text as integers, so that they are parsed once.

A column's type is known only when all of it has been read. So this is only for cells that can be spelled
again to the letter, should it turn out to be text. That is not so for 007, nor for floats such as 1.50.
"""

from collections.abc import Container

import pyarrow as pa

from airflow_tfrecord.schema.layout import Group, Leaf
from airflow_tfrecord.schema.numbers import plain_integers
from airflow_tfrecord.schema.spelling import Spelling


def with_integers(batch: pa.RecordBatch, declared: Container[str]) -> pa.RecordBatch:
    """Parse each column whose cells all spell integers plainly, unless its type is ``declared``."""

    def parsed(field: pa.Field, cells: pa.Array) -> pa.Array | None:
        if field.type != pa.string() or field.name in declared or cells.null_count == len(cells):
            return None
        spelling = Spelling.of(field)
        return plain_integers(cells) if spelling.origin == "cells" and not spelling.date_format else None

    return _replacing(batch, list(map(parsed, batch.schema, batch.columns)))


def with_cells(batch: pa.RecordBatch, layout: Group) -> pa.RecordBatch:
    """Spell such columns again, but for those that are integers in the ``layout``."""

    def spelled(field: pa.Field, integers: pa.Array) -> pa.Array | None:
        leaf = layout.fields.get(field.name)
        stays = isinstance(leaf, Leaf) and leaf.type == "int64"
        return integers.cast(pa.string()) if not stays and were_cells(field) else None

    return _replacing(batch, list(map(spelled, batch.schema, batch.columns)))


def were_cells(field: pa.Field) -> bool:
    """Tell whether a column is one that was parsed here."""
    return field.type == pa.int64() and Spelling.of(field).origin == "cells"


def _replacing(batch: pa.RecordBatch, columns: list[pa.Array | None]) -> pa.RecordBatch:
    if all(column is None for column in columns):
        return batch
    arrays = [old if new is None else new for old, new in zip(batch.columns, columns, strict=True)]
    fields = [field.with_type(array.type) for field, array in zip(batch.schema, arrays, strict=True)]
    return pa.record_batch(arrays, schema=pa.schema(fields, batch.schema.metadata))
