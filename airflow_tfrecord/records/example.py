"""
Turn whole columns into serialized ``tf.train.Example`` messages, with no Python object for each row.

Every level of an Example is a protobuf field of the form ``tag, length, content``::

    0A len                                        Example.features
       0A len                                     one entry of the map, for each feature by name
          0A len  name
          12 len                                  Feature
             0A len  (0A len bytes)*              bytes_list, or
             12 len   0A len float32*             float_list, or
             1A len   0A len varint*              int64_list
                     '------- payload -------'    (for numbers, only what follows the length)

All that precedes the payload follows from the name, the kind and the payload's length. So each distinct
header is built once, and a row is its features' headers and payloads, joined.
"""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.records import binary, dictionary
from airflow_tfrecord.records.binary import BINARY
from airflow_tfrecord.records.pieces import Payloads, Piece, by_length, lengths_of, with_header
from airflow_tfrecord.records.stacking import is_wide, stacked

_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = b"\x0a", b"\x12", b"\x1a"
_KINDS = {BINARY: _BYTES_LIST, pa.float32(): _FLOAT_LIST, pa.int64(): _INT64_LIST}
_MISSING = -1
# Past this many, the items of lists are handled in parts, and integers keep their own width.
MANY_VALUES = 1 << 20
# A column's range of integers is widened to multiples of the first, so that its next batch has the same.
_RANGE_STEP, _WIDEST_RANGE = 64, 4096


def encode_examples(columns: Mapping[str, pa.Array], num_rows: int) -> Payloads:
    """
    Serialize each row as an Example.

    A column holds int64, float32 or large binary values, or large lists of them, or is dictionary-encoded
    text. A null is left out. The integers in a list may be narrower.
    """
    whole = {}
    if is_wide(len(columns), num_rows):
        small = {name: dictionary.decoded(column) for name, column in columns.items() if _is_small(column)}
        whole = dict(stacked(small, lambda name: None, _stacked_entries))
    pieces = [
        piece
        for name in sorted(columns)
        for piece in ([Piece(whole[name])] if name in whole else _entries(name.encode(), columns[name]))
    ]
    lengths = lengths_of(pieces, num_rows)
    header = by_length(lengths, partial(_prefix, b"\x0a"))
    return Payloads([header, *pieces], lengths + header.lengths)


def encode_feature_lists(columns: Mapping[str, pa.Array]) -> pa.Array:
    """
    Serialize what follows an Example to make it a SequenceExample, whose context it then is.

    A column holds large lists of steps, and a step is what a column of ``encode_examples`` holds for a row.
    """
    entries = []
    for name in sorted(columns):
        steps, counts = columns[name].flatten(), pc.list_value_length(columns[name]).fill_null(0).to_numpy()
        kind, payloads = _payloads(steps)
        features = with_header(partial(_feature_header, kind), [Piece(payloads)], len(steps))
        lists = binary.regroup(_as_fields(features), binary.offsets_for(counts))
        key = _prefix(b"\x0a", len(name.encode())) + name.encode()
        entries.append(_as_fields(binary.join(key, _as_fields(lists, b"\x12"))))
    return _as_fields(binary.join(*entries), b"\x12")


