"""
Lines of flat objects, parsed by Arrow several times faster than by Python.

The values are those that a ``Batcher`` makes of Python's. Python looks at the lines on which Arrow says too
little, and takes over wherever there is something unusual.
"""

from collections.abc import Callable, Iterable, Iterator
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
from airflow_tfrecord.sources.batching import Batcher
from airflow_tfrecord.sources.json.values import filled_lines
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import BATCH_BYTES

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


class _Lines:
    """The lines of a block that are not blank: their ``data``, and the ``offsets`` at which each starts."""

    def __init__(self, block: bytes) -> None:
        octets = np.frombuffer(block, np.uint8)
        self.data, self.offsets = block, np.r_[0, np.flatnonzero(octets[:-1] == ord("\n")) + 1, len(block)]
        if not block or b"\r" in block or (octets[self.offsets[:-1]] != ord("{")).any():
            lines = filled_lines(block)
            self.data, self.offsets = b"".join(lines), offsets_for(np.fromiter(map(len, lines), np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.offsets[index] : self.offsets[index + 1]]


def batch_lines(
    blocks: Iterator[bytes],
    batcher: Batcher,
    wants: Needed,
    values_of: Callable[[Iterable[bytes]], Iterator[Any]],
) -> Iterator[Rows | BadRecord]:
    """Batch all lines. Those that Arrow does not take go through ``values_of``."""
    for block in _gathered(blocks):
        try:
            columns, count = _columns_in(_Lines(block), wants)
        except _NotFlatError:
            yield from chain.from_iterable(map(batcher.add, values_of(filled_lines(block))))
        else:
            yield from batcher.flush()
            yield batcher.add_columns(columns, count)
    yield from batcher.flush()


def _gathered(blocks: Iterator[bytes]) -> Iterator[bytes]:
    held, size = list[bytes](), 0
    for block in filter(None, blocks):
        held.append(block)
        if (size := size + len(block)) >= BATCH_BYTES // 2:
            yield b"".join(held)
            held, size = [], 0
    yield b"".join(held)


def _columns_in(lines: _Lines, wants: Needed) -> tuple[dict[str, pa.Array], int]:
    if len(lines) < _FEWEST_LINES:
        raise _NotFlatError
    sample = [lines[at] for at in range(0, len(lines), len(lines) // _SAMPLE_LINES)]
    table = _parsed(lines, _schema_of(sample))
    columns = {name: table[name].combine_chunks() for name in table.column_names if wants(name)}
    # Arrow does not tell 1 from 1.0.
    whole = {
        name: np.flatnonzero(mask_of(pc.equal(pc.floor(column), column).fill_null(False))).tolist()
        for name, column in columns.items()
        if column.type == pa.float64()
    }
    rows = {at: _object(lines[at]) for at in set(chain.from_iterable(whole.values()))}
    for name, places in whole.items():
        if integers := {at: rows[at][name] for at in places if type(rows[at][name]) is int}:
            values = enumerate(columns[name].to_pylist())
            columns[name] = to_array([integers.get(at, value) for at, value in values], Room())
    return columns, len(lines)


def _object(line: bytes) -> dict[str, Any]:
    try:
        return _decode(line)
    except (msgspec.DecodeError, RecursionError):
        raise _NotFlatError from None


def _schema_of(sample: list[bytes]) -> pa.Schema:
    seen: dict[str, set[type]] = {}
    rows = list(map(_object, sample))
    for name, value in chain.from_iterable(map(dict.items, rows)):
        seen.setdefault(name, set()).add(type(value))
    is_sparse = 4 * sum(map(len, rows)) < len(seen) * len(rows)
    if is_sparse or not seen or any(types & {dict, list} for types in seen.values()):
        raise _NotFlatError
    return pa.schema(
        {name: next(_TYPES[kind] for kind in _TYPES if kind in types) for name, types in seen.items()}
    )


def _parsed(lines: _Lines, schema: pa.Schema) -> pa.Table:
    data, offsets, octets = lines.data, lines.offsets, np.frombuffer(lines.data, np.uint8)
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
