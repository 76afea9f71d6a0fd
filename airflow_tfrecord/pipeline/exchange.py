"""
The one way to bring rows together: workers write them as Arrow, by partition, and DuckDB then works on each.

A worker's rows for all partitions go into one file, so that there are few files however many partitions.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from typing import Any

import google_crc32c
import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.pipeline.spool import as_stream
from airflow_tfrecord.pipeline.unit_rows import Unplaced
from airflow_tfrecord.pipeline.workspace import workspace
from airflow_tfrecord.schema.findings import total_of
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.sources.fetching import fetched
from airflow_tfrecord.sources.sizes import UNIT_BYTES
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.staging.bad_records import SetAside, set_aside
from airflow_tfrecord.staging.digests import on_any_machine
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.packing import packs_of
from airflow_tfrecord.staging.receipts import Receipts, WorkItem
from airflow_tfrecord.storage.checked import Stored, write_checked
from airflow_tfrecord.storage.fingerprint import fingerprint
from airflow_tfrecord.storage.identities import digest_of
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError

# Some rows, and the partition of each.
Routed = tuple[pa.RecordBatch, NDArray[Any]]


class Sender(ABC):
    """Says what travels of the rows of some units, and where to."""

    @abstractmethod
    def rows(self, unit: Unit, index: int, unplaced: Unplaced) -> Iterator[Routed]:
        """Yield what is sent of the unit with this ``index`` among all."""

    @abstractmethod
    def identity(self, unit: Unit) -> object:
        """Return all that decides that, beside the unit."""

    def count_items(self, batch: pa.RecordBatch) -> int:
        return len(batch)

    def counts(self, batch: pa.RecordBatch) -> Mapping[str, int]:
        """Count what is to be added up over all that is sent."""
        return {}


class Piece(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One batch of a partition, as a range of a file."""

    partition: int
    rows: int
    items: int
    file: str
    start: int
    stop: int
    crc32c: int


class Sent(msgspec.Struct):
    """The receipt for some work, or the sum of those of all. ``schemas`` are those that the pieces have."""

    pieces: list[Piece] = []
    files: list[Stored] = []
    schemas: list[bytes] = []
    set_aside: list[SetAside] = []
    left_out: int = 0
    counts: dict[str, int] = {}

    @property
    def partitions(self) -> dict[int, list[Piece]]:
        """Those that have rows, in order, each with its pieces in input order."""
        found = defaultdict(list)
        for piece in (piece for piece in self.pieces if piece.rows):
            found[piece.partition].append(piece)
        return dict(sorted(found.items()))


class Partition(msgspec.Struct, frozen=True):
    """What a query is run on: some ``tables``, each of one or more pieces with one schema."""

    tables: dict[str, list[Piece]]
    parameters: dict[str, Any] = {}


