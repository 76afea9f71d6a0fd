"""Dealing a unit's rows out to their splits, in batches that are large enough to encode by column."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import BATCH_ROWS, MOST_BATCH_BYTES
from airflow_tfrecord.splitting.assignment import Indexes

Assigned = tuple[Rows, Indexes]


def by_split(assigned: Iterable[Assigned], count: int) -> Iterator[tuple[int, Rows]]:
    """Yield the index of a split and some of its rows. Small batches are joined, as each has a cost."""
    held: list[Assigned] = []
    for rows, indexes in assigned:
        if count == 1:
            yield 0, rows
            continue
        if held and not _can_join(held[0][0], rows):
            yield from _dealt(held, count)
        held.append((rows, indexes))
        is_enough = sum(len(part) for part, _ in held) >= count * BATCH_ROWS // 2
        if is_enough or sum(part.batch.nbytes for part, _ in held) >= MOST_BATCH_BYTES:
            yield from _dealt(held, count)
    if held:
        yield from _dealt(held, count)


def _dealt(held: list[Assigned], count: int) -> Iterator[tuple[int, Rows]]:
    parts, indexes = [rows for rows, _ in held], np.concatenate([indexes for _, indexes in held])
    held.clear()
    batch = pa.concat_batches([part.batch for part in parts]) if parts[1:] else parts[0].batch
    numbers, keys = (
        np.concatenate([part.numbers for part in parts]),
        pa.concat_arrays([p.keys for p in parts]),
    )
    del parts
    order = np.argsort(indexes.astype(np.min_scalar_type(count)), kind="stable")
    for split, picks in enumerate(np.split(order, np.cumsum(np.bincount(indexes))[:-1])):
        if len(picks):
            taken = batch.take(picks) if batch.num_columns else batch[: len(picks)]
            yield split, Rows(taken, numbers[picks], keys.take(picks))


def _can_join(one: Rows, other: Rows) -> bool:
    assert one.keys is not None
    assert other.keys is not None
    is_alike = (
        one.batch.schema.equals(other.batch.schema, check_metadata=True) and one.keys.type == other.keys.type
    )
    return (
        is_alike and one.batch.num_columns > 0 and not any(map(_has_small_dictionary, one.batch.schema.types))
    )


def _has_small_dictionary(kind: pa.DataType) -> bool:
    """Tell whether the words of two batches together might be too many for their indexes."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_dictionary(kind):
        return kind.index_type.bit_width < 32
    return any(_has_small_dictionary(kind.field(index).type) for index in range(kind.num_fields))
