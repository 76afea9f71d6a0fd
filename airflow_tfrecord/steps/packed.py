"""
The rows that ``Pack`` makes. A file may be several units, which are packed side by side.

Once each unit's items are counted, it is known where its first row starts. A unit makes the rows that start
in it, and takes the end of the last one from the units that follow.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.schema.arrays import as_tensors, list_lengths
from airflow_tfrecord.sources.base import Encoders, Reader
from airflow_tfrecord.sources.rows import Count, Rows
from airflow_tfrecord.sources.spool import read_scanned
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.steps.pack import SEGMENT_IDS
from airflow_tfrecord.storage.location import Location

_Integers = NDArray[Any]


class Span(msgspec.Struct, frozen=True):
    """Of the items of some units, those from ``start`` to ``stop``."""

    units: list[Unit]
    start: int
    stop: int


def spans_of(units: Sequence[Unit], counts: Sequence[int], length: int) -> Iterator[Unit]:
    """Yield a unit with a ``Span`` for each in which a row starts. ``counts`` has their numbers of items."""
    for _, group in groupby(zip(units, counts, strict=True), lambda pair: (pair[0].root, pair[0].name)):
        own, sizes = zip(*group, strict=True)
        edges = [0, *accumulate(sizes)]
        for index, unit in enumerate(own):
            start, stop = (min(edges[-1], -(-edge // length) * length) for edge in edges[index : index + 2])
            if start < stop:
                reach = bisect_left(edges, stop)
                span = Span(list(own[index:reach]), start - edges[index], stop - edges[index])
                yield Unit(
                    unit.name, 8 * (stop - start), unit.root, detail=span, is_stepped=True, part=unit.part
                )


@dataclass(frozen=True)
class Packed(Reader):
    """Packs a ``column``. The ``reader`` reads the units of a span, unless they are in the ``spool``."""

    reader: Reader | None
    spool: Location
    column: str
    length: int
    pad: int | None

    def count_items(self, units: Sequence[Unit]) -> list[int]:
        return [sum(int(list_lengths(lists).sum()) for lists in self._lists([unit])) for unit in units]

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Rows | Count]:
        items = segments = np.empty(0, np.int32)
        count = 0
        for more_items, more_segments in self._items(unit.detail):
            items, segments = np.concatenate([items, more_items]), np.concatenate([segments, more_segments])
            if whole := len(items) // self.length * self.length:
                yield self._rows(items[:whole], segments[:whole], count)
                items, segments, count = items[whole:], segments[whole:], count + whole // self.length
        kept = count * self.length + (len(items) if self.pad is not None else 0)
        yield Count(f"Pack put # tokens into rows of {self.length:,}.", kept)
        if len(items) and self.pad is None:
            yield Count("Pack dropped # tokens that did not fill the last row of their file.", len(items))
        elif len(items) and self.pad is not None:
            room = (0, self.length - len(items))
            yield self._rows(np.pad(items, room, constant_values=self.pad), np.pad(segments, room), count)
            yield Count("Pack added # tokens of padding.", room[1])

    def _lists(self, units: Sequence[Unit]) -> Iterator[pa.Array]:
        for unit in units:
            yield from (rows.batch[self.column] for rows in read_scanned(self.reader, unit, self.spool))

    def _items(self, span: Span) -> Iterator[tuple[_Integers, _Integers]]:
        """Yield items, and for each the number of its list among those that are not empty, from 1 on."""
        position = passed = 0
        for lists in self._lists(span.units):
            items, lengths = lists.flatten().to_numpy(), list_lengths(lists)
            lengths = lengths[lengths > 0]
            segments = np.repeat(np.arange(1, len(lengths) + 1, dtype=np.int32) + passed, lengths)
            own = slice(max(0, span.start - position), span.stop - position)
            yield items[own], segments[own]
            position, passed = position + len(items), passed + len(lengths)
            if position >= span.stop:
                return

    def _rows(self, items: _Integers, segments: _Integers, first: int) -> Rows:
        by_row = segments.reshape(-1, self.length)
        # Each row counts its lists from 1, and padding stays 0.
        columns = {self.column: items, SEGMENT_IDS: np.maximum(by_row - by_row[:, :1] + 1, 0).ravel()}
        lists = {name: as_tensors(pa.array(each), [self.length]) for name, each in columns.items()}
        return Rows.counted_from(first, pa.record_batch(lists))
