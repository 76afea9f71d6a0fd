"""From a batch of rows to serialized Examples, named and nested as TFDS expects them."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from airflow_tfrecord.records.binary import Offsets, offsets_for
from airflow_tfrecord.records.example import encode_examples
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.conform import conform
from airflow_tfrecord.schema.layout import Group, Node, Repeated, nested
from airflow_tfrecord.schema.misfits import find_misfits, misfit_reason
from airflow_tfrecord.schema.spelling import Spelling


def conform_column(
    batch: pa.RecordBatch, name: str, node: Node, start: int = 0, stop: int | None = None
) -> pa.Array:
    """Fit a range of one column to its layout. A column that the batch lacks is all missing."""
    if (index := batch.schema.get_field_index(name)) < 0:
        return conform(pa.nulls(batch.num_rows)[start:stop], node, Spelling())
    return conform(batch.column(index)[start:stop], node, Spelling.of(batch.schema.field(index)))


def encode_batch(batch: pa.RecordBatch, layout: Group) -> pa.Array:
    """Serialize every row, or raise MisfitError."""
    columns: dict[str, pa.Array] = {}
    for name, node in layout.fields.items():
        columns.update(_flatten(conform_column(batch, name, node), node, name, []))
    return encode_examples(columns, batch.num_rows)


def misfits_in(batch: pa.RecordBatch, layout: Group) -> Iterator[tuple[int, str]]:
    """Yield the index of each row that does not fit the layout, once, with the reason."""
    seen = set()
    for name, node in layout.fields.items():

        def attempt(start: int, stop: int, name: str = name, node: Node = node) -> pa.Array:
            return conform_column(batch, name, node, start, stop)

        for index, problem in find_misfits(attempt, 0, batch.num_rows):
            if index not in seen:
                seen.add(index)
                value = None
                with suppress(KeyError, ValueError, OverflowError):
                    [value] = arrays.python_values(batch.column(name)[index : index + 1])
                yield index, misfit_reason(None if isinstance(value, bytes) else value, name, problem)


def _flatten(array: pa.Array, node: Node, path: str, levels: list[Offsets]) -> Iterator[tuple[str, pa.Array]]:
    """Yield the Example's features below a node. ``levels`` are the offsets of the lists around it."""
    if isinstance(node, Group):
        for name, child in node.fields.items():
            yield from _flatten(array.field(name), child, nested(path, name), levels)
    elif isinstance(node, Repeated):
        yield from _flatten(
            array.flatten(), node.item, path, [*levels, offsets_for(arrays.list_lengths(array))]
        )
    elif not levels:
        yield path, array
    else:
        rows = levels[0]
        for depth, level in enumerate(levels[1:]):
            yield f"{path}/ragged_row_lengths_{depth}", pa.LargeListArray.from_arrays(rows, np.diff(level))
            rows = level[rows]
        if node.shape and node.encoding == "none":
            rows, array = offsets_for(arrays.list_lengths(array))[rows], array.flatten()
        yield f"{path}/ragged_flat_values" if levels[1:] else path, pa.LargeListArray.from_arrays(rows, array)
