"""Chunks: the pieces in which records stream from runs into files."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


@dataclass(frozen=True)
class Chunk:
    """Some framed records: the size of each, and their bytes in buffers that end where a record does."""

    sizes: NDArray[np.uint32]
    buffers: Iterable[Any]


def cut_chunks(chunks: Iterator[Chunk], lengths: Iterable[int]) -> Iterator[Iterator[Chunk]]:
    """Cut a stream of records into streams of these lengths. Each has to be read before the next."""
    rest: list[Chunk] = []

    def take(count: int) -> Iterator[Chunk]:
        while count and (chunk := rest.pop() if rest else next(chunks, None)):
            if len(chunk.sizes) > count:
                chunk, after = _divided(chunk, count)
                rest.append(after)
            count -= len(chunk.sizes)
            yield chunk

    return map(take, lengths)


def _divided(chunk: Chunk, count: int) -> tuple[Chunk, Chunk]:
    room = int(chunk.sizes[:count].sum(dtype=np.int64))
    before, after = [], []
    for buffer in map(pa.py_buffer, chunk.buffers):
        cut = min(room, len(buffer))
        before += [buffer[:cut]] if cut else []
        after += [buffer[cut:]] if cut < len(buffer) else []
        room -= cut
    return Chunk(chunk.sizes[:count], before), Chunk(chunk.sizes[count:], after)
