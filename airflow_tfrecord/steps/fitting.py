"""
The rows that ``Pack`` makes with ``whole``: best fit decreasing.

The longest list goes first, each into the fullest row that has room for it. That is done for a few million
tokens at a time, which is enough to fill the rows and little enough to hold.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.records.binary import offsets_for
from airflow_tfrecord.schema.arrays import list_lengths
from airflow_tfrecord.sources.rows import Count, Rows
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.steps.base import Slice
from airflow_tfrecord.steps.packing import Packer

_LEAST_TOKENS, _MOST_TOKENS, _LEAST_ROWS = 2 << 20, 8 << 20, 128
_TOKENS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Fitter(Packer):
    """The ``Regrouper`` of ``Pack`` with ``whole``."""

    def group(self, units: Sequence[Unit], counts: Sequence[int]) -> dict[int, list[Slice]]:
        enough = min(_MOST_TOKENS, max(_LEAST_TOKENS, _LEAST_ROWS * self.length))
        groups, owner, held, left = dict[int, list[Slice]](), 0, 0, sum(counts)
        for index, count in enumerate(counts):
            if held >= enough and left >= enough // 2:
                owner, held = index, 0
            groups.setdefault(owner, []).append((index, 0, count))
            held, left = held + count, left - count
        return groups

    def combine(self, slices: Iterable[tuple[Iterable[pa.RecordBatch], int, int]]) -> Iterator[Rows | Count]:
        batches = [batch for some, _, _ in slices for batch in some]
        lengths = np.concatenate([list_lengths(batch[self.columns[0]]) for batch in batches])
        items = [np.concatenate([self.items_of(batch, name) for batch in batches]) for name in self.columns]
        del batches
        rows, starts = best_fit(lengths, self.length), offsets_for(lengths)
        order, count, at_once = (
            np.argsort(rows, stable=True),
            int(rows.max()) + 1,
            max(1, _TOKENS_AT_ONCE // self.length),
        )
        for first in range(0, count, at_once):
            lists = order[slice(*rows[order].searchsorted([first, first + at_once]))]
            own, sizes = rows[lists] - first, lengths[lists]
            offsets, leader = offsets_for(sizes), own.searchsorted(own)
            within = np.arange(offsets[-1]) - np.repeat(offsets[:-1], sizes)
            places = np.repeat(own * self.length + offsets[:-1] - offsets[leader], sizes) + within
            origins, size = np.repeat(starts[lists], sizes) + within, (int(own[-1]) + 1) * self.length
            columns = [
                np.full(size, pad, each.dtype) for each, pad in zip(items, self.pads.values(), strict=True)
            ]
            for column, each in zip(columns, items, strict=True):
                column[places] = each[origins]
            segments = np.zeros(size, np.int32)
            segments[places] = np.repeat(np.arange(len(lists)) - leader + 1, sizes)
            yield self.as_rows(columns, segments, first)
        yield self.count_of(int(starts[-1]))
        yield Count("Pack added # tokens of padding.", count * self.length - int(starts[-1]))


def best_fit(lengths: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    """Return the row of each list."""
    rows, count = np.empty(len(lengths), np.int64), 0
    rooms, by_room = list[int](), dict[int, list[int]]()
    order = np.argsort(-lengths, stable=True)
    for index, size in zip(order.tolist(), lengths[order].tolist(), strict=True):
        if (at := bisect_left(rooms, size)) == len(rooms):
            row, room, count = count, length, count + 1
        else:
            row = by_room[room := rooms[at]].pop()
            if not by_room[room]:
                del rooms[at], by_room[room]
        rows[index], room = row, room - size
        if room not in by_room:
            insort(rooms, room)
        by_room.setdefault(room, []).append(row)
    return rows
