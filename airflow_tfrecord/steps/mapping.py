"""What ``Map`` does to a batch: calling the function, and giving its results their rows' identities."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.extensions import interpreted_batches, with_pandas_types
from airflow_tfrecord.schema.layout import is_within
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.files import check_distinct
from airflow_tfrecord.sources.rows import Rows, as_table
from airflow_tfrecord.steps.batch import ADDED_ROWS, RECODED, Batch
from airflow_tfrecord.steps.matching import Indexes, match_rows

# What pandas makes of the numbers of a batch's rows, once some are dropped.
_ROW_NUMBERS = re.compile(r"__index_level_\d+__")


def map_batch(batch: Batch, function: Callable[[pa.RecordBatch], Any], name: str) -> Batch:
    """Go on with what a function makes of a batch. A column that no one type fits is given as it was read."""
    lenient = {column: None if isinstance(kind, str) else kind for column, kind in batch.types.items()}
    rows, given = batch.rows, replace(batch, types=lenient).typed(batch.names)
    table = as_table(function(with_pandas_types(given, rows.batch.schema)), name)
    check_distinct(table.schema.names, batch.unit)
    batch = batch.counting(ADDED_ROWS, len(table) - len(rows))
    if not len(table):
        return batch.where(np.zeros(len(rows), np.bool_))
    made = pa.concat_batches(interpreted_batches(table, len(table)))
    made = made.drop_columns([n for n in made.schema.names if _ROW_NUMBERS.match(n) and n not in batch.types])

    lacking = [column for column in batch.kept_columns if column not in made.schema.names]
    hidden = [batch.as_read(name, batch.kept_columns[column]) for column in lacking]
    hidden += [] if rows.keys is None else [rows.keys]
    changed = _changed_labels(batch, given, made, None)
    origins = match_rows(given, made, batch.key, hidden or given.columns) if hidden or changed else None
    for path in _changed_labels(batch, given, made, origins) if changed else ():
        batch = batch.counting(RECODED + path, 1)
    if origins is None and hidden and (batch.keys_matter or len(made) != len(rows)):
        wanted = " and ".join(f'"{column}"' for column in batch.key or lacking) or "a column with the key"
        raise BadInputError(
            f"{name} made {len(made):,} rows of {len(rows):,} in {batch.unit.path}, and nothing in them says "
            f"which is which, so they could get the keys or the splits of others. Give it {wanted}, and have "
            "it return that as it is. A Select after it can leave that out."
        )

    is_as_long = len(made) == len(rows)
    numbers = rows.numbers if is_as_long else rows.numbers[0] + np.arange(len(made))
    if origins is not None:
        rows = rows.take(origins)
    elif not is_as_long:
        rows = Rows.of_columns({}, Spelling(), numbers)
    results = dict(zip(made.schema.names, made.columns, strict=True))
    return replace(batch, rows=replace(rows, numbers=numbers)).select(results)


def _changed_labels(
    batch: Batch, given: pa.RecordBatch, made: pa.RecordBatch, origins: Indexes | None
) -> list[str]:
    """Name the labels that come back as ids, which are not known to be those of their rows."""

    def is_changed(path: str, name: str) -> bool:
        fields = path[len(name) :].split("/")[1:]
        before = given[name] if origins is None else given[name].take(origins)
        old, new = _values_at(before, fields), _values_at(made[name], fields)
        is_number = pa.types.is_integer(new.type) or pa.types.is_floating(new.type)
        return is_number and new.to_pylist() != old.to_pylist()

    return [
        path
        for path, info in batch.columns.items()
        if info.class_names
        for name in made.schema.names
        if is_within(path, [name]) and name in given.schema.names and is_changed(path, name)
    ]


def _values_at(array: pa.Array, fields: list[str]) -> pa.Array:
    while hasattr(array.type, "value_field"):
        array = array.flatten()
    if not fields:
        return array
    has_field = pa.types.is_struct(array.type) and fields[0] in array.type.names
    return _values_at(array.field(fields[0]), fields[1:]) if has_field else pa.nulls(0)
