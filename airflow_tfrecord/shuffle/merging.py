"""Merging a range of ranks from several runs, in bounded memory however many records the range holds."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.records import binary
from airflow_tfrecord.records.chunks import Chunk
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.shuffle.keys import sort_order
from airflow_tfrecord.shuffle.runs import ENTRY, FENCE_STEP, Entries, RunReader
from airflow_tfrecord.storage.location import Location


@dataclass(frozen=True)
class Merged:
    """Index entries in order of rank, the run of each, and which repeat the key before them."""

    entries: Entries
    runs: NDArray[np.intp]
    repeats: NDArray[np.bool_]


@dataclass(frozen=True)
class Merger:
    """Merges the ranks whose high half is from ``first`` to ``last``. Equal ones come in input order."""

    folder: Location
    readers: Sequence[RunReader]
    first: int
    last: int
    budget: Budget
    keeps_repeats: bool

    def __iter__(self) -> Iterator[Merged]:
        cursors = self.folder.each(lambda reader: _Cursor(reader, self.first, self.last), self.readers)
        total, previous = sum(cursor.size for cursor in cursors), None
        while taken := self._next(cursors, total):
            runs, parts = zip(*taken, strict=True)
            entries = np.frombuffer(b"".join(part.data for part in parts), ENTRY)
            order = sort_order(entries["high"], entries["low"], entries["row"], in_runs=True)
            entries = entries.take(order)
            repeats = np.empty(len(entries), np.bool_)
            repeats[0] = _order_of(entries[0])[:2] == previous
            repeats[1:] = (np.diff(entries["high"]) == 0) & (np.diff(entries["low"]) == 0)
            repeats &= not self.keeps_repeats
            previous = _order_of(entries[-1])[:2]
            yield Merged(entries, np.repeat(runs, list(map(len, parts)))[order], repeats)

    def _next(self, cursors: "list[_Cursor]", total: int) -> list[tuple[int, Entries]]:
        """Take the lowest entries, by their runs. Where those hardly overlap, each round gives only a few."""
        taken, count = list[tuple[int, Entries]](), 0
        while count <= self.budget.entries // 4 and (
            waiting := [c for c in cursors if c.has_more or len(c.held)]
        ):
            self.folder.each(lambda c: c.fill(-(-self.budget.entries * c.size // total)), waiting)
            # Whatever is still unread in any run comes after this.
            cutoff = min((_order_of(c.held[-1]) for c in waiting if c.has_more), default=None)
            parts = [(run, part) for run, cursor in enumerate(cursors) if len(part := cursor.take(cutoff))]
            taken, count = taken + parts, count + sum(len(part) for _, part in parts)
        return taken

    def chunks(self, merged: Merged, picks: NDArray[np.intp]) -> Iterator[Chunk]:
        """Fetch the records of these entries, a chunk at a time."""
        # What lies between the picked records is read too, and so counts towards a chunk.
        offsets = binary.offsets_for(merged.entries["size"])[np.append(picks, picks[-1])]
        for chunk in np.split(picks, binary.cuts_every(self.budget.chunk_bytes, offsets)):
            entries = merged.entries.take(chunk)
            yield Chunk(entries["size"], self._gather(entries, merged.runs[chunk]))

    def _gather(self, entries: Entries, runs: NDArray[np.intp]) -> Iterator[Any]:
        """Fetch records with one read from each run, and yield them in the given order."""
        by_run = np.argsort(runs.astype(np.min_scalar_type(len(self.readers))), kind="stable")
        starts = entries["start"][by_run].astype(np.int64)
        edges = np.stack([starts, starts + entries["size"][by_run]], axis=1)
        used, firsts = np.unique(runs[by_run], return_index=True)

        def fetch(span: tuple[int, binary.Offsets]) -> pa.Array:
            """Cut a run's span into its records and the gaps after them, where repeats may lie."""
            run, offsets = span[0], span[1].ravel()
            data = self.readers[run].read(int(offsets[0]), int(offsets[-1]))
            return binary.cut(data, np.append(offsets, offsets[-1]) - offsets[0])

        picks = np.empty(len(by_run), np.intp)
        picks[by_run] = np.arange(0, 2 * len(by_run), 2)
        spans = zip(used, np.split(edges, firsts[1:]), strict=True)
        yield from binary.in_order(self.folder.each(fetch, spans), picks)


class _Cursor:
    """One run's entries within the range: those that are ``held``, and the position of the rest."""

    def __init__(self, reader: RunReader, first: int, last: int) -> None:
        self._reader, self._bounds = reader, (np.uint64(first), np.uint64(last))
        self._position, self._stop = reader.span(first, last)
        self.size = self._stop - self._position
        self.held: Entries = np.empty(0, ENTRY)

    @property
    def has_more(self) -> bool:
        return self._position < self._stop

    def fill(self, count: int) -> None:
        count = max(count, FENCE_STEP)
        while self.has_more and len(self.held) < count // 2:
            start, self._position = self._position, min(self._stop, self._position + count)
            entries = self._reader.entries(start, self._position)
            high = np.ascontiguousarray(entries["high"])
            within = entries[high.searchsorted(self._bounds[0]) : high.searchsorted(self._bounds[1], "right")]
            self.held = np.concatenate([self.held, within]) if len(self.held) else within

    def take(self, cutoff: tuple[int, ...] | None) -> Entries:
        if cutoff is not None and len(self.held) and _order_of(self.held[0]) > cutoff:
            return self.held[:0]
        count = len(self.held) if cutoff is None else bisect_right(self.held, cutoff, key=_order_of)
        taken, self.held = self.held[:count], self.held[count:]
        return taken


def _order_of(entry: Any) -> tuple[int, ...]:
    return entry.item()[:3]
