"""
Columns of large values, such as images, that a query only passes on.

DuckDB works on 2,048 rows at once, which for those would be beyond any budget. So it gets each row's number
instead, and the values wait in a temporary file.
"""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from airflow_tfrecord.schema.sizes import ranges_within, unfolded_sizes

# A column whose values have this size on average is bulky.
BULKY_BYTES = 2 << 10
_BLOCK_BYTES = 32 << 10


class BulkyColumn:
    """The values of one column, in small blocks."""

    def __init__(self, file: pa.NativeFile, reading: BinaryIO) -> None:
        self._file, self._reading = file, reading
        self._rows, self._offsets, self._kinds, self._sizes = [0], [0], list[pa.Schema](), list[np.ndarray]()

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator["BulkyColumn"]:
        with pa.OSFile(str(path), "w") as file, path.open("rb") as reading:
            yield cls(file, reading)

    def add(self, values: pa.Array) -> pa.Array:
        """Keep some values, and return their numbers."""
        first, batch = self._rows[-1], pa.record_batch({"values": values})
        schema = batch.schema
        for start, stop in ranges_within(batch, _BLOCK_BYTES):
            self._offsets.append(self._offsets[-1] + self._file.write(batch[start:stop].serialize()))
            self._rows.append(first + stop)
            self._kinds.append(schema)
        self._sizes.append(np.broadcast_to(unfolded_sizes(values), len(values)))
        return pa.array(np.arange(first, first + len(values)))

    def sizes_of(self, numbers: pa.Array) -> np.ndarray:
        return self._all_sizes[numbers.fill_null(-1).to_numpy()]

    def take(self, numbers: pa.Array) -> pa.Array:
        """Return the values with some numbers. One that is null, as after an outer join, stays so."""
        held, block, taken = pa.nulls(0), -1, []
        for number in numbers.to_pylist():
            if number is not None and block != (wanted := bisect_right(self._rows, number) - 1):
                block = wanted
                self._reading.seek(self._offsets[block])
                data = self._reading.read(self._offsets[block + 1] - self._offsets[block])
                held = pa.ipc.read_record_batch(pa.py_buffer(data), self._kinds[block]).column(0)
            own = pa.nulls(1) if number is None else held.take([number - self._rows[block]])
            taken.append(pa.table({"values": own}))
        return pa.concat_tables(taken, promote_options="permissive")[0].combine_chunks()

    @cached_property
    def _all_sizes(self) -> np.ndarray:
        return np.concatenate([*self._sizes, [0]])