def _entries(name: bytes, column: pa.Array) -> list[Piece]:
    """Return the pieces of each row's map entry."""
    if column.null_count == len(column):
        return []
    # Real columns repeat themselves, and looking an entry up costs less than building it.
    if dictionary.is_encoded(column):
        whole = dictionary.filled(column, None) if column.null_count else column
        return [Piece(_whole_entries(name, whole.dictionary), whole.indices.to_numpy())]
    if column.type == pa.int64() and column.null_count < len(column):
        low, high = (edge.as_py() // _RANGE_STEP * _RANGE_STEP for edge in pc.min_max(column).values())
        if (count := high - low + _RANGE_STEP) <= min(_WIDEST_RANGE, len(column)):
            indexes = (
                pc.subtract(column, low).fill_null(count) if column.null_count else column.to_numpy() - low
            )
            return [Piece(_entries_of_range(name, low, count), np.asarray(indexes))]
    is_short = column.type == pa.int64() or (column.type == BINARY and column.nbytes < 32 * len(column))
    if is_short and dictionary.may_repeat(column):
        found = column.dictionary_encode("encode")
        if 4 * len(found.dictionary) < len(column):
            return [Piece(_whole_entries(name, found.dictionary), found.indices.to_numpy())]
    if column.type == pa.float32() and len(column):
        # Every entry is the same header and four bytes.
        header, floats = _entry_header(name, _FLOAT_LIST, 4), column.drop_null().to_numpy()
        entries = bytearray(header + bytes(4)) * len(floats)
        np.frombuffer(entries, [("header", f"V{len(header)}"), ("value", "<f4")])["value"] = floats
        present = column.is_valid().to_numpy(zero_copy_only=False)
        return [Piece(binary.cut(entries, binary.offsets_for(present) * (len(header) + 4)))]
    return _headers_and_payloads(name, column)


def _is_small(column: pa.Array) -> bool:
    is_flat = dictionary.is_encoded(column) or column.type in _KINDS
    is_long = column.type == BINARY and len(binary.content_of(column)) >= 64 * len(column)
    return is_flat and not is_long and column.null_count < len(column)


def _stacked_entries(names: list[str], values: pa.Array) -> pa.Array:
    """Return the map entry for each value of several columns, which are laid end to end."""
    kind, payloads = _payloads(values)
    lengths = _payload_lengths(values, payloads) - _MISSING
    step = int(lengths.max()) + 1
    lengths += np.repeat(np.arange(len(names)) * step, len(values) // len(names))
    headers = by_length(
        lengths, lambda at: _entry_header(names[at // step].encode(), kind, at % step + _MISSING)
    )
    return binary.join(headers.spelled_out(), payloads)


@lru_cache(maxsize=256)
def _entries_of_range(name: bytes, first: int, count: int) -> pa.Array:
    """Return the entry of each of ``count`` successive integers, and then that of a missing one."""
    steps = np.arange(count + 1)
    return _whole_entries(name, pa.array(steps + first, mask=steps == count))


def _whole_entries(name: bytes, column: pa.Array) -> pa.Array:
    return binary.join(*(piece.spelled_out() for piece in _headers_and_payloads(name, column)))


def _headers_and_payloads(name: bytes, column: pa.Array) -> list[Piece]:
    if column.type == BINARY and column.null_count == 0:
        # A lone value's own prefix can be part of the header, which spares a copy of what may be large.
        return [by_length(binary.lengths_of(column), partial(_bytes_header, name)), Piece(column)]
    kind, payloads = _payloads(column)
    return [
        by_length(_payload_lengths(column, payloads), partial(_entry_header, name, kind)),
        Piece(payloads),
    ]


def _payload_lengths(column: pa.Array, payloads: pa.Array) -> binary.Offsets:
    return np.where(column.is_valid().to_numpy(zero_copy_only=False), binary.lengths_of(payloads), _MISSING)


def _payloads(column: pa.Array) -> tuple[bytes, pa.Array]:
    if pa.types.is_large_list(column.type):
        values, counts = column.flatten(), pc.list_value_length(column).fill_null(0).to_numpy()
    else:
        values, counts = column.drop_null(), column.is_valid().to_numpy(zero_copy_only=False)
    kind, groups = _KINDS.get(values.type, _INT64_LIST), binary.offsets_for(counts)
    if len(values) <= MANY_VALUES:
        return kind, binary.regroup(_encode_values(values), groups)
    # A part at a time, as encoding takes some thirty bytes for each value.
    data, offsets = bytearray(), np.zeros(len(groups), np.int64)
    for start in range(0, len(values), MANY_VALUES):
        part = _encode_values(values[start : start + MANY_VALUES])
        own = slice(*groups.searchsorted([start, start + len(part)], "right"))
        offsets[own] = len(data) + binary.offsets_of(part)[groups[own] - start]
        data += memoryview(binary.content_of(part))
    return kind, binary.cut(data, offsets)


def _encode_values(values: pa.Array) -> pa.Array:
    if values.type == BINARY:
        return _as_fields(values)
    if values.type == pa.float32():
        return binary.rows_of(values.to_numpy().astype("<f4", copy=False))
    return _varints(values.to_numpy().astype(np.int64, copy=False).view(np.uint64))


def _varints(numbers: NDArray[np.uint64]) -> pa.Array:
    """Write each number seven bits to a byte, lowest first, with the top bit set where more follow."""
    width = max(1, -(-int(numbers.max(initial=0)).bit_length() // 7))
    if width == 1:
        return binary.rows_of(numbers.astype(np.uint8))
    digits = np.empty((len(numbers), width), np.uint8)
    used = np.ones((len(numbers), width), np.bool_)
    lengths = np.ones(len(numbers), np.uint8)
    rest: NDArray[Any] = numbers.astype(np.uint32) if width <= 4 else numbers
    for place in range(width - 1):
        more = rest > 0x7F
        digits[:, place] = rest.astype(np.uint8) & 0x7F | more.view(np.uint8) << 7
        used[:, place + 1] = more
        lengths += more
        rest = rest >> 7
    digits[:, -1] = rest
    return binary.cut(digits.compress(used.ravel()), binary.offsets_for(lengths))


def _as_fields(contents: pa.Array, tag: bytes = b"\x0a") -> pa.Array:
    """Wrap each byte string as a field of a message, by default its first."""
    return with_header(partial(_prefix, tag), [Piece(contents)], len(contents))


@lru_cache(maxsize=1 << 16)
def _entry_header(name: bytes, kind: bytes, length: int) -> bytes:
    """Build, from the inside out, all of a map entry that precedes a payload of ``length`` bytes."""
    if length == _MISSING:
        return b""
    header = _feature_header(kind, length)
    header = _prefix(b"\x0a", len(name)) + name + _prefix(b"\x12", len(header) + length) + header
    return _prefix(b"\x0a", len(header) + length) + header


def _feature_header(kind: bytes, length: int) -> bytes:
    header = _prefix(b"\x0a", length) if length and kind != _BYTES_LIST else b""
    return _prefix(kind, len(header) + length) + header


def _bytes_header(name: bytes, length: int) -> bytes:
    prefix = _prefix(b"\x0a", length)
    return _entry_header(name, _BYTES_LIST, len(prefix) + length) + prefix


def _prefix(tag: bytes, length: int) -> bytes:
    prefix = bytearray(tag)
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    prefix.append(length)
    return bytes(prefix)
