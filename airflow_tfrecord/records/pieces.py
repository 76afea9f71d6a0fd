"""The pieces of many records. Most repeat, so a piece is looked up for each row instead of being built."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.records import binary

# Up to this average size, a piece costs more to visit than to copy.
_SMALL_BYTES = 64
_MOST_PIECES = 48


class Piece(NamedTuple):
    """A byte string for each row: one of ``values`` by its index or, without indexes, each in turn."""

    values: pa.Array
    indexes: NDArray[Any] | None = None

    @property
    def lengths(self) -> binary.Offsets:
        lengths = binary.lengths_of(self.values)
        return lengths if self.indexes is None else lengths.take(self.indexes)

    def spelled_out(self) -> pa.Array:
        return self.values if self.indexes is None else self.values.take(self.indexes)


def by_length(lengths: binary.Offsets, header: Callable[[int], bytes]) -> Piece:
    """Make the header for each of some lengths, calling ``header`` only once for each distinct one."""
    low, high = (int(lengths.min()), int(lengths.max())) if len(lengths) else (0, 0)
    if high - low < min(256, len(lengths)):
        # Counting up is faster than hashing.
        distinct, indexes = list(range(low, high + 1)), lengths - low
    else:
        found = pa.array(lengths).dictionary_encode()
        distinct, indexes = found.dictionary.to_pylist(), found.indices.to_numpy()
    return Piece(pa.array(list(map(header, distinct)), binary.BINARY), indexes)


def lengths_of(pieces: Sequence[Piece], count: int) -> binary.Offsets:
    """Return the length of each row's pieces together."""
    lengths = np.zeros(count, np.int64)
    for piece in pieces:
        lengths += piece.lengths
    return lengths


def with_header(header: Callable[[int], bytes], pieces: Sequence[Piece], count: int) -> pa.Array:
    """Join the pieces of each row, after the header that their length gives."""
    lengths = lengths_of(pieces, count)
    return joined([by_length(lengths, header), *pieces], lengths)


def joined(pieces: Sequence[Piece], lengths: binary.Offsets) -> pa.Array:
    """Join the pieces of each row, which have about these ``lengths``, in a buffer of their own."""
    count = len(lengths)
    if lengths.sum() >= _SMALL_BYTES * len(pieces) * count:
        return binary.join(*(piece.spelled_out() for piece in pieces))
    if len(pieces) > _MOST_PIECES:
        # A few at a time, so that their values stay in the processor's cache.
        groups = (pieces[start : start + _MOST_PIECES] for start in range(0, len(pieces), _MOST_PIECES))
        return binary.join(*(_looked_up(group, count) for group in groups))
    return _looked_up(pieces, count)


def _looked_up(pieces: Sequence[Piece], count: int) -> pa.Array:
    """One look-up in the values of all pieces lays the rows out end to end, with no join."""
    indexes, first = np.empty((len(pieces), count), np.int32), 0
    for row, piece in zip(indexes, pieces, strict=True):
        np.add(np.arange(count) if piece.indexes is None else piece.indexes, first, row, casting="same_kind")
        first += len(piece.values)
    values = pa.concat_arrays([piece.values for piece in pieces])
    found = pc.take(values, indexes.T.ravel(), boundscheck=False)
    return binary.regroup(found, np.arange(count + 1) * len(pieces))


class Payloads(NamedTuple):
    """What some records hold, in pieces, and the length of each."""

    pieces: list[Piece]
    lengths: binary.Offsets

    @classmethod
    def of(cls, values: pa.Array) -> "Payloads":
        return cls([Piece(values)], binary.lengths_of(values))

    def followed_by(self, values: pa.Array) -> "Payloads":
        return Payloads([*self.pieces, Piece(values)], self.lengths + binary.lengths_of(values))

    def spelled_out(self) -> pa.Array:
        return joined(*self)
