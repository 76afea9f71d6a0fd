"""From rows of Python values to Arrow batches, so that they take the same columnar path as tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import chain, compress, islice
from operator import length_hint
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.invalid import (
    BadRecord,
    InvalidValueError,
    find_invalid_rows,
    invalid_reason,
    show,
    show_key,
)
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.schema.values import Room, TooSparseError, to_array, to_columns
from airflow_tfrecord.sources.base import Encoders
from airflow_tfrecord.sources.payloads import RECORD, as_row, is_payload
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import BATCH_BYTES

# What each value adds to a batch's size, as Python's objects take many times the memory of Arrow's.
_VALUE_BYTES = BATCH_BYTES // 200_000
_MOST_GAPS = 2_000_000
_IMMUTABLE = frozenset({int, float, bool, str, bytes, type(None)})
_KEYS = (int, str, bytes)
_most: ContextVar[int | None] = ContextVar("most examples", default=None)


class Batcher:
    """Batches dicts, or ``(key, dict)`` pairs. An InvalidValueError stands for an unreadable row."""

    def __init__(self, spelling: Spelling, encoders: Encoders, *, keyed: bool) -> None:
        self._spelling, self._encoders, self._keyed = spelling, encoders, keyed
        self._takes_payloads = RECORD in encoders
        self._number = -1
        self._start()

    def add(self, item: Any) -> Iterable[Rows | BadRecord]:
        """Take an example, and return whatever is then complete."""
        self._number += 1
        key = None
        try:
            key, example = _unpack(
                _as_pair(item) if self._takes_payloads and self._keyed else item, self._keyed
            )
            row = _encoded(example, self._encoders) if self._encoders else dict(example)
        except InvalidValueError as error:
            return [BadRecord(self._number, str(error), None if key in (None, b"") else show_key(key))]
        if (has_length := _lengths_among(*map(type, row.values()))) is not None:
            size = sum(map(len, compress(row.values(), has_length)))
        else:
            row, size = _snapshot(row, 0)
        self._size += size + (len(row) + 1) * _VALUE_BYTES
        self._rows.append(row)
        self._keys.append(key)
        self._numbers.append(self._number)
        return self.flush() if self._size >= BATCH_BYTES else ()

    def add_columns(self, columns: Mapping[str, pa.Array], count: int) -> Rows:
        """Take a whole batch that was parsed in another way, after a ``flush``."""
        first, self._number = self._number + 1, self._number + count
        return Rows.of_columns(columns, self._spelling, np.arange(first, first + count))

    def flush(self) -> Iterable[Rows | BadRecord]:
        """Return all that is still held."""
        held = self._rows, self._numbers, self._keys if self._keyed else None
        self._start()
        return _to_rows(*held, self._spelling) if held[0] else ()

    def _start(self) -> None:
        self._rows: list[dict[str, Any]] = []
        self._keys: list[Any] = []
        self._numbers: list[int] = []
        self._size = 0


def batch_examples(
    examples: Iterable[Any], spelling: Spelling, encoders: Encoders, *, keyed: bool = False
) -> Iterator[Rows | BadRecord]:
    """Pass all examples through a ``Batcher``."""
    batcher = Batcher(spelling, encoders, keyed=keyed)
    yield from chain.from_iterable(map(batcher.add, islice(examples, _most.get())))
    yield from batcher.flush()


@contextmanager
def most_examples(count: int | None) -> Iterator[None]:
    """For a while, take only so many examples of each series. The user's code may be slow to fill a batch."""
    before = _most.get()
    _most.set(count)
    try:
        yield
    finally:
        _most.set(before)


def encode_columns(rows: Rows, encoders: Encoders) -> Iterator[Rows | BadRecord]:
    """Pass the values of a table's columns through their encoders. The other columns stay as they are."""
    names = [name for name in encoders if name in rows.batch.schema.names]
    if not names:
        yield rows
        return
    columns = [arrays.python_values(rows.batch.column(name)) for name in names]
    examples = (dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True))
    for item in batch_examples(examples, Spelling(), encoders):
        if isinstance(item, BadRecord):
            yield BadRecord(int(rows.numbers[item.row]), item.reason)
        else:
            picked = rows.take(item.numbers)
            for name in names:
                column = item.batch.column(name)
                picked = picked.with_columns({name: column}, _spelling_after(rows.batch.field(name), column))
            yield picked


def _spelling_after(before: pa.Field, encoded: pa.Array) -> Spelling:
    """Files that an Example held still come in lists, which may stand for single values."""
    are_files = arrays.is_list(encoded.type) and encoded.type.value_type in (pa.large_binary(), pa.null())
    return Spelling("example" if are_files and Spelling.of(before).origin == "example" else "typed")


@lru_cache(maxsize=256)
def _lengths_among(*types: type) -> list[bool] | None:
    """Say which values of these types have a length, unless one can be changed. Most rows are alike."""
    return [kind in (str, bytes) for kind in types] if _IMMUTABLE.issuperset(types) else None


