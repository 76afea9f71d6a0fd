"""
The one way to bring rows together: workers write them as Arrow, by partition, and each is then read whole.

A worker's rows for all partitions go into one file, so that there are few files however many partitions.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import google_crc32c
import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.pipeline.spool import as_stream
from airflow_tfrecord.pipeline.unit_rows import UnitReader, Unplaced
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.sources.fetching import fetched
from airflow_tfrecord.sources.sizes import UNIT_BYTES
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.staging.bad_records import SetAside, set_aside
from airflow_tfrecord.staging.digests import on_any_machine
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.packing import packs_of
from airflow_tfrecord.staging.prepared import Prepared
from airflow_tfrecord.staging.receipts import Receipts, WorkItem
from airflow_tfrecord.storage.checked import Stored, write_checked
from airflow_tfrecord.storage.fingerprint import fingerprint
from airflow_tfrecord.storage.identities import digest_of
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError

# Some rows, and the partition of each.
Routed = tuple[pa.RecordBatch, NDArray[Any]]


class Route(ABC):
    """Says what travels of each row, and where to. Its fields name it, so it has to be a dataclass."""

    @abstractmethod
    def rows(self, reader: UnitReader, unit: Unit, index: int, unplaced: Unplaced) -> Iterator[Routed]:
        """Yield what is sent of the unit with this ``index`` among all."""

    def count_items(self, batch: pa.RecordBatch) -> int:
        return len(batch)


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
    """The receipt for some units, or the sum of those of all."""

    pieces: list[Piece] = []
    files: list[Stored] = []
    set_aside: list[SetAside] = []
    left_out: int = 0

    @property
    def partitions(self) -> dict[int, list[Piece]]:
        """Those that have rows, in order, each with its pieces in input order."""
        found = defaultdict(list)
        for piece in self.pieces:
            found[piece.partition].append(piece)
        return dict(sorted(found.items()))


@dataclass(frozen=True)
class Exchange:
    """Runs the exchanges of one build."""

    engine: Engine
    area: Area
    budget: Budget

    def partitions_for(self, inputs: Sequence[Prepared]) -> int:
        """Return so many partitions that a worker can hold a few numbers for each row of one."""
        rows = sum(unit.num_rows for each in inputs for source in each.undivided for unit in source.units)
        return max(1, math.ceil(rows / self.budget.entries))

    def send(self, title: str, inputs: Sequence[Prepared], route: Route, columns: Sequence[str] = ()) -> Sent:
        """Route the undivided rows of some inputs. Beside their identity, only some ``columns`` are read."""
        readers, items, first = list[UnitReader](), {}, 0
        for prepared, source in ((each, source) for each in inputs for source in each.undivided):
            # A row that will be set aside for any of its columns must not count.
            layout = prepared.stored_inputs if prepared.settings.max_bad_records else Group({})
            reader = UnitReader.of(self.area, prepared, source, layout, *columns)
            name = fingerprint(
                title, route, source.reader, reader.splits, layout, prepared.columns, reader.key
            )
            for pack in packs_of([unit.size for unit in source.units]):
                units, start = source.units[pack.start : pack.stop], first + pack.start
                own = fingerprint(name, start, list(map(on_any_machine, units)), reader.rule_for(units[0]))
                items[own] = WorkItem(
                    (len(readers), start, units), sum(unit.size or 0 for unit in units) // 4
                )
            readers.append(reader)
            first += len(source.units)
        folder = self.area.exchange
        receipts = Receipts(
            folder, Sent, "prepare", lambda sent: all(f.is_intact_in(folder) for f in sent.files)
        )
        work = partial(_send, folder, readers, route)
        done = receipts.collect(self.engine, title, work, items, is_bookkeeping=True)
        pieces, bad = [p for each in done for p in each.pieces], [r for each in done for r in each.set_aside]
        return Sent(pieces, [], bad, sum(each.left_out for each in done))

    def query(
        self, title: str, sql: str, partitions: Sequence[tuple[list[Piece], Mapping[str, Any]]]
    ) -> list[pa.RecordBatch]:
        """Run DuckDB's SQL on each partition, as the table ``partition``, with its own parameters."""
        items = {
            fingerprint(sql, each): WorkItem(each, sum(16 * p.rows for p in each[0])) for each in partitions
        }
        work = partial(_query, self.area.exchange, sql)
        done = Receipts(self.area.exchange, bytes, "prepare").collect(
            self.engine, title, work, items, noun="partitions", is_bookkeeping=True
        )
        return [pa.ipc.open_stream(result).read_next_batch() for result in done]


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


def _send(
    folder: Location, readers: list[UnitReader], route: Route, item: tuple[int, int, list[Unit]]
) -> Sent:
    (source, first, units), sent, held, size = item, Sent(), list[Routed](), 0
    for index, unit in enumerate(fetched(units, readers[source].spool), first):
        unplaced = Unplaced()
        for routed in route.rows(readers[source], unit, index, unplaced):
            held.append(routed)
            if (size := size + routed[0].nbytes) >= UNIT_BYTES:
                _write(folder, route, held, sent)
                held, size = [], 0
        sent.set_aside += set_aside(unit, unplaced.bad)
        sent.left_out += unplaced.left_out
    _write(folder, route, held, sent)
    return sent


def _write(folder: Location, route: Route, held: list[Routed], sent: Sent) -> None:
    streams, counts = [], []
    for _, alike in groupby(held, lambda routed: routed[0].schema):
        batches, partitions = zip(*alike, strict=True)
        order = np.argsort(own := np.concatenate(partitions), stable=True)
        batch = pa.concat_batches(batches).take(order)
        for partition, start, rows in zip(
            *np.unique(own[order], return_index=True, return_counts=True), strict=True
        ):
            streams.append(as_stream(part := batch.slice(start, rows)))
            counts.append((int(partition), len(part), route.count_items(part)))
    if streams:
        sent.files.append(file := write_checked(folder, f"{digest_of(streams)}.arrows", streams))
        start = 0
        for stream, own_counts in zip(streams, counts, strict=True):
            sent.pieces.append(
                Piece(*own_counts, file.name, start, start + len(stream), google_crc32c.value(stream))
            )
            start += len(stream)


def _query(folder: Location, sql: str, item: tuple[list[Piece], Mapping[str, Any]]) -> bytes:
    from airflow_tfrecord.steps.database import database

    pieces, parameters = item
    database().register("partition", pa.Table.from_batches(folder.each(partial(read_piece, folder), pieces)))
    try:
        result = database().sql(sql, params=dict(parameters) or None).to_arrow_table()
    finally:
        database().unregister("partition")
    return as_stream(pa.record_batch([column.combine_chunks() for column in result.columns], result.schema))
