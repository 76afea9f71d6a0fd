"""Windows: the pieces in which records stream from runs into files."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


@dataclass(frozen=True)
class Window:
    """Some framed records: the size of each, and their bytes in chunks that end where a record does."""

    sizes: NDArray[np.uint32]
    chunks: Iterable[Any]


def cut_windows(windows: Iterator[Window], lengths: Iterable[int]) -> Iterator[Iterator[Window]]:
    """Cut a stream of records into streams of these lengths. Each has to be read before the next."""
    rest: list[Window] = []

    def take(count: int) -> Iterator[Window]:
        while count and (window := rest.pop() if rest else next(windows, None)):
            if len(window.sizes) > count:
                window, after = _divided(window, count)
                rest.append(after)
            count -= len(window.sizes)
            yield window

    return map(take, lengths)


def _divided(window: Window, count: int) -> tuple[Window, Window]:
    room = int(window.sizes[:count].sum(dtype=np.int64))
    before, after = [], []
    for chunk in map(pa.py_buffer, window.chunks):
        cut = min(room, len(chunk))
        before += [chunk[:cut]] if cut else []
        after += [chunk[cut:]] if cut < len(chunk) else []
        room -= cut
    return Window(window.sizes[:count], before), Window(window.sizes[count:], after)
