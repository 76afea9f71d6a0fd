"""Merging a range of ranks from several runs, in bounded memory however many records the range holds."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.records import binary
from airflow_tfrecord.records.chunks import Chunk
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.shuffle.keys import sort_order
from airflow_tfrecord.shuffle.runs import ENTRY, FENCE_STEP, Entries, RunReader
from airflow_tfrecord.storage.location import Location

_PAST_ALL: tuple[int, ...] = (1 << 64,)
# A run's index, and some of its entries.
_Taken = tuple[int, Entries]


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
        rounds, previous = self._rounds(cursors), None
        while taken := self._next(rounds):
            runs, parts = zip(*taken, strict=True)
            entries = np.frombuffer(b"".join(part.data for part in parts), ENTRY)
            order = sort_order(entries["high"], entries["low"], entries["row"])
            entries = entries.take(order)
            repeats = np.empty(len(entries), np.bool_)
            repeats[0] = _order_of(entries[0])[:2] == previous
            repeats[1:] = (np.diff(entries["high"]) == 0) & (np.diff(entries["low"]) == 0)
            repeats &= not self.keeps_repeats
            previous = _order_of(entries[-1])[:2]
            yield Merged(entries, np.repeat(runs, list(map(len, parts)))[order], repeats)

    def _next(self, rounds: Iterator[list[_Taken]]) -> list[_Taken]:
        """Join some rounds. Where runs hardly overlap, each round gives only a few entries."""
        taken, count = list[_Taken](), 0
        while count <= self.budget.entries // 4 and (parts := next(rounds, None)):
            taken, count = taken + parts, count + sum(len(part) for _, part in parts)
        return taken

    def _rounds(self, cursors: "list[_Cursor]") -> Iterator[list[_Taken]]:
        """Yield the lowest entries, by their runs. A round visits only the runs that have some to give."""
        total = sum(cursor.size for cursor in cursors)
        shares = [-(-self.budget.entries * cursor.size // max(1, total)) for cursor in cursors]
        wanted, waiting = dict(enumerate(shares)), list[tuple[tuple[int, ...], int]]()
        while True:
            self.folder.each(lambda each: cursors[each[0]].fill(each[1]), wanted.items())
            for run in (run for run in wanted if len(cursors[run].held)):
                heappush(waiting, (_order_of(cursors[run].held[0]), run))
            if not waiting:
                return
            # Whatever is still unread in any run comes after this.
            cutoff, giving = _PAST_ALL, set[int]()
            while waiting and waiting[0][0] <= cutoff:
                giving.add(run := heappop(waiting)[1])
                cutoff = min(cutoff, _order_of(cursors[run].held[-1])) if cursors[run].has_more else cutoff
            for run in wanted.keys() - giving:
                cursors[run].give_back(shares[run])
            taken = [(run, cursors[run].take(cutoff)) for run in sorted(giving)]
            # While few runs give, they have the room of the others.
            most = self.budget.entries // len(taken)
            wanted = {run: max(shares[run], min(most, 2 * len(part))) for run, part in taken}
            yield taken

    def chunks(self, merged: Merged, picks: NDArray[np.intp]) -> Iterator[Chunk]:
        """Fetch the records of these entries, a chunk at a time."""
        for entries, runs in self._in_chunks(merged, picks):
            yield Chunk(entries["size"], self._gather(entries, runs))

    def checksums(self, merged: Merged, picks: NDArray[np.intp]) -> NDArray[np.uint32]:
        """Return the checksum of each of these records' payloads, which its last four bytes are."""
        parts = []
        for entries, runs in self._in_chunks(merged, picks):
            by_run, spans = self._spans(entries, runs)
            parts.append(found := np.empty(len(entries), np.uint32))
            found[by_run] = np.concatenate(
                [np.ndarray(len(data) - 3, "<u4", data, strides=1)[edges[1::2] - 4] for data, edges in spans]
            )
        return np.concatenate(parts)

    def _in_chunks(
        self, merged: Merged, picks: NDArray[np.intp]
    ) -> Iterator[tuple[Entries, NDArray[np.intp]]]:
        # What lies between the picked records is read too, and so counts towards a chunk.
        offsets = binary.offsets_for(merged.entries["size"])[np.append(picks, picks[-1])]
        for chunk in np.split(picks, binary.cuts_every(self.budget.chunk_bytes, offsets)):
            yield merged.entries.take(chunk), merged.runs[chunk]

    def _gather(self, entries: Entries, runs: NDArray[np.intp]) -> Iterator[Any]:
        """Yield records in the given order."""
        by_run, spans = self._spans(entries, runs)
        picks = np.empty(len(by_run), np.intp)
        picks[by_run] = np.arange(0, 2 * len(by_run), 2)
        # Each record is followed by a gap, where repeats may lie.
        yield from binary.in_order([binary.cut(data, np.append(at, at[-1])) for data, at in spans], picks)

    def _spans(
        self, entries: Entries, runs: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], list[tuple[memoryview, binary.Offsets]]]:
        """Order records by run, and return one read of each run with where its records start and stop."""
        by_run = np.argsort(runs.astype(np.min_scalar_type(len(self.readers))), kind="stable")
        starts, ordered = entries["start"][by_run].astype(np.int64), runs[by_run]
        edges = np.stack([starts, starts + entries["size"][by_run]], axis=1)
        firsts = np.flatnonzero(np.diff(ordered, prepend=-1))

        def fetch(span: tuple[int, binary.Offsets]) -> tuple[memoryview, binary.Offsets]:
            run, offsets = span[0], span[1].ravel()
            return self.readers[run].read(int(offsets[0]), int(offsets[-1])), offsets - offsets[0]

        return by_run, self.folder.each(fetch, zip(ordered[firsts], np.split(edges, firsts[1:]), strict=True))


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
            entries = self._reader.entries(self._position, min(self._stop, self._position + count))
            high = np.ascontiguousarray(entries["high"])
            first, end = (
                int(high.searchsorted(self._bounds[0])),
                int(high.searchsorted(self._bounds[1], "right")),
            )
            self._position += end
            self._stop = self._stop if end == len(entries) else self._position
            self.held = (
                np.concatenate([self.held, entries[first:end]]) if len(self.held) else entries[first:end]
            )

    def give_back(self, count: int) -> None:
        """Hold about so many entries at the most. The others are read again when they are due."""
        if len(self.held) > 2 * (count := max(count, FENCE_STEP)):
            self._position -= len(self.held) - count
            self.held = self.held[:count]
        # A view would keep all that was read with it.
        self.held = self.held.copy()

    def take(self, cutoff: tuple[int, ...]) -> Entries:
        count = bisect_right(self.held, cutoff, key=_order_of)
        taken, self.held = self.held[:count], self.held[count:]
        return taken


def _order_of(entry: Any) -> tuple[int, ...]:
    return entry.item()[:3]
