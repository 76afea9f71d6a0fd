"""Buckets: contiguous ranges of ranks, each small enough to merge from all runs in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.records import binary
from airflow_tfrecord.shuffle.keys import sort_order
from airflow_tfrecord.shuffle.runs import Entries, Run, RunReader
from airflow_tfrecord.shuffle.shards import TO_THE_END, BucketSlice
from airflow_tfrecord.storage.location import Location

# Their lengths go through XCom, which has to stay small.
_MAX_BUCKETS = 8192
_BUCKET_EXAMPLES = 100_000
_WINDOW_BYTES = 32 << 20


def bucket_starts(runs: Sequence[Run], *, shuffled: bool) -> list[int]:
    """Choose the first rank (its high half) of each bucket, so that the buckets are about equally long."""
    num_examples = sum(run.count for run in runs)
    count = min(_MAX_BUCKETS, -(-num_examples // _BUCKET_EXAMPLES))
    if shuffled:
        return [(bucket << 64) // count for bucket in range(count)]
    samples = np.array([run.samples for run in runs], np.uint64)
    weights = np.repeat([run.count / len(run.samples) for run in runs], samples.shape[1])
    order = np.argsort(samples, axis=None, kind="stable")
    picks = np.cumsum(weights[order]).searchsorted(np.arange(1, count) * (num_examples / count))
    return sorted({0, *samples.ravel()[order[picks]].tolist()})


@dataclass(frozen=True)
class Bucket:
    """A bucket's index entries in order of rank, the run of each, and which repeat the key before them."""

    entries: Entries
    runs: NDArray[np.intp]
    repeats: NDArray[np.bool_]


class Buckets:
    """Reads the buckets of a split from its runs, which are given in input order."""

    def __init__(self, folder: Location, runs: Sequence[Run], starts: Sequence[int]) -> None:
        self._folder = folder
        self._readers = [RunReader(folder, run) for run in runs]
        self._edges = [*starts, 1 << 64]

    def load(self, bucket: int) -> Bucket:
        """Merge the index entries of one bucket. Of those with one key, the first in the input leads."""
        first, last = self._edges[bucket], self._edges[bucket + 1] - 1
        parts = self._folder.each(lambda reader: reader.entries(first, last), self._readers)
        entries = np.frombuffer(b"".join(part.data for part in parts), parts[0].dtype)
        order = sort_order(entries["high"], entries["low"])
        entries = entries.take(order)
        repeats = np.zeros(len(entries), np.bool_)
        repeats[1:] = (np.diff(entries["high"]) == 0) & (np.diff(entries["low"]) == 0)
        return Bucket(entries, np.repeat(np.arange(len(parts)), list(map(len, parts)))[order], repeats)

    def records(self, part: BucketSlice) -> Iterator[tuple[int, Iterator[bytes]]]:
        """Yield a slice of a bucket in pieces of bounded size: a count, and that many framed records."""
        bucket = self.load(part.bucket)
        kept = np.flatnonzero(~bucket.repeats)[part.skip :]
        if part.take != TO_THE_END:
            kept = kept[: part.take]
        # Repeats lie between the records that are kept, so they are read too, and count towards a window.
        offsets = binary.offsets_for(bucket.entries["size"])
        for window in np.split(kept, binary.cuts_every(_WINDOW_BYTES, offsets[np.append(kept, kept[-1])])):
            yield len(window), self._gather(bucket.entries.take(window), bucket.runs[window])

    def _gather(self, entries: Entries, runs: NDArray[np.intp]) -> Iterator[bytes]:
        """Fetch records with one read from each run, and yield them in the given order."""
        by_run = np.argsort(runs.astype(np.min_scalar_type(len(self._readers))), kind="stable")
        starts = entries["start"][by_run].astype(np.int64)
        edges = np.stack([starts, starts + entries["size"][by_run]], axis=1)
        used, firsts = np.unique(runs[by_run], return_index=True)

        def fetch(span: tuple[int, binary.Offsets]) -> pa.Array:
            """Cut a run's span into its records and the gaps after them, where repeats may lie."""
            run, offsets = span[0], span[1].ravel()
            data = self._readers[run].read(int(offsets[0]), int(offsets[-1]))
            return binary.cut(data, np.append(offsets, offsets[-1]) - offsets[0])

        picks = np.empty(len(by_run), np.intp)
        picks[by_run] = np.arange(0, 2 * len(by_run), 2)
        return binary.in_order(
            self._folder.each(fetch, zip(used, np.split(edges, firsts[1:]), strict=True)), picks
        )
