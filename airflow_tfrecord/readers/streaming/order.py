"""
Which examples each rank and each loader worker reads, and in which order.

An epoch lays the shards end to end. Each rank gets one stretch of that, and each of its workers a *lane*:
one stretch of the rank's batches. A lane is read in order, a window at a time, and each window is shuffled.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from airflow_tfrecord.errors import InvalidSpecError

_WINDOW_BYTES, _WINDOW_EXAMPLES = 64 << 20, 1 << 16
# A run that resumes reads its window again, so that has to be a small part even of a small split.
_FEWEST_WINDOWS = 8


class Part(NamedTuple):
    """A range of one shard's examples."""

    shard: int
    start: int
    stop: int


class Window(NamedTuple):
    """Examples that are read together, and for each batch that is still due, its places among them."""

    parts: list[Part]
    batches: list[list[int]]


@dataclass(frozen=True)
class Order:
    """One rank's part of one epoch. Without a ``seed``, nothing is shuffled."""

    shard_lengths: Sequence[int]
    example_bytes: int
    batch_size: int
    rank: int
    ranks: int
    seed: int | None
    epoch: int

    @cached_property
    def num_batches(self) -> int:
        """The same for every rank, as one with fewer would leave the others waiting for it."""
        if self._total < self.ranks:
            raise InvalidSpecError(f"The split has {self._total:,} examples, too few for {self.ranks} ranks.")
        return min(self._total // self.ranks, -(-self._total // (self.ranks * self.batch_size)))

    def lane(self, lane: int, lanes: int) -> range:
        """Return a lane's batches. The first lanes have the longer ones, as a loader asks them in turn."""
        size, longer = divmod(self.num_batches, lanes)
        return range(*(size * each + min(each, longer) for each in (lane, lane + 1)))

    def windows(self, lane: range, passed: int) -> Iterator[Window]:
        """Yield the windows of a lane, without the batches that it has ``passed``."""
        most = min(_WINDOW_EXAMPLES, _WINDOW_BYTES // self.example_bytes) // self.batch_size
        size = max(1, min(most, -(-len(lane) // _FEWEST_WINDOWS)))
        for at in range(passed // size * size, len(lane), size) if passed < len(lane) else ():
            first, *rest = map(self._start_of, range(lane[at], lane[at : at + size].stop + 1))
            places = np.arange(rest[-1] - first)
            if self.seed is not None:
                self._random(1, first).shuffle(places)
            batches = np.split(places, [edge - first for edge in rest[:-1]])
            yield Window(
                list(self._parts(first, rest[-1])), [b.tolist() for b in batches[max(0, passed - at) :]]
            )

    @cached_property
    def _total(self) -> int:
        return sum(self.shard_lengths)

    def _start_of(self, batch: int) -> int:
        first, end = (self._total * rank // self.ranks for rank in (self.rank, self.rank + 1))
        if batch == self.num_batches:
            return end
        # No batch is empty, so one near the end may have to leave an example for each that follows.
        return min(first + batch * self.batch_size, end - (self.num_batches - batch))

    @cached_property
    def _laid_out(self) -> tuple[list[int], list[int], int]:
        """Return the shards in order, where each starts, and at which example the epoch starts."""
        shards, turn = list(range(len(self.shard_lengths))), 0
        if self.seed is not None:
            random = self._random(0, 0)
            shards, turn = random.permutation(shards).tolist(), int(random.integers(self._total))
        return shards, [0, *accumulate(self.shard_lengths[shard] for shard in shards)], turn

    def _parts(self, start: int, stop: int) -> Iterator[Part]:
        shards, edges, turn = self._laid_out
        while start < stop:
            place = (start + turn) % self._total
            index = bisect_right(edges, place) - 1
            count = min(stop - start, edges[index + 1] - place)
            yield Part(shards[index], place - edges[index], place - edges[index] + count)
            start += count

    def _random(self, purpose: int, place: int) -> np.random.Generator:
        return np.random.default_rng([(self.seed or 0) % 2**64, self.epoch, purpose, place])
