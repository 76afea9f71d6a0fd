"""
The rows that ``Pack`` makes.

Each file is cut into whole rows, which so stay the same when other files are added. What is left of each is
then joined, and cut too. A unit makes the rows that start in it, and takes their ends from those that follow.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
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
from airflow_tfrecord.steps.packable import check_nothing_lost


@dataclass(frozen=True)
class Packer:
    """The ``Regrouper`` of ``Pack``. ``pads`` has its columns, the tokens first, and each one's padding."""

    pads: dict[str, int]
    segments: str
    length: int
    fills_last_row: bool

    @property
    def columns(self) -> list[str]:
        return list(self.pads)

    def check(
        self,
        units: Sequence[Unit],
        counts: Mapping[str, int],
        accepted: Container[str],
        *,
        is_regrouped: bool,
    ) -> None:
        check_nothing_lost(counts, self.columns, accepted)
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
        return int(list_lengths(batch[self.columns[0]]).sum())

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
        held, size, count = list[list[NDArray[Any]]](), 0, 0
        for more in (more for each in slices for more in self._items(*each)):
            held.append(more)
            if whole := (size := size + len(more[0])) // self.length * self.length:
                joined = list(map(np.concatenate, zip(*held, strict=True)))
                yield self._cut([each[:whole] for each in joined], count)
                held, size, count = (
                    [[each[whole:] for each in joined]],
                    size - whole,
                    count + whole // self.length,
                )
        yield self.count_of(count * self.length + size * self.fills_last_row)
        if size and not self.fills_last_row:
            yield Count(
                "Pack dropped # tokens that did not fill the last row. Set its pad to keep them.", size
            )
        elif size:
            yield self._cut(list(map(np.concatenate, zip(*held, strict=True))), count)
            yield Count("Pack added # tokens of padding.", self.length - size)

    def items_of(self, batch: pa.RecordBatch, column: str) -> NDArray[Any]:
        return batch[column].flatten().to_numpy(zero_copy_only=False)

    def count_of(self, tokens: int) -> Count:
        return Count(f"Pack put # tokens into rows of {self.length:,}.", tokens)

    def as_rows(self, columns: Sequence[NDArray[Any]], segments: NDArray[np.int32], first: int) -> Rows:
        named = zip([*self.columns, self.segments], [*columns, segments], strict=True)
        lists = {name: as_tensors(pa.array(each), [self.length]) for name, each in named}
        return Rows.counted_from(first, pa.record_batch(lists))

    def _items(
        self, batches: Iterable[pa.RecordBatch], start: int, stop: int
    ) -> Iterator[list[NDArray[Any]]]:
        """Yield a range of each column's items, and then for each item whether a segment starts with it."""
        position = 0
        for batch in batches:
            lengths = list_lengths(batch[self.columns[0]])
            starts = np.zeros(lengths.sum(), np.bool_)
            starts[(lengths.cumsum() - lengths)[lengths > 0]] = True
            own = slice(max(0, start - position), stop - position)
            starts[own][:1] = True
            if (position := position + len(starts)) > start:
                yield [*(self.items_of(batch, name)[own] for name in self.columns), starts[own]]
            if position >= stop:
                return

    def _cut(self, items: list[NDArray[Any]], first: int) -> Rows:
        *columns, starts = items
        room = (0, -len(starts) % self.length)
        is_first = np.pad(starts, room)
        is_first[:: self.length] = True
        # Each segment is counted, and not each token.
        firsts = np.flatnonzero(is_first)
        numbers = np.arange(1, len(firsts) + 1) - firsts.searchsorted(firsts - firsts % self.length)
        segments = np.repeat(numbers.astype(np.int32), np.diff(firsts, append=len(is_first)))
        segments[len(starts) :] = 0
        padded = [
            np.pad(column, room, constant_values=pad) if room[1] else column
            for column, pad in zip(columns, self.pads.values(), strict=True)
        ]
        return self.as_rows(padded, segments, first)
