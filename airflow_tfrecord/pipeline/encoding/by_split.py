"""Dealing rows out to their splits, in batches that are large enough to encode by column."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from airflow_tfrecord.schema.arrays import can_join
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import (
    BATCH_ROWS,
    MOST_BATCH_BYTES,
    TINY_ROWS,
    batch_bytes_for,
)
from airflow_tfrecord.splitting.assignment import Indexes

Assigned = tuple[Rows, Indexes]


def by_split(assigned: Iterable[Assigned], count: int) -> Iterator[tuple[int, Rows]]:
    """Yield the index of a split and some of its rows. Small batches are joined, as each has a cost."""
    held: list[Assigned] = []
    length = size = 0
    for rows, indexes in assigned:
        if held and not _can_join(held[0][0], rows):
            yield from _dealt(held, count)
        length, size = (length, size) if held else (0, 0)
        size += _added_bytes(rows.batch, held[-1][0].batch if held else None)
        held.append((rows, indexes))
        most_bytes = min(MOST_BATCH_BYTES, count * batch_bytes_for(rows.batch.num_columns) // 2)
        if (length := length + len(rows)) >= count * BATCH_ROWS // 2 or size >= most_bytes:
            yield from _dealt(held, count)
    if held:
        yield from _dealt(held, count)


def _added_bytes(batch: pa.RecordBatch, before: pa.RecordBatch | None) -> int:
    """The exact size takes as long to find as a tiny batch takes to encode, so its whole buffers count."""
    if len(batch) > TINY_ROWS:
        return int(batch.nbytes)
    if before is None:
        return int(batch.get_total_buffer_size())
    # Slices of one batch share their buffers, which a table counts once.
    return int(
        pa.Table.from_batches([before, batch]).get_total_buffer_size() - before.get_total_buffer_size()
    )


def _dealt(held: list[Assigned], count: int) -> Iterator[tuple[int, Rows]]:
    rows, indexes = _joined([rows for rows, _ in held]), np.concatenate([indexes for _, indexes in held])
    held.clear()
    if count == 1:
        yield 0, rows
        return
    order = np.argsort(indexes.astype(np.min_scalar_type(count)), kind="stable")
    for split, picks in enumerate(np.split(order, np.cumsum(np.bincount(indexes))[:-1])):
        if len(picks):
            yield split, rows.take(picks)


def _joined(parts: list[Rows]) -> Rows:
    if not parts[1:]:
        return parts[0]
    batch, keys = pa.concat_batches([p.batch for p in parts]), pa.concat_arrays([p.keys for p in parts])
    return Rows(batch, np.concatenate([part.numbers for part in parts]), keys)


def _can_join(one: Rows, other: Rows) -> bool:
    assert one.keys is not None
    assert other.keys is not None
    return one.keys.type == other.keys.type and can_join(one.batch, other.batch)
