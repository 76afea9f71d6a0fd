"""Cutting a unit's rows into batches of one size for a model, and joining its results again."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.shuffle.keys import key_bytes
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import BATCH_BYTES, TINY_ROWS
from airflow_tfrecord.steps.batch import Batch, Passing
from airflow_tfrecord.steps.mapping import as_given


def in_batches_of(size: int, items: Iterator[Passing]) -> Iterator[Passing]:
    """Give all batches but the last one size."""
    held, count = list[Batch](), 0
    for item in items:
        if not isinstance(item, Batch):
            yield item
            continue
        held.append(item)
        if (count := count + len(item.rows)) >= size:
            whole, stop = _joined(held), count - count % size
            yield from (replace(whole, rows=whole.rows.between(n, n + size)) for n in range(0, stop, size))
            held, count = (
                [replace(whole, rows=whole.rows.between(stop, count))] * (stop < count),
                count - stop,
            )
    yield from [_joined(held)] if held else []


def enlarged(items: Iterator[Passing]) -> Iterator[Passing]:
    """Join small batches, each of which would cost more to handle than its rows do."""
    held, count, size = list[Batch](), 0, 0
    for item in items:
        if not isinstance(item, Batch):
            yield item
            continue
        if held and not (count < TINY_ROWS and size < BATCH_BYTES and held[0].rows.can_join(item.rows)):
            yield _joined(held)
            held, count, size = [], 0, 0
        held.append(item)
        count, size = count + len(item.rows), size + item.rows.batch.nbytes
    yield from [_joined(held)] if held else []


def _joined(batches: list[Batch]) -> Batch:
    """Batches may differ in their columns until those have been given their types."""
    first, parts = batches[0], [batch.rows for batch in batches]
    if all(map(first.rows.can_join, parts[1:])):
        return replace(first, rows=Rows.joined(parts))
    tables = [pa.table({name: as_given(batch, name) for name in first.types}) for batch in batches]
    table = pa.concat_tables(tables, promote_options="permissive")
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    keys = [rows.keys for rows in parts if rows.keys is not None]
    keys = keys if len({each.type for each in keys}) == 1 else list(map(key_bytes, keys))
    numbers = np.concatenate([rows.numbers for rows in parts])
    rows = Rows.of_columns(columns, Spelling(), numbers, pa.concat_arrays(keys) if keys else None)
    return replace(first, rows=rows)
