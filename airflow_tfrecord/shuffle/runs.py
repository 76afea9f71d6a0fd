"""
A run: framed records in order of rank, from which any range of ranks can be read and checked.

The file holds, one after the other::

    records | an index entry for each record | footer: the rank of every 512th record, a hash of each block

A run does not know how the split is cut into buckets, so it can be written before that is decided.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

import msgspec
import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.records import binary
from airflow_tfrecord.shuffle.keys import Ranks, sort_order
from airflow_tfrecord.storage.checked import Stored, write_checked
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError

ENTRY = np.dtype([("high", "<u8"), ("low", "<u8"), ("row", "<i8"), ("start", "<u4"), ("size", "<u4")])
Entries = NDArray[np.void]

FENCE_STEP = 512
_BLOCK_BYTES = 32 << 10
_SAMPLES = 16


class Run(msgspec.Struct, frozen=True, omit_defaults=True):
    """
    What a reader has to know of a run.

    :param samples: Evenly spaced ranks, from its first to its last.
    :param base: What to add to its entries' rows, so that those of all runs compare as in the input.
    """

    file: Stored
    count: int
    record_bytes: int
    footer_hash: int
    samples: tuple[int, ...]
    base: int = 0

    def reaches(self, first: int, last: int) -> bool:
        """Tell whether it may hold a rank whose high half is from ``first`` to ``last``."""
        return first <= self.samples[-1] and last >= self.samples[0]


def write_run(
    folder: Location, name: str, records: Sequence[pa.Array], ranks: Ranks, rows: NDArray[np.int64]
) -> Run:
    """Sort records by rank and store them. ``rows`` says where each came from."""
    order = sort_order(ranks[:, 0], ranks[:, 1], rows)
    index = np.empty(len(order), ENTRY)
    index["high"], index["low"], index["row"] = ranks[order, 0], ranks[order, 1], rows[order]
    index["size"] = np.concatenate([binary.lengths_of(part) for part in records])[order]
    return write_sorted(folder, name, index, binary.in_order(records, order))


def write_sorted(folder: Location, name: str, index: Entries, records: Iterable[bytes]) -> Run:
    """Store records that come in the order of their entries, whose ``start`` is filled in here."""
    offsets = binary.offsets_for(index["size"])
    index["start"] = offsets[:-1]
    footer = bytearray(index["high"][::FENCE_STEP].tobytes())

    def with_footer() -> Iterator[bytes]:
        yield from _hashing_blocks(chain(records, [index.tobytes()]), footer)
        yield bytes(footer)

    file = write_checked(folder, name, with_footer())
    samples = index["high"][np.linspace(0, len(index) - 1, _SAMPLES).astype(np.intp)]
    return Run(file, len(index), int(offsets[-1]), xxhash.xxh3_64_intdigest(footer), tuple(samples.tolist()))


def _hashing_blocks(chunks: Iterable[bytes], hashes: bytearray) -> Iterator[bytes]:
    block, room = xxhash.xxh3_64(), _BLOCK_BYTES
    for chunk in chunks:
        rest = memoryview(chunk)
        while len(rest) >= room:
            block.update(rest[:room])
            hashes += block.digest()
            block, rest, room = xxhash.xxh3_64(), rest[room:], _BLOCK_BYTES
        block.update(rest)
        room -= len(rest)
        yield chunk
    hashes += block.digest()


class RunReader:
    """Reads ranges of a run, and checks every block that it reads."""

    def __init__(self, folder: Location, run: Run) -> None:
        self._location = folder / run.file.name
        self._run = run
        self._body_bytes = run.record_bytes + run.count * ENTRY.itemsize

    def span(self, first: int, last: int) -> tuple[int, int]:
        """Return a range of entries around all whose rank has a high half from ``first`` to ``last``."""
        fences = self._footer[0]
        start = max(0, int(fences.searchsorted(np.uint64(first))) - 1) * FENCE_STEP
        return start, min(self._run.count, int(fences.searchsorted(np.uint64(last), "right")) * FENCE_STEP)

    def entries(self, start: int, stop: int) -> Entries:
        """Read a range of index entries."""
        first, end = (self._run.record_bytes + at * ENTRY.itemsize for at in (start, stop))
        entries = np.frombuffer(bytearray(self.read(first, end)), ENTRY)
        entries["row"] += self._run.base
        return entries

    def read(self, start: int, stop: int) -> memoryview:
        """Read a range of bytes."""
        first, last = start // _BLOCK_BYTES, -(-stop // _BLOCK_BYTES)
        base = first * _BLOCK_BYTES
        data = memoryview(self._fetch(base, min(self._body_bytes, last * _BLOCK_BYTES)))
        found = b"".join(
            xxhash.xxh3_64_digest(data[at : at + _BLOCK_BYTES]) for at in range(0, len(data), _BLOCK_BYTES)
        )
        if found != self._footer[1][first * 8 : last * 8]:
            raise self._damaged()
        return data[start - base : stop - base]

    @cached_property
    def _footer(self) -> tuple[Ranks, bytes]:
        footer = self._fetch(self._body_bytes, self._run.file.size)
        if xxhash.xxh3_64_intdigest(footer) != self._run.footer_hash:
            raise self._damaged()
        fences = -(-self._run.count // FENCE_STEP)
        return np.frombuffer(footer, "<u8", fences), footer[fences * 8 :]

    def _fetch(self, start: int, stop: int) -> bytes:
        try:
            return self._location.read(start, stop)
        except NotFoundError:
            raise self._damaged() from None

    def _damaged(self) -> StagingError:
        # Without its file, the run's receipt is void, and encoding makes it again.
        self._location.delete()
        return StagingError(f"The staged file {self._location} is gone or damaged.", "encode")
