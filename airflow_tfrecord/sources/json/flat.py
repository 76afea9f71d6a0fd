"""
Lines of flat objects, parsed by Arrow several times faster than by Python.

The batches are just those that a ``Batcher`` makes of Python's values, and end at the same rows. Python
looks at the lines on which Arrow says too little, and takes over any batch that has something unusual.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from airflow_tfrecord.records.binary import offsets_for
from airflow_tfrecord.schema.arrays import mask_of
from airflow_tfrecord.schema.invalid import BadRecord
from airflow_tfrecord.schema.values import Room, to_array
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.sources.batching import VALUE_BYTES, Batcher
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import BATCH_BYTES, MOST_BATCH_BYTES

_FEWEST_LINES, _SAMPLE_LINES = 256, 64
# Where a sample has several types for one key, the first of these stands for all.
_TYPES = {
    str: pa.large_string(),
    float: pa.float64(),
    int: pa.int64(),
    bool: pa.bool_(),
    type(None): pa.null(),
}
_decode = msgspec.json.Decoder(dict[str, Any]).decode


class _NotFlatError(Exception):
    """These lines are for Python."""


def batch_lines(
    blocks: Iterator[list[bytes]],
    batcher: Batcher,
    wants: Needed,
    values_of: Callable[[Iterator[bytes]], Iterator[Any]],
) -> Iterator[Rows | BadRecord]:
    """Batch all lines. Those that Arrow does not take go through ``values_of``."""
    lines = _Lines(blocks)
    while lines.hold(_FEWEST_LINES):
        try:
            yield batcher.add_columns(*_next_batch(lines, wants))
        except _NotFlatError:
            for value in values_of(lines.each()):
                was_empty = batcher.is_empty
                yield from batcher.add(value)
                if batcher.is_empty and not was_empty:
                    break
    yield from batcher.flush()


class _Lines:
    """The lines that are read and not yet used."""

    def __init__(self, blocks: Iterator[list[bytes]]) -> None:
        self._blocks = blocks
        self.held: list[bytes] = []
        self._used = 0
        self.is_all = False

    def hold(self, count: int) -> bool:
        """Read until so many are held, or too many bytes. Tell whether any is."""
        del self.held[: self._used]
        self._used, size = 0, sum(map(len, self.held)) if len(self.held) < count else 0
        while len(self.held) < count and size < MOST_BATCH_BYTES and not self.is_all:
            block = next(self._blocks, None)
            self.is_all = block is None
            self.held += block or ()
            size += sum(map(len, block or ()))
        return bool(self.held)

    def use(self, count: int) -> None:
        self._used += count

    def each(self) -> Iterator[bytes]:
        while self._used < len(self.held) or self.hold(1):
            self._used += 1
            yield self.held[self._used - 1]


def _next_batch(lines: _Lines, wants: Needed) -> tuple[dict[str, pa.Array], int]:
    if len(lines.held) < _FEWEST_LINES:
        raise _NotFlatError
    schema, row_bytes = _sampled(lines.held[:: len(lines.held) // _SAMPLE_LINES], wants)
    for margin in (1.05, 2):
        lines.hold(count := int(margin * BATCH_BYTES / row_bytes) + 1)
        some = lines.held[:count]
        table = _parsed(some, schema)
        columns = {name: table[name].combine_chunks() for name in schema.names if wants(name)}
        unclear = {row: _object(some[row]) for row in _unclear_rows(columns, len(some))}
        end = int(_sizes(columns, unclear, len(some)).cumsum().searchsorted(BATCH_BYTES)) + 1
        if end <= len(some) or (lines.is_all and len(some) == len(lines.held)):
            end = min(end, len(some))
            batch = _as_python_has_it(columns, {row: unclear[row] for row in unclear if row < end}, end)
            lines.use(end)
            return batch, end
    raise _NotFlatError


def _object(line: bytes) -> dict[str, Any]:
    try:
        return _decode(line)
    except (msgspec.DecodeError, RecursionError):
        raise _NotFlatError from None


def _sampled(lines: list[bytes], wants: Needed) -> tuple[pa.Schema, float]:
    """Return the type of each key, and about what a row adds to a batch's size."""
    seen: dict[str, set[type]] = {}
    rows, size, cells = list(map(_object, lines)), 0, 0
    for name, value in chain.from_iterable(map(dict.items, rows)):
        seen.setdefault(name, set()).add(type(value))
        size += wants(name) * (VALUE_BYTES + (len(value) if isinstance(value, str) else 0))
        cells += 1
    is_sparse = 4 * cells < len(seen) * len(rows)
    if is_sparse or not seen or any(types & {dict, list} for types in seen.values()):
        raise _NotFlatError
    fields = {name: next(_TYPES[kind] for kind in _TYPES if kind in types) for name, types in seen.items()}
    return pa.schema(fields), VALUE_BYTES + size / len(rows)


