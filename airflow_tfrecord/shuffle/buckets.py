"""
Buckets: contiguous ranges of ranks.

Which runs reach into which buckets is stored in pages, so that no worker has to hold the list of all runs.
"""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.records.chunks import Chunk
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.shuffle.merging import Merger
from airflow_tfrecord.shuffle.runs import Run, RunReader
from airflow_tfrecord.shuffle.shards import TO_THE_END, BucketSlice
from airflow_tfrecord.storage.checked import content_hash, read_sealed, seal
from airflow_tfrecord.storage.location import Location

# Their lengths go through XCom, which has to stay small.
_MAX_BUCKETS = 8192
_BUCKET_EXAMPLES = 100_000
_PAGE_BUCKETS = 64


class _Page(msgspec.Struct, frozen=True):
    folder: Location
    ranges: list[tuple[int, int]]
    runs: list[Run]
    keeps_repeats: bool = False


def bucket_count(runs: Sequence[Run]) -> int:
    """Choose how many buckets a split has."""
    return min(_MAX_BUCKETS, -(-sum(run.count for run in runs) // _BUCKET_EXAMPLES))


def bucket_starts(runs: Sequence[Run], count: int, *, shuffled: bool) -> list[int]:
    """Choose the first rank (its high half) of each bucket, so that the buckets are about equally long."""
    if shuffled:
        return [(bucket << 64) // count for bucket in range(count)]
    samples = np.array([run.samples for run in runs], np.uint64)
    weights = np.repeat([run.count / len(run.samples) for run in runs], samples.shape[1])
    order = np.argsort(samples, axis=None, kind="stable")
    picks = np.cumsum(weights[order]).searchsorted(np.arange(1, count) * (weights.sum() / count))
    return sorted({0, *samples.ravel()[order[picks]].tolist()})


def depth_of(runs: Sequence[Run]) -> int:
    """Return the most runs that reach over any one rank."""
    firsts, lasts = (np.sort(np.array([run.samples[end] for run in runs], np.uint64)) for end in (0, -1))
    return int((np.arange(1, len(runs) + 1) - lasts.searchsorted(firsts)).max())


def store_buckets(
    parent: Location,
    folder: Location,
    runs: Sequence[Run],
    starts: Sequence[int],
    *,
    keeps_repeats: bool = False,
) -> Location:
    """Store the pages for the runs in ``folder``, and return where. That is named by what they say."""
    pages = parent / content_hash(folder, runs, starts)
    ranges = [(first, end - 1) for first, end in zip(starts, [*starts[1:], 1 << 64], strict=True)]

    def store(page: int) -> None:
        own = ranges[page * _PAGE_BUCKETS : (page + 1) * _PAGE_BUCKETS]
        reaching = [run for run in runs if run.reaches(own[0][0], own[-1][1])]
        (pages / f"page-{page}.json").write([seal(_Page(folder, own, reaching, keeps_repeats))])

    pages.each(store, range(-(-len(ranges) // _PAGE_BUCKETS)))
    return pages


class Buckets:
    """Reads buckets from their runs. What it has read of one bucket's runs is kept for the next."""

    def __init__(self, pages: Location, budget: Budget) -> None:
        self._pages = pages
        self._budget = budget
        self._page: tuple[int, _Page] | None = None
        self._readers: dict[Run, RunReader] = {}

    def merger(self, bucket: int) -> Merger:
        page = self._load(bucket // _PAGE_BUCKETS)
        first, last = page.ranges[bucket % _PAGE_BUCKETS]
        runs = [run for run in page.runs if run.reaches(first, last)]
        readers = self._readers = {run: self._readers.get(run) or RunReader(page.folder, run) for run in runs}
        return Merger(page.folder, list(readers.values()), first, last, self._budget, page.keeps_repeats)

    def records(self, slices: Iterable[BucketSlice]) -> Iterator[Chunk]:
        """Yield the records of slices. Of those with one key, a dataset has only the first."""
        for bucket, skip, take in slices:
            merger = self.merger(bucket)
            for merged in merger:
                distinct = np.flatnonzero(~merged.repeats)
                picks = distinct[skip:] if take == TO_THE_END else distinct[skip : skip + take]
                skip = max(0, skip - len(distinct))
                if len(picks):
                    yield from merger.chunks(merged, picks)
                if take != TO_THE_END and (take := take - len(picks)) == 0:
                    break

    def _load(self, number: int) -> _Page:
        held = self._page
        if held is None or held[0] != number:
            location = self._pages / f"page-{number}.json"
            if (page := read_sealed(location, _Page)) is None:
                raise StagingError(f"The staged file {location} is gone or damaged.", "encode")
            held = self._page = number, page
        return held[1]
