"""
The rows that ``Pack`` makes.

Each file is cut into whole rows, which so stay the same when other files are added. What is left of each is
then joined, and cut too. A unit makes the rows that start in it, and takes their ends from those that follow.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.arrays import as_tensors, list_lengths
from airflow_tfrecord.sources.rows import Count, Rows
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.steps.base import Slice


@dataclass(frozen=True)
class Packer:
    """The ``Regrouper`` of ``Pack``."""

    column: str
    segments: str
    length: int
    pad: int | None

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def check(self, units: Sequence[Unit], *, is_regrouped: bool) -> None:
        if any(unit.is_unordered for unit in units):
            raise InvalidSpecError(
                "Pack joins rows in order, and a PCollection or a query has none. "
                "Build a version of them first, and pack that with sources.Dataset."
            )
        if is_regrouped:
            raise InvalidSpecError(
                "A second Pack would take padding for tokens, and lose the segments. Keep one."
            )

    def count_items(self, batch: pa.RecordBatch) -> int:
        return int(list_lengths(batch[self.column]).sum())

    def group(self, units: Sequence[Unit], counts: Sequence[int]) -> dict[int, list[Slice]]:
        whole: list[Slice] = []
        ends: list[Slice] = []
        for _, file in groupby(
            range(len(units)),
            lambda i: (units[i].root, units[i].name, units[i].numbering.part, units[i].numbering.copy),
        ):
            indexes = list(file)
            left = sum(counts[index] for index in indexes) // self.length * self.length
            for index in indexes:
                cut, left = min(left, counts[index]), max(0, left - counts[index])
                whole.append((index, 0, cut))
                ends.append((index, cut, counts[index]))
        groups: dict[int, list[Slice]] = {}
        owner = room = 0
        for index, start, stop in [*whole, *ends]:
            if (cut := min(stop, start + room)) > start:
                groups[owner].append((index, start, cut))
            if cut < stop:
                groups.setdefault(owner := index, []).append((index, cut, stop))
            room = (room - (stop - start)) % self.length
        return groups

    def combine(self, slices: Iterable[tuple[Iterable[pa.RecordBatch], int, int]]) -> Iterator[Rows | Count]:
        held: list[tuple[NDArray[Any], NDArray[np.bool_]]] = []
        size = count = 0
        for more in (more for each in slices for more in self._items(*each)):
            held.append(more)
            if whole := (size := size + len(more[0])) // self.length * self.length:
                items, starts = map(np.concatenate, zip(*held, strict=True))
                yield self._rows(items[:whole], starts[:whole], count)
                held, size, count = (
                    [(items[whole:], starts[whole:])],
                    size - whole,
                    count + whole // self.length,
                )
        kept = count * self.length + (size if self.pad is not None else 0)
        yield Count(f"Pack put # tokens into rows of {self.length:,}.", kept)
        if size and self.pad is None:
            yield Count(
                "Pack dropped # tokens that did not fill the last row. Set its pad to keep them.", size
            )
        elif size:
            items, starts = map(np.concatenate, zip(*held, strict=True))
            yield self._rows(items, starts, count)
            yield Count("Pack added # tokens of padding.", self.length - size)

    def _items(
        self, batches: Iterable[pa.RecordBatch], start: int, stop: int
    ) -> Iterator[tuple[NDArray[Any], NDArray[np.bool_]]]:
        """Yield a range of the items, and for each whether a segment starts with it."""
        position = 0
        for lists in (batch[self.column] for batch in batches):
            lengths = list_lengths(lists)
            starts = np.zeros(lengths.sum(), np.bool_)
            starts[(lengths.cumsum() - lengths)[lengths > 0]] = True
            own = slice(max(0, start - position), stop - position)
            starts[own][:1] = True
            if (position := position + len(starts)) > start:
                yield lists.flatten().to_numpy()[own], starts[own]
            if position >= stop:
                return

    def _rows(self, items: NDArray[Any], starts: NDArray[np.bool_], first: int) -> Rows:
        room = (0, -len(items) % self.length)
        by_row = np.pad(starts, room).reshape(-1, self.length)
        by_row[:, 0] = True
        segments = by_row.cumsum(axis=1, dtype=np.int32).ravel()
        segments[len(items) :] = 0
        columns = {self.column: np.pad(items, room, constant_values=self.pad or 0), self.segments: segments}
        lists = {name: as_tensors(pa.array(each), [self.length]) for name, each in columns.items()}
        return Rows.counted_from(first, pa.record_batch(lists))