def _as_pair(item: Any) -> tuple[Any, Mapping[str, Any]]:
    """Read an element for an export, which need not have a key, nor be a dict. No key is an empty one."""
    is_pair = isinstance(item, tuple) and len(item) == 2 and not is_payload(item[0])
    return (item[0], as_row(item[1])) if is_pair else (b"", as_row(item))


def _unpack(item: Any, keyed: bool) -> tuple[Any, Mapping[str, Any]]:
    if keyed and type(item) is tuple and len(item) == 2 and type(item[0]) in _KEYS and type(item[1]) is dict:
        return item
    if isinstance(item, InvalidValueError):
        raise item
    key = None
    if keyed:
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise InvalidValueError(f"{show(item)} is not a (key, example) pair{_hint(item)}")
        key, item = item
        if isinstance(key, np.generic | np.ndarray) and key.size == 1:
            key = key.item()
        if not isinstance(key, _KEYS):
            raise InvalidValueError(f"the key {show(key)} is not an integer, text or bytes")
    if type(item) is not dict and not isinstance(item, Mapping):
        raise InvalidValueError(f"{show(item)} is not a dict of features{_hint(item)}")
    return key, item


def _hint(item: Any) -> str:
    return ". Only an export takes protos" if hasattr(item, "SerializeToString") else ""


def _encoded(example: Mapping[str, Any], encoders: Encoders) -> dict[str, Any]:
    row = dict(example)
    for name in encoders:
        if name in row:
            try:
                row[name] = encoders[name](row[name])
            except InvalidValueError as error:
                raise InvalidValueError(invalid_reason(row[name], name, str(error))) from None
    return row


def _snapshot(value: Any, depth: int) -> tuple[Any, int]:
    """Copy a value and estimate its size. A generator may refill one list or array for every example."""
    if isinstance(value, np.ndarray) and value.dtype != object and not np.ma.is_masked(value):
        return np.array(value), value.nbytes
    if isinstance(value, bytearray | memoryview):
        return bytes(value), len(value)
    # What is nested this deep is refused later, by name.
    if depth > 64 or not isinstance(value, Mapping | list | tuple | np.ndarray):
        return value, len(value) if isinstance(value, str | bytes) else 8
    if isinstance(value, np.ndarray):
        return _snapshot(value.tolist(), depth)
    items = list(value.values() if isinstance(value, Mapping) else value)
    if _IMMUTABLE.issuperset(map(type, items)):
        size = sum(map(length_hint, items)) + 32 * len(items)
    else:
        copies = [_snapshot(item, depth + 1) for item in items]
        items, size = [copy for copy, _ in copies], sum(size for _, size in copies)
    return dict(zip(value, items, strict=True)) if isinstance(value, Mapping) else items, size


def _to_rows(
    rows: list[dict[str, Any]], numbers: list[int], keys: list[Any] | None, spelling: Spelling
) -> Iterator[Rows | BadRecord]:
    def convert(start: int, stop: int) -> Rows:
        room = Room(_MOST_GAPS) if stop - start > 1 else Room()
        try:
            values = to_columns(rows[start:stop], room)
        except InvalidValueError as error:
            raise InvalidValueError(f"{show(rows[start])} {error}") from None
        columns = {}
        for name, column in values.items():
            try:
                columns[name] = to_array(column, room)
            except InvalidValueError as error:
                raise InvalidValueError(invalid_reason(column[0], name, str(error))) from None
        return Rows.of_columns(columns, spelling, numbers[start:stop], keys and _key_array(keys[start:stop]))

    def converted(start: int, stop: int) -> Iterator[Rows | BadRecord]:
        try:
            yield convert(start, stop)
        except InvalidValueError:
            invalid = list(find_invalid_rows(convert, start, stop))
            for index, reason in [*invalid, (stop, None)]:
                if reason:
                    yield BadRecord(numbers[index], reason, show_key(keys[index]) if keys else None)
                yield from dense(start, index)
                start = index + 1

    def dense(start: int, stop: int) -> Iterator[Rows | BadRecord]:
        try:
            yield from converted(start, stop) if start < stop else ()
            return
        except TooSparseError:
            middle = (start + stop) // 2
        yield from dense(start, middle)
        yield from dense(middle, stop)

    return dense(0, len(rows))


def _key_array(keys: Sequence[Any]) -> pa.Array:
    """Keep integers as they are, and otherwise spell each key as TFDS does before it hashes it."""
    if set(map(type, keys)) == {int} and min(keys) >= -(2**63) and max(keys) < 2**63:
        return pa.array(keys, pa.int64())
    try:
        spelled = [key if isinstance(key, bytes) else str(key).replace("\\", "/").encode() for key in keys]
    except UnicodeEncodeError:
        raise InvalidValueError(f"the key {show(keys[0])} is not valid Unicode") from None
    return pa.array(spelled, pa.large_binary())