@dataclass(frozen=True)
class Exchange:
    """Runs the exchanges of one build."""

    engine: Engine
    area: Area
    budget: Budget

    def partitions_for(self, rows: int) -> int:
        """Return so many partitions that a worker can hold a few numbers for each row of one."""
        return max(1, math.ceil(rows / self.budget.entries))

    def send(self, title: str, inputs: Sequence[tuple[Sender, Sequence[Unit]]]) -> Sent:
        """Send the rows of some units."""
        items, first = {}, 0
        for number, (sender, own) in enumerate(inputs):
            for pack in packs_of([unit.size for unit in own]):
                units, start = own[pack.start : pack.stop], first + pack.start
                name = fingerprint(title, sender.identity(units[0]), start, list(map(on_any_machine, units)))
                items[name] = WorkItem((number, start, units), sum(unit.size or 0 for unit in units) // 2)
            first += len(own)
        return self._sent(title, partial(_send, self.area, [sender for sender, _ in inputs]), items, "units")

    def resend(self, title: str, sql: str, partitions: Sequence[Partition]) -> Sent:
        """Run DuckDB's SQL on each partition, and send its rows on to those in their column ``partition``."""
        work = partial(_resend, self.area.exchange, self.budget, title, sql)
        return self._sent(title, work, _work_items(sql, partitions), "partitions")

    def query(self, title: str, sql: str, partitions: Sequence[Partition]) -> list[pa.RecordBatch]:
        """Run DuckDB's SQL on each partition, and return its result, which has to be small."""
        work, items = (
            partial(_query, self.area.exchange, self.budget, title, sql),
            _work_items(sql, partitions),
        )
        done = Receipts(self.area.exchange, bytes, "prepare").collect(
            self.engine, title, work, items, noun="partitions", is_bookkeeping=True
        )
        return [pa.ipc.open_stream(result).read_next_batch() for result in done]

    def store(self, batch: pa.RecordBatch) -> list[Piece]:
        """Make a table of a few rows that the task has, or of none."""
        sent = Sent()
        _write_streams(self.area.exchange, [(as_stream(batch), (0, len(batch), len(batch)))], sent)
        return sent.pieces

    def _sent(self, title: str, work: Any, items: Mapping[str, WorkItem], noun: str) -> Sent:
        folder = self.area.exchange
        receipts = Receipts(
            folder, Sent, "prepare", lambda sent: all(f.is_intact_in(folder) for f in sent.files)
        )
        done = receipts.collect(self.engine, title, work, items, noun=noun, is_bookkeeping=True)
        return Sent(
            pieces=[piece for each in done for piece in each.pieces],
            schemas=list(dict.fromkeys(schema for each in done for schema in each.schemas)),
            set_aside=[record for each in done for record in each.set_aside],
            left_out=sum(each.left_out for each in done),
            counts=total_of(each.counts for each in done),
        )


def by_hash(hashes: NDArray[np.uint64], count: int) -> NDArray[np.uint64]:
    """Cut the range of hashes into partitions, which are then in the order of their hashes."""
    return (hashes >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)


def read_piece(folder: Location, piece: Piece) -> pa.RecordBatch:
    """Read a batch that was sent."""
    try:
        data = (folder / piece.file).read(piece.start, piece.stop)
    except NotFoundError:
        data = b""
    if google_crc32c.value(data) != piece.crc32c:
        raise StagingError(f"The staged file {folder / piece.file} is gone or damaged.")
    return pa.ipc.open_stream(data).read_next_batch()


def read_pieces(folder: Location, pieces: Sequence[Piece]) -> Iterator[pa.RecordBatch]:
    """Read some batches in order, and small ones ahead of their use."""
    read = partial(read_piece, folder)
    for is_small, some in groupby(pieces, lambda piece: piece.stop - piece.start < UNIT_BYTES // 64):
        yield from (folder.ahead if is_small else map)(read, list(some))


def answer(folder: Location, budget: Budget, title: str, sql: str, of: Partition) -> Iterator[pa.RecordBatch]:
    """Run a query on a partition here."""
    with workspace(budget, f"{title}: a partition") as space:
        for name, pieces in of.tables.items():
            first = next(batches := read_pieces(folder, pieces))
            space.load(name, [first.schema], chain([first], batches))
        yield from space.run(sql, of.parameters)


def _work_items(sql: str, partitions: Sequence[Partition]) -> dict[str, WorkItem]:
    return {
        fingerprint(sql, number, each): WorkItem(
            each, sum(16 * p.rows for t in each.tables.values() for p in t)
        )
        for number, each in enumerate(partitions)
    }


def _query(folder: Location, budget: Budget, title: str, sql: str, partition: Partition) -> bytes:
    return as_stream(pa.concat_batches(list(answer(folder, budget, title, sql, partition))))


def _resend(folder: Location, budget: Budget, title: str, sql: str, partition: Partition) -> Sent:
    sent, batches = Sent(), answer(folder, budget, title, sql, partition)
    _write(folder, ((b.drop_columns("partition"), b["partition"].to_numpy()) for b in batches), sent, len)
    return sent


def _send(area: Area, senders: list[Sender], item: tuple[int, int, list[Unit]]) -> Sent:
    (number, first, units), sent, counts = item, Sent(), Counter[str]()

    def routed() -> Iterator[Routed]:
        for index, unit in enumerate(fetched(units, area.spool), first):
            unplaced = Unplaced()
            for batch, partitions in senders[number].rows(unit, index, unplaced):
                counts.update(senders[number].counts(batch))
                yield batch, partitions
            sent.set_aside += set_aside(unit, unplaced.bad)
            sent.left_out += unplaced.left_out

    _write(area.exchange, routed(), sent, senders[number].count_items)
    sent.counts = dict(counts)
    return sent


def _write(folder: Location, routed: Iterable[Routed], sent: Sent, count_items: Any) -> None:
    held, size = list[Routed](), 0
    for each in routed:
        held.append(each)
        if (size := size + each[0].nbytes) >= UNIT_BYTES:
            _write_streams(folder, list(_streams(held, sent, count_items)), sent)
            held, size = [], 0
    _write_streams(folder, list(_streams(held, sent, count_items)), sent)


def _streams(
    held: list[Routed], sent: Sent, count_items: Any
) -> Iterator[tuple[bytes, tuple[int, int, int]]]:
    for schema, alike in groupby(held, lambda routed: routed[0].schema):
        sent.schemas = list(dict.fromkeys([*sent.schemas, schema.serialize().to_pybytes()]))
        batches, partitions = zip(*alike, strict=True)
        order = np.argsort(own := np.concatenate(partitions), stable=True)
        batch = pa.concat_batches(batches)
        batch = batch.take(order) if (own[1:] < own[:-1]).any() else batch
        for partition, start, rows in zip(
            *np.unique(own[order], return_index=True, return_counts=True), strict=True
        ):
            part = batch.slice(start, rows)
            yield as_stream(part), (int(partition), len(part), count_items(part))


def _write_streams(folder: Location, streams: list[tuple[bytes, tuple[int, int, int]]], sent: Sent) -> None:
    if streams:
        chunks, start = [stream for stream, _ in streams], 0
        sent.files.append(file := write_checked(folder, f"{digest_of(chunks)}.arrows", chunks))
        for stream, counts in streams:
            sent.pieces.append(
                Piece(*counts, file.name, start, start + len(stream), google_crc32c.value(stream))
            )
            start += len(stream)
