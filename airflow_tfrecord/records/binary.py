"""Small kernels over arrays of byte strings. Such an array is one buffer, and the offsets that cut it."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

BINARY = pa.large_binary()
Offsets = NDArray[np.int64]


def cut(data: Any, offsets: NDArray[Any]) -> pa.Array:
    """View a buffer as the byte strings between successive offsets."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(BINARY, len(offsets) - 1, buffers)


def rows_of(matrix: NDArray[Any]) -> pa.Array:
    """View each row of an array as one byte string."""
    width = matrix.itemsize * int(np.prod(matrix.shape[1:]))
    return cut(np.ascontiguousarray(matrix).reshape(-1).view(np.uint8), np.arange(len(matrix) + 1) * width)


def offsets_of(array: pa.Array) -> Offsets:
    """Return where each byte string starts in the array's buffer, and where the last one ends."""
    if len(array) == 0:
        return np.zeros(1, np.int64)
    return np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, array.offset * 8)


def offsets_for(lengths: NDArray[Any]) -> Offsets:
    """Return the offsets of pieces of these lengths, laid end to end."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def lengths_of(array: pa.Array) -> Offsets:
    """Return the length of each byte string."""
    return np.diff(offsets_of(array))


def content_of(array: pa.Array) -> bytes:
    """Return the byte strings, laid end to end."""
    offsets = offsets_of(array)
    return array.buffers()[2][offsets[0] : offsets[-1]].to_pybytes() if len(array) else b""


def regroup(array: pa.Array, groups: Offsets) -> pa.Array:
    """Join the byte strings between successive indexes in ``groups``, without copying."""
    return cut(array.buffers()[2] or b"", offsets_of(array)[groups])


def join(*pieces: pa.Array | bytes) -> pa.Array:
    """Join arrays of byte strings row by row. A missing piece adds nothing."""
    typed = [pa.scalar(piece, BINARY) if isinstance(piece, bytes) else piece for piece in (*pieces, b"")]
    return pc.binary_join_element_wise(*typed, null_handling="replace")
