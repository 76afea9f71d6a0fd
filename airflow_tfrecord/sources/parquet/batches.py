"""
Batches of a Parquet file that are small once they are decoded.

Arrow reads a number of rows, which the footer's sizes suggest. Those say little about a column whose values
share a prefix or a dictionary, or whose large values lie together. Such columns are read in small steps.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa

from airflow_tfrecord.sources.parquet.bands import column_batches
from airflow_tfrecord.sources.sizes import MOST_BATCH_BYTES

_STEP_ROWS, _STEP_BYTES, _PROBE_ROWS = 256, 1 << 20, 4
_WIDEST_NUMBER = 64


def bounded_batches(
    reopen: Callable[[], Any],
    indexes: Sequence[int],
    names: list[str],
    as_dictionaries: Container[str],
    batch_rows: int,
    wanted: range,
) -> Iterator[pa.RecordBatch]:
    """
    Yield the columns ``names`` of some row groups. The text in ``as_dictionaries`` is not decoded.

    :param wanted: The rows that count. Batches before them may have no columns.
    """
    file = reopen()
    groups = [file.metadata.row_group(index) for index in indexes]
    paths = [
        column.path
        for index, column in enumerate(file.schema)
        if column.path not in as_dictionaries
        and any(_may_be_large(column, group.column(index)) for group in groups)
    ]
    within = {path[:end] for path in paths for end, letter in enumerate(f"{path}.") if letter == "."}
    stepped = [name for name in names if name in within]

    def read(columns: list[str], rows: int) -> Any:
        # Arrow cannot make one batch of two row groups' dictionaries, if they are nested.
        chosen = set(columns)
        is_apart = any(field.name in chosen for field in file.schema_arrow if _nests_dictionary(field.type))
        # All readers of one open file share one batch size.
        own, first = reopen() if stepped else file, 0
        for some in [[index] for index in indexes] if is_apart else [indexes]:
            if columns is stepped:
                yield from own.iter_batches(rows, some, columns, use_threads=False)
            else:
                yield from column_batches(
                    own, some, columns, rows, range(wanted.start - first, wanted.stop - first)
                )
            first += sum(file.metadata.row_group(index).num_rows for index in some)

    if not stepped or batch_rows <= _PROBE_ROWS:
        yield from read(names, batch_rows)
        return
    with closing(read(stepped, _PROBE_ROWS)) as probe:
        row_bytes = next(probe).nbytes // _PROBE_ROWS
    steps = _Steps(read(stepped, max(1, min(_STEP_ROWS, batch_rows, _STEP_BYTES // max(1, row_bytes)))))
    if not (others := [name for name in names if name not in within]):
        while (part := steps.take(batch_rows)) is not None:
            yield part
        return
    for batch in read(others, batch_rows):
        while len(batch) and (part := steps.take(len(batch))) is not None:
            yield _joined(batch[: len(part)], part, names) if batch.num_columns else part.select([])
            batch = batch[len(part) :]


def _joined(one: pa.RecordBatch, other: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    fields = {field.name: (field, both[field.name]) for both in (one, other) for field in both.schema}
    schema = pa.schema([fields[name][0] for name in names], one.schema.metadata)
    return pa.RecordBatch.from_arrays([fields[name][1] for name in names], schema=schema)


def _nests_dictionary(kind: pa.DataType) -> bool:
    inner = [kind.field(index).type for index in range(kind.num_fields)]
    return any(pa.types.is_dictionary(each) or _nests_dictionary(each) for each in inner)


def _may_be_large(column: Any, chunk: Any) -> bool:
    size = chunk.total_uncompressed_size
    if column.physical_type == "FIXED_LEN_BYTE_ARRAY" and column.length > _WIDEST_NUMBER:
        return True
    if column.physical_type == "BYTE_ARRAY":
        is_folded = chunk.has_dictionary_page or "DELTA_BYTE_ARRAY" in chunk.encodings
        return (size * chunk.num_values if is_folded else size) > MOST_BATCH_BYTES
    return column.max_repetition_level > 0 and 8 * chunk.num_values > MOST_BATCH_BYTES


class _Steps:
    """Small batches, put together again."""

    def __init__(self, batches: Iterator[pa.RecordBatch]) -> None:
        self._batches = batches
        self._rest: list[pa.RecordBatch] = []

    def take(self, count: int) -> pa.RecordBatch | None:
        """Return the next rows: as many as asked for, or fewer if they are large."""
        parts: list[pa.RecordBatch] = []
        size = 0
        while count and size < MOST_BATCH_BYTES:
            part = self._rest.pop() if self._rest else next(self._batches, None)
            if part is None:
                break
            if len(part) > count:
                self._rest.append(part[count:])
                part = part[:count]
            parts.append(part)
            count, size = count - len(part), size + part.get_total_buffer_size()
        return pa.concat_batches(parts) if parts[1:] else parts[0] if parts else None
