"""Reading a range of a Parquet file's rows, in batches that are small once they are decoded."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from airflow_tfrecord.records.binary import cuts_every, offsets_for
from airflow_tfrecord.records.dictionary import is_worth_keeping
from airflow_tfrecord.records.stacking import is_wide
from airflow_tfrecord.schema.arrays import is_bytes, is_text, plain
from airflow_tfrecord.sources.files import check_distinct
from airflow_tfrecord.sources.files.opening import open_file, reading_as
from airflow_tfrecord.sources.parquet.batches import bounded_batches
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import (
    BATCH_BYTES,
    BATCH_ROWS,
    MOST_BATCH_BYTES,
    TINY_ROWS,
    batch_bytes_for,
)
from airflow_tfrecord.sources.units import Unit

_OPTIONS = {"pre_buffer": False, "coerce_int96_timestamp_unit": "us", "page_checksum_verification": True}
_VIEWS = (pa.string_view(), pa.binary_view())
_VIEW_IDS = {kind.id for kind in _VIEWS}


@contextmanager
def open_parquet(unit: Unit, **options: Any) -> Iterator[Any]:
    """Open a unit's file, and turn Arrow's errors into ones that name it."""
    with reading_as("Parquet", unit):
        file = _opened(unit, **options)
        check_distinct(file.schema_arrow.names, unit)
        yield file


def _opened(unit: Unit, **options: Any) -> Any:
    if unit.content is None:
        return _File(open_file(unit), buffer_size=1 << 20, **_OPTIONS, **options)
    if options:
        return _File(pa.BufferReader(unit.content), **_OPTIONS, **options)
    return _small_file(unit.content, threading.get_ident())


@lru_cache(maxsize=1)
def _small_file(content: bytes, thread: int) -> Any:
    """A scan opens such a file to divide it, and at once again to read it."""
    return _File(pa.BufferReader(content), **_OPTIONS)


class _File(pq.ParquetFile):
    """Works its schema out once."""

    @cached_property
    def schema_arrow(self) -> pa.Schema:
        return super().schema_arrow


def row_groups(file: Any, unit: Unit) -> Iterator[tuple[int, Any, int]]:
    """Yield the index, metadata and first row of each row group that the unit touches."""
    assert unit.stop is not None
    first = 0
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        if first < unit.stop and first + group.num_rows > unit.start:
            yield index, group, first
        first += group.num_rows


def read_rows(file: Any, unit: Unit, names: list[str]) -> Iterator[Rows]:
    """Yield some columns of a unit's rows."""
    assert unit.stop is not None
    indexes, groups, firsts = zip(*row_groups(file, unit), strict=True)
    if len(groups) == 1 and _is_tiny(file, groups[0], unit):
        batches = file.iter_batches(TINY_ROWS, indexes, names, use_threads=False)
        yield from [Rows.counted_from(0, batch) for batch in batches]
        return
    row_bytes = max(_decoded_bytes(group) // max(1, group.num_rows) for group in groups)
    batch_bytes = batch_bytes_for(file.metadata.num_columns)
    batch_rows = max(1, min(BATCH_ROWS, batch_bytes // max(1, row_bytes)))
    # With so few rows, a dictionary costs more than it saves.
    keeps_dictionaries = not is_wide(len(names), batch_rows)
    position, schema = firsts[0], file.schema_arrow
    int96 = {column.path for column in file.schema if column.physical_type == "INT96"}
    as_dictionaries = _dictionary_columns(file, groups)
    pool = _system_memory() if row_bytes > MOST_BATCH_BYTES else nullcontext()
    reopen = partial(_opened, unit, metadata=file.metadata, read_dictionary=as_dictionaries)
    wanted = range(unit.start - position, unit.stop - position)
    with pool:
        for batch in bounded_batches(reopen, indexes, names, set(as_dictionaries), batch_rows, wanted):
            start, stop = max(position, unit.start), min(position + batch.num_rows, unit.stop)
            own = batch.slice(start - position, stop - start) if start < stop else None
            for part in _bounded(own, batch_bytes) if own is not None else ():
                yield Rows.counted_from(
                    start - unit.start, _as_declared(part, schema, int96, keeps_dictionaries)
                )
                start += part.num_rows
            position += batch.num_rows
            if position >= unit.stop:
                return


def _is_tiny(file: Any, group: Any, unit: Unit) -> bool:
    """Tell whether a row group is all of a unit, small however it unfolds, and needs nothing done."""
    if group.num_rows > TINY_ROWS or (unit.start, unit.stop) != (0, file.metadata.num_rows):
        return False
    kinds = file.schema_arrow.types
    has_views = any(kind.id in _VIEW_IDS for kind in kinds)
    is_flat = not has_views and all(type(kind) is pa.DataType for kind in kinds)
    if is_flat and group.total_byte_size * group.num_rows <= MOST_BATCH_BYTES:
        return True
    size = 0
    for chunk in map(group.column, range(group.num_columns)):
        if (kind := chunk.physical_type) == "INT96":
            return False
        size += chunk.num_values * (chunk.total_uncompressed_size if kind.endswith("BYTE_ARRAY") else 8)
    return not has_views and size <= MOST_BATCH_BYTES


@contextmanager
def _system_memory() -> Iterator[None]:
    """Arrow grows a huge row's buffers step by step, and its own allocator would keep those of every step."""
    usual = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    try:
        yield
    finally:
        pa.set_memory_pool(usual)


def _dictionary_columns(file: Any, groups: Sequence[Any]) -> list[str]:
    """Name the columns that are a small dictionary. Decoded, a batch of them could have any size."""
    flat = set(file.schema_arrow.names)
    return [
        column.path
        for index, column in enumerate(file.schema)
        if column.physical_type == "BYTE_ARRAY"
        and column.path in flat
        and all(
            chunk.has_dictionary_page and chunk.total_uncompressed_size < BATCH_BYTES + 3 * chunk.num_values
            for chunk in (group.column(index) for group in groups)
        )
    ]


def _bounded(batch: Any, most_bytes: int) -> Iterator[Any]:
    """Cut a batch into parts that stay small when their dictionaries are decoded."""
    words = [
        (pc.binary_length(column.dictionary), column.indices)
        for column in batch.columns
        if pa.types.is_dictionary(column.type) and (is_text(kind := column.type.value_type) or is_bytes(kind))
    ]
    if batch.num_rows * sum(pc.max(lengths).as_py() or 0 for lengths, _ in words) < most_bytes:
        return iter([batch])
    sizes = np.zeros(batch.num_rows, np.int64)
    for lengths, indexes in words:
        sizes += lengths.take(indexes).fill_null(0).to_numpy()
    edges = [0, *cuts_every(most_bytes, offsets_for(sizes)).tolist(), batch.num_rows]
    return (batch.slice(start, stop - start) for start, stop in pairwise(edges))


def _as_declared(batch: Any, schema: Any, int96: set[str], keeps_dictionaries: bool) -> Any:
    """Give each column the type that its file declares, as far as Arrow's kernels take that."""
    types = dict(zip(schema.names, schema.types, strict=True))

    def as_declared(name: str, column: Any) -> Any:
        declared = types[name]
        if name in int96:
            return _unwrapped(column)
        if keeps_dictionaries and is_text(declared) and is_worth_keeping(column):
            return column
        if declared in _VIEWS:
            return plain(plain(column).cast(declared))
        if column.type != declared:
            column = plain(column)
        return column if column.type == declared else column.cast(declared)

    columns = list(map(as_declared, batch.schema.names, batch.columns))
    fields = [field.with_type(column.type) for field, column in zip(batch.schema, columns, strict=True)]
    return (
        pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields, batch.schema.metadata))
        if columns
        else batch
    )


def _unwrapped(moments: Any) -> Any:
    """Mend the INT96 moments for which Spark wrote a negative day and time, and Arrow read both unsigned."""
    day = 86_400 * 10**6
    error = (2**32 * day + 2**64 // 1000 + 2**63) % 2**64 - 2**63
    micros = moments.view(pa.int64())
    before_julian_day_0 = pc.less(micros, -2_440_588 * day)
    return pc.if_else(before_julian_day_0, pc.subtract(micros, error), micros).view(moments.type)


def _decoded_bytes(group: Any) -> int:
    columns = map(group.column, range(group.num_columns))
    return sum(max(column.total_uncompressed_size, column.num_values * 8) for column in columns)
