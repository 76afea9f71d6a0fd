"""What ``Map`` does to a batch: calling the function, and giving its results their rows' identities."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.arrays import is_mixed
from airflow_tfrecord.schema.extensions import interpreted_batches, with_pandas_types
from airflow_tfrecord.schema.layout import Leaf, is_within
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.files import check_distinct
from airflow_tfrecord.sources.rows import Rows, as_table
from airflow_tfrecord.steps.batch import ADDED_ROWS, RECODED, RENAMED, Batch
from airflow_tfrecord.steps.matching import Columns, Indexes, match_rows

# What pandas makes of the numbers of a batch's rows, once some are dropped.
_ROW_NUMBERS = re.compile(r"__index_level_\d+__")


def map_batch(batch: Batch, function: Callable[[pa.RecordBatch], Any], name: str) -> Batch:
    """Go on with what a function makes of a batch."""
    rows, given = batch.rows, {column: as_given(batch, column) for column in batch.names}
    argument = pa.record_batch(given) if given else rows.batch.select([])
    table = as_table(function(with_pandas_types(argument, rows.batch.schema)), name)
    check_distinct(table.schema.names, batch.unit)
    batch = batch.counting(ADDED_ROWS, len(table) - len(rows))
    if not len(table):
        return batch.where(np.zeros(len(rows), np.bool_))
    parts = interpreted_batches(table, len(table))
    joined = pa.concat_batches(parts) if parts[1:] else parts[0]
    made = dict(zip(joined.schema.names, joined.columns, strict=True))
    made = {
        column: values for column, values in made.items() if column in given or not _ROW_NUMBERS.match(column)
    }

    lacking = [column for column in batch.kept_columns if column not in made]
    hidden = [batch.as_read(name, batch.kept_columns[column]) for column in lacking]
    hidden += [] if rows.keys is None else [rows.keys]
    changed = list(_label_changes(batch, given, made, None))
    origins = match_rows(given, made, batch.key, hidden or [*given.values()]) if hidden or changed else None
    for change in _label_changes(batch, given, made, origins) if changed else ():
        batch = batch.counting(change, 1)
    if origins is None and hidden and (batch.keys_matter or len(table) != len(rows)):
        wanted = " and ".join(f'"{column}"' for column in batch.key or lacking) or "a column with the key"
        raise BadInputError(
            f"{name} made {len(table):,} rows of {len(rows):,} in {batch.unit.path}, and nothing in them "
            f"says which is which, so they could get the keys or the splits of others. Give it {wanted}, "
            "and have it return that as it is. A Select after it can leave that out."
        )

    is_as_long = len(table) == len(rows)
    numbers = rows.numbers if is_as_long else rows.numbers[0] + np.arange(len(table))
    if origins is not None:
        rows = rows.take(origins)
    elif not is_as_long:
        rows = Rows.of_columns({}, Spelling(), numbers)
    return replace(batch, rows=replace(rows, numbers=numbers)).select(made)


def as_given(batch: Batch, column: str) -> pa.Array:
    """Return a column with its NaN. One that no one type fits is text."""
    kind, read = batch.types[column], batch.rows.batch
    if isinstance(kind, str) and column in read.schema.names:
        is_spelled = Spelling.of(read.field(column)).origin != "typed" and not pa.types.is_nested(
            read[column].type
        )
        kind = Leaf("text") if is_spelled or is_mixed(read[column].type) else kind
    return batch.with_type(column, kind)


def _label_changes(batch: Batch, given: Columns, made: Columns, origins: Indexes | None) -> Iterator[str]:
    """Name the labels that come back with ids which may not be their rows', and those that are renamed."""
    for path in (path for path, info in batch.columns.items() if info.class_names):
        for name in (name for name in given if is_within(path, [name])):
            fields = path[len(name) :].split("/")[1:]
            old = _values_at(
                given[name] if origins is None else given[name].take(origins), fields
            ).to_pylist()
            for other in [name] if name in made else [other for other in made if other not in given]:
                new, own = _values_at(made[other], fields), other + path[len(name) :]
                if not (pa.types.is_integer(new.type) or pa.types.is_floating(new.type)):
                    continue
                if other != name:
                    yield f"{RENAMED if new.to_pylist() == old else RECODED}{path} to {own}"
                elif new.to_pylist() != old:
                    yield RECODED + path


def _values_at(array: pa.Array, fields: list[str]) -> pa.Array:
    while hasattr(array.type, "value_field"):
        array = array.flatten()
    if not fields:
        return array
    has_field = pa.types.is_struct(array.type) and fields[0] in array.type.names
    return _values_at(array.field(fields[0]), fields[1:]) if has_field else pa.nulls(0)
