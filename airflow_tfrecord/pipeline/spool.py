"""
The spool: rows kept in the staging area as Arrow, once they have been read.

The schema has to come from all of the data, so everything is read before anything is encoded. Keeping the
rows means that text is parsed and users' code is run only once, that encoding sees just the rows that the
schema came from, and that a stream which cannot be divided still makes units of an even size.
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import msgspec
import pyarrow as pa

from airflow_tfrecord.sources.base import Reader
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import MOST_BATCH_BYTES, UNIT_BYTES, UNIT_ROWS
from airflow_tfrecord.sources.units import Unit, input_changed
from airflow_tfrecord.storage.checked import Stored, read_checked, write_checked
from airflow_tfrecord.storage.identities import digest_of
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError

# A disk takes rows faster than they are compressed, unless they shrink by this much.
_WORTH_COMPRESSING = 3


class Spooler:
    """Cuts the rows of one unit into files, each of them a unit of its own, named by its content."""

    def __init__(self, folder: Location, unit: Unit) -> None:
        self._folder = folder
        self._unit = msgspec.structs.replace(unit, content=None)
        self._units: list[Unit] = []
        self._compresses = True
        self._start_file()

    def add(self, rows: Rows) -> None:
        batch = _with_identities(rows)
        size = batch.nbytes
        self._streams.append(
            stream := as_stream(batch, compressed=self._compresses or size > MOST_BATCH_BYTES)
        )
        self._compresses = not self._folder.is_local or len(stream) * _WORTH_COMPRESSING < size
        self._rows += len(rows)
        self._size += size
        if self._size >= UNIT_BYTES or self._rows >= UNIT_ROWS // 2:
            self._end_file()

    def finish(self) -> list[Unit]:
        self._end_file()
        return self._units

    def _start_file(self) -> None:
        self._streams, self._rows, self._size = list[bytes](), 0, 0

    def _end_file(self) -> None:
        if self._rows:
            spool = _store(self._folder, self._streams)
            changes = {"spool": spool, "size": self._size, "num_rows": self._rows, "detail": None}
            self._units.append(msgspec.structs.replace(self._unit, **changes))
        self._start_file()


def keep_together(folder: Location, parts: Sequence[Rows]) -> Stored:
    """Store the rows of several units in one file."""
    return _store(folder, [as_stream(_with_identities(rows)) for rows in parts])


def as_stream(batch: pa.RecordBatch, *, compressed: bool = True) -> bytes:
    """Return a batch in Arrow's format for streams."""
    file = io.BytesIO()
    options = pa.ipc.IpcWriteOptions(compression="lz4" if compressed else None, use_threads=False)
    with pa.ipc.new_stream(file, batch.schema, options=options) as stream:
        stream.write_batch(batch)
    return file.getvalue()


def read_scanned(reader: Reader | None, unit: Unit, folder: Location) -> Iterator[Rows]:
    """Read a unit that was scanned: from the spool in ``folder`` if it was kept, else from its source."""
    if unit.spool is None:
        assert reader is not None
        try:
            yield from (item for item in reader.read(unit, {}) if isinstance(item, Rows))
        except NotFoundError as error:
            raise input_changed(error.args[0]) from None
        return
    if unit.spool_row is None:
        yield from _rows_in(read_checked(folder, unit.spool, "prepare", unit.content))
        return
    start = unit.spool_row
    for rows in _shared_rows(folder, unit.spool):
        if -unit.num_rows < start < len(rows):
            yield rows.between(max(0, start), min(len(rows), start + unit.num_rows))
        start -= len(rows)


@lru_cache(maxsize=2)
def _shared_rows(folder: Location, file: Stored) -> list[Rows]:
    """Units that share a file are read one after the other."""
    return list(_rows_in(read_checked(folder, file, "prepare")))


def _store(folder: Location, streams: list[bytes]) -> Stored:
    """Each batch is a stream of its own, as the types of a source's batches may differ."""
    return write_checked(folder, f"{digest_of(streams)}.arrows", streams)


def _with_identities(rows: Rows) -> pa.RecordBatch:
    columns = [pa.array(rows.numbers), pa.nulls(len(rows)) if rows.keys is None else rows.keys]
    fields = [pa.field("", column.type) for column in columns]
    return pa.record_batch([*columns, *rows.batch.columns], schema=pa.schema([*fields, *rows.batch.schema]))


def _rows_in(data: bytes) -> Iterator[Rows]:
    file = pa.BufferReader(data)
    while file.tell() < len(data):
        for batch in pa.ipc.open_stream(file):
            rows = Rows(batch.select(range(2, batch.num_columns)), batch.column(0).to_numpy())
            yield rows if batch.column(1).null_count else replace(rows, keys=batch.column(1))
