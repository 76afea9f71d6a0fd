"""How large rows are once dictionaries are spelled out and every number has 64 bits."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.records.binary import Offsets, cuts_every, offsets_for
from airflow_tfrecord.schema import arrays

_NUMBER_BYTES = 8


def unfolded_sizes(array: pa.Array) -> Offsets | int:
    """Return the size of each value, or one size if they all have it."""
    if pa.types.is_primitive(array.type):
        return _NUMBER_BYTES
    if pa.types.is_dictionary(array.type):
        sizes = unfolded_sizes(array.dictionary)
        indexes = array.indices.fill_null(0) if array.null_count else array.indices
        return sizes if isinstance(sizes, int) else np.append(sizes, 0).take(indexes.to_numpy())
    array = arrays.plain(array)
    if arrays.is_text(array.type) or arrays.is_bytes(array.type):
        found = pc.binary_length(array)
        return (found.fill_null(0) if found.null_count else found).to_numpy().astype(np.int64)
    if pa.types.is_struct(array.type):
        return sum(map(unfolded_sizes, array.flatten()), start=0)
    if not arrays.is_list(array.type):
        return _NUMBER_BYTES
    lengths = arrays.list_lengths(array)
    items = unfolded_sizes(array.flatten())
    if isinstance(items, int):
        return lengths * items
    return np.diff(offsets_for(items)[offsets_for(lengths)])


def ranges_within(batch: pa.RecordBatch, most_bytes: int, row_bytes: int = 0) -> Iterator[tuple[int, int]]:
    """Cut a batch into ranges that unfold to about ``most_bytes``. Each row takes ``row_bytes`` besides."""
    sizes = np.zeros(batch.num_rows, np.int64)
    for own in map(unfolded_sizes, batch.columns):
        if isinstance(own, int):
            row_bytes += own
        else:
            sizes += own
    return pairwise([0, *cuts_every(most_bytes, offsets_for(sizes + row_bytes)).tolist(), batch.num_rows])
