"""Small kernels over arrays of byte strings. Such an array is one buffer, and the offsets that cut it."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# From this size on, a Python object for each byte string costs less than copying them together.
_LARGE_BYTES = 16 << 10
_FEW = 512
# This much is still in the processor's cache when it is hashed and written.
_PART_BYTES = 1 << 20
_VIEW = np.dtype("V16")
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
    offsets = offsets_of(array)
    return offsets[1:] - offsets[:-1]


def content_of(array: pa.Array) -> Any:
    """View the byte strings as one buffer, laid end to end."""
    offsets = offsets_of(array)
    return array.buffers()[2][offsets[0] : offsets[-1]] if offsets[-1] else b""


def in_order(arrays: Sequence[pa.Array], order: NDArray[np.intp]) -> Iterator[Any]:
    """Yield, as buffers, the byte strings at these indexes of the arrays taken as one."""
    sizes = np.concatenate([lengths_of(array) for array in arrays])[order]
    if sizes.mean() >= _LARGE_BYTES:
        views = [view for array in arrays for view in views_of(array)]
        yield from (views[index] for index in order)
        return
    # Arrow would copy the arrays together to take from them. A binary view only says where its bytes are.
    whole = pa.concat_arrays([array.cast(pa.binary_view()) for array in arrays])
    _, places, *data = whole.buffers()
    picked = np.frombuffer(places, _VIEW, len(whole)).take(order)
    for part in np.split(picked, cuts_every(_PART_BYTES, offsets_for(sizes))):
        buffers = [None, pa.py_buffer(part.view(np.uint8)), *data]
        yield content_of(pa.Array.from_buffers(whole.type, len(part), buffers).cast(BINARY))


def views_of(array: pa.Array) -> Iterator[Any]:
    """Yield each byte string as a buffer: a view if they are large, else a copy, which is then faster."""
    offsets = offsets_of(array)
    if offsets[-1] - offsets[0] < len(array) * _LARGE_BYTES // 4:
        # A few at a time, so that the copies stay in the processor's cache.
        parts = (array[start : start + _FEW] for start in range(0, len(array), _FEW))
        return chain.from_iterable(part.to_numpy(zero_copy_only=False).tolist() for part in parts)
    data = array.buffers()[2]
    return (data[start:stop] for start, stop in pairwise(offsets.tolist()))


def spans_of(data: pa.Buffer, starts: Offsets, stops: Offsets) -> Iterator[Any]:
    """Do as ``views_of`` for ranges of a buffer, which are in order and have gaps between them."""
    offsets = pa.py_buffer(np.stack([starts, stops], axis=1))
    is_span = pa.py_buffer(b"\x55" * (len(starts) // 4 + 1))
    with_gaps = pa.Array.from_buffers(BINARY, 2 * len(starts) - 1, [is_span, offsets, data])
    return islice(views_of(with_gaps), 0, None, 2)


def cuts_every(size: int, offsets: Offsets) -> NDArray[np.intp]:
    """Return the indexes that cut pieces, laid out at ``offsets``, into groups of about ``size`` bytes."""
    return np.flatnonzero(np.diff(offsets[:-1] // size)) + 1


def regroup(array: pa.Array, groups: Offsets) -> pa.Array:
    """Join the byte strings between successive indexes in ``groups``, without copying."""
    return cut(array.buffers()[2] or b"", offsets_of(array)[groups])


def join(*pieces: pa.Array | bytes) -> pa.Array:
    """Join arrays of byte strings row by row. A missing piece adds nothing."""
    typed = [pa.scalar(piece, BINARY) if isinstance(piece, bytes) else piece for piece in (*pieces, b"")]
    return pc.binary_join_element_wise(*typed, null_handling="replace")
