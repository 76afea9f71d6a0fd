"""
The spool: rows kept in the staging area as Arrow, once they have been read.

The schema has to come from all of the data, so everything is read before anything is encoded. Keeping the
rows means that text is parsed and users' code is run only once, that encoding sees just the rows that the
schema came from, and that a stream which cannot be divided still makes units of an even size.
"""

from collections.abc import Iterator
from dataclasses import replace

import msgspec
import pyarrow as pa

from airflow_tfrecord.sources.base import Reader
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import UNIT_BYTES, UNIT_ROWS
from airflow_tfrecord.sources.units import Unit, input_changed
from airflow_tfrecord.storage.checked import read_checked, write_checked
from airflow_tfrecord.storage.identities import digest_of
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Spooler:
    """Cuts the rows of one unit into files, each of them a unit of its own, named by its content."""

    def __init__(self, folder: Location, unit: Unit) -> None:
        self._folder = folder
        self._unit = msgspec.structs.replace(unit, content=None)
        self._units: list[Unit] = []
        self._start_file()

    def add(self, rows: Rows) -> None:
        # Each batch is a stream of its own, as the types of a source's batches may differ.
        columns = [pa.array(rows.numbers), pa.nulls(len(rows)) if rows.keys is None else rows.keys]
        fields = [pa.field("", column.type) for column in columns]
        batch = pa.record_batch(
            [*columns, *rows.batch.columns], schema=pa.schema([*fields, *rows.batch.schema])
        )
        self._streams.append(as_stream(batch))
        self._rows += len(rows)
        self._size += batch.nbytes
        if self._size >= UNIT_BYTES or self._rows >= UNIT_ROWS // 2:
            self._end_file()

    def finish(self) -> list[Unit]:
        self._end_file()
        return self._units

    def _start_file(self) -> None:
        self._streams, self._rows, self._size = list[bytes](), 0, 0

    def _end_file(self) -> None:
        if self._rows:
            spool = write_checked(self._folder, f"{digest_of(self._streams)}.arrows", self._streams)
            changes = {"spool": spool, "size": self._size, "num_rows": self._rows, "detail": None}
            self._units.append(msgspec.structs.replace(self._unit, **changes))
        self._start_file()


def as_stream(batch: pa.RecordBatch) -> bytes:
    """Return a batch in Arrow's format for streams."""
    file = pa.BufferOutputStream()
    with pa.ipc.new_stream(file, batch.schema, options=_OPTIONS) as stream:
        stream.write_batch(batch)
    return file.getvalue().to_pybytes()


def read_scanned(reader: Reader | None, unit: Unit, folder: Location) -> Iterator[Rows]:
    """Read a unit that was scanned: from the spool in ``folder`` if it was kept, else from its source."""
    if unit.spool is None:
        assert reader is not None
        try:
            yield from (item for item in reader.read(unit, {}) if isinstance(item, Rows))
        except NotFoundError as error:
            raise input_changed(error.args[0]) from None
        return
    data = read_checked(folder, unit.spool, "prepare", unit.content)
    file = pa.BufferReader(data)
    while file.tell() < len(data):
        for batch in pa.ipc.open_stream(file):
            rows = Rows(batch.select(range(2, batch.num_columns)), batch.column(0).to_numpy())
            yield rows if batch.column(1).null_count else replace(rows, keys=batch.column(1))