def _parsed(lines: list[bytes], schema: pa.Schema) -> pa.Table:
    data = b"".join(lines)
    offsets, octets = offsets_for(np.fromiter(map(len, lines), np.int64)), np.frombuffer(data, np.uint8)
    lasts = offsets[1:] - 1
    for line_end in b"\n\r":
        lasts -= octets[lasts] == line_end
    # Arrow would also take an object that goes on in the next line.
    if (octets[offsets[:-1]] != ord("{")).any() or (octets[lasts] != ord("}")).any():
        raise _NotFlatError
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        # An escape may stand for half a character.
        table.validate(full=b"\\" in data)
    except pa.ArrowException:
        raise _NotFlatError from None
    # Arrow has more words for what is not a finite number than Python.
    floats = [column for column in table.columns if column.type == pa.float64()]
    if len(table) != len(lines) or any(pc.all(pc.is_finite(c)).as_py() is False for c in floats):
        raise _NotFlatError
    return table


def _unclear_rows(columns: dict[str, pa.Array], count: int) -> list[int]:
    """Arrow tells neither a null from a key that is absent, nor 1 from 1.0, nor the order of the keys."""
    is_unclear = np.zeros(count, np.bool_)
    for column in columns.values():
        if column.null_count:
            is_unclear |= mask_of(column.is_null())
        if column.type == pa.float64():
            is_unclear |= mask_of(pc.equal(pc.floor(column), column))
    # The first row that has every key settles their order.
    is_unclear[is_unclear.argmin()] = True
    return np.flatnonzero(is_unclear).tolist()


def _sizes(columns: dict[str, pa.Array], unclear: dict[int, dict[str, Any]], count: int) -> Any:
    sizes = np.full(count, len(columns))
    sizes[list(unclear)] = [len(columns.keys() & row) for row in unclear.values()]
    sizes = (sizes + 1) * VALUE_BYTES
    for column in columns.values():
        if column.type == pa.large_string():
            sizes += pc.utf8_length(column).fill_null(0).to_numpy()
    return sizes


def _as_python_has_it(
    columns: dict[str, pa.Array], unclear: dict[int, dict[str, Any]], count: int
) -> dict[str, pa.Array]:
    batch = {}
    for name in filter(columns.__contains__, dict.fromkeys(chain.from_iterable(unclear.values()))):
        column = columns[name][:count]
        if column.null_count == count:
            column = pa.nulls(count)
        elif column.type == pa.float64() and (whole := _integers_in(unclear, name)):
            column = to_array([whole.get(at, value) for at, value in enumerate(column.to_pylist())], Room())
        else:
            # A copy leaves out the rest of what was parsed.
            column = pa.concat_arrays([column])
        batch[name] = column
    return batch


def _integers_in(rows: dict[int, dict[str, Any]], name: str) -> dict[int, int]:
    return {at: row[name] for at, row in rows.items() if type(row.get(name)) is int}
