"""The MD5 (RFC 1321) of each short byte string in a column. A call for each takes three times as long."""

import hashlib
import math
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.records import binary
from airflow_tfrecord.records.pieces import by_length

_BLOCK_BYTES, _MOST_BLOCKS = 64, 2
# With fewer rows, NumPy's calls cost more than they save. With more, they outgrow the processor's cache.
_FEWEST_ROWS, _MOST_ROWS = 2048, 16_384
_START = (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476)
_SHIFTS = ((7, 12, 17, 22), (5, 9, 14, 20), (4, 11, 16, 23), (6, 10, 15, 21))
_WORDS = [
    (first + stride * step) % 16 for first, stride in ((0, 1), (1, 5), (5, 3), (0, 7)) for step in range(16)
]
_SINES = [int(abs(math.sin(step + 1)) * 2**32) for step in range(64)]
_MIXES = (
    lambda b, c, d: d ^ (b & (c ^ d)),
    lambda b, c, d: c ^ (d & (b ^ c)),
    lambda b, c, d: b ^ c ^ d,
    lambda b, c, d: c ^ (b | ~d),
)


def digests(values: pa.Array) -> bytes:
    """Return the digests, laid end to end."""
    if len(values) < _FEWEST_ROWS or _blocks_for(binary.lengths_of(values).max()) > _MOST_BLOCKS:
        return b"".join(
            hashlib.md5(value, usedforsecurity=False).digest() for value in binary.views_of(values)
        )
    return b"".join(_of_column(values[at : at + _MOST_ROWS]) for at in range(0, len(values), _MOST_ROWS))


def _of_column(values: pa.Array) -> bytes:
    lengths = binary.lengths_of(values)
    blocks = _blocks_for(lengths)
    padding = by_length(lengths, partial(_padding, int(blocks.max()))).spelled_out()
    words = np.frombuffer(binary.content_of(binary.join(values, padding)), "<u4").reshape(len(values), -1, 16)
    state = np.repeat(np.array(_START, np.uint32)[:, None], len(values), axis=1)
    for index in range(words.shape[1]):
        np.add(state, _compressed(state, words[:, index].T.copy()), out=state, where=index < blocks)
    return state.T.astype("<u4").tobytes()


def _compressed(state: NDArray[np.uint32], words: NDArray[np.uint32]) -> list[NDArray[np.uint32]]:
    a, b, c, d = state
    is_used = words.max(axis=1).tolist()
    for step, (word, sine) in enumerate(zip(_WORDS, _SINES, strict=True)):
        shift, mixed = _SHIFTS[step // 16][step % 4], _MIXES[step // 16](b, c, d)
        mixed += a
        mixed += sine
        if is_used[word]:
            mixed += words[word]
        carried = mixed >> (32 - shift)
        mixed <<= shift
        mixed |= carried
        mixed += b
        a, b, c, d = d, mixed, b, c
    return [a, b, c, d]


def _blocks_for(length: Any) -> Any:
    return (length + 8) // _BLOCK_BYTES + 1


def _padding(width: int, length: int) -> bytes:
    """End a message, and fill it up to ``width`` blocks."""
    end = b"\x80" + bytes((55 - length) % _BLOCK_BYTES) + (8 * length).to_bytes(8, "little")
    return end.ljust(width * _BLOCK_BYTES - length, b"\0")
