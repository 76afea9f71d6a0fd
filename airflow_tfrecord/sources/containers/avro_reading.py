"""From Avro's blocks to Arrow batches that have the types of the file's schema."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import fastavro

from airflow_tfrecord.errors import BadInputError, DatasetError
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.sources.containers.avro_schema import Columns
from airflow_tfrecord.sources.files.opening import open_file, reading_as
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import BATCH_BYTES, UNIT_BYTES
from airflow_tfrecord.sources.units import Unit

_SYNC_BYTES, _BUFFER_BYTES = 16, 1 << 20
# Python objects take many times the memory of their Arrow form.
_BATCH_VALUES = 200_000
_HEADER = {
    "type": "record",
    "name": "Header",
    "fields": [
        {"name": "magic", "type": {"type": "fixed", "name": "Magic", "size": 4}},
        {"name": "meta", "type": {"type": "map", "values": "bytes"}},
        {"name": "sync", "type": {"type": "fixed", "name": "Sync", "size": _SYNC_BYTES}},
    ],
}


class _WithHeader:
    """A file from where it stands, behind another header."""

    def __init__(self, header: Any, file: IO[bytes]) -> None:
        self._header, self._file, self.tell = io.BytesIO(), file, file.tell
        fastavro.schemaless_writer(self._header, _HEADER, header)
        self._header.seek(0)

    def read(self, size: int) -> bytes:
        return self._header.read(size) or self._file.read(size)


def block_starts(unit: Unit) -> list[int]:
    """Find a block every so often. Each starts after the random marker that ends the file's header."""
    with _opened(unit) as (file, _):
        file.seek(-_SYNC_BYTES, io.SEEK_CUR)
        marker, starts = file.read(_SYNC_BYTES), []
        for offset in range(file.tell() + UNIT_BYTES // 4, unit.files[0].size, UNIT_BYTES // 4):
            file.seek(offset)
            if (found := file.read(_BUFFER_BYTES).find(marker)) >= 0:
                starts.append(offset + found + _SYNC_BYTES)
    return starts


def read_rows(unit: Unit, wants: Needed) -> Iterator[Rows]:
    """Yield the wanted fields of the records in a unit's range of bytes."""
    with _opened(unit) as (file, blocks):
        schema = json.loads(blocks.metadata["avro.schema"])
        if not isinstance(schema, dict) or schema["type"] != "record":
            raise BadInputError(f"{unit.path} holds single values, and not records with named fields.")
        columns = Columns(schema, {field["name"] for field in schema["fields"] if wants(field["name"])})
        file.seek(0)
        header: Any = fastavro.schemaless_reader(file, _HEADER)
        header["meta"]["avro.schema"] = json.dumps(columns.schema).encode()
        file.seek(max(file.tell(), unit.start))
        blocks = fastavro.block_reader(
            _WithHeader(header, file),  # type: ignore[arg-type]
            return_record_name=columns.names_records,
            return_record_name_override=True,
        )
        count = 0
        for records in _batches(blocks, len(schema["fields"])):
            yield from Rows.of_columns(
                columns.of(records), Spelling(), range(count, count + len(records))
            ).in_parts()
            count += len(records)


@contextmanager
def _opened(unit: Unit) -> Iterator[tuple[IO[bytes], Any]]:
    with reading_as("Avro", unit):
        try:
            file = io.BufferedReader(open_file(unit, unit.stop), _BUFFER_BYTES)
            yield file, fastavro.block_reader(file)
        except (DatasetError, MemoryError):
            raise
        except Exception as error:
            # fastavro and its codecs raise errors of many kinds.
            raise OSError(str(error) or "it is cut off or damaged") from None


def _batches(blocks: Any, width: int) -> Iterator[list[Any]]:
    records: list[Any] = []
    size = 0
    for block in blocks:
        each = (
            block.bytes_.getbuffer().nbytes // max(1, block.num_records)
            + width * BATCH_BYTES // _BATCH_VALUES
        )
        for record in block:
            records.append(record)
            size += each
            if size >= BATCH_BYTES:
                yield records
                records, size = [], 0
    if records:
        yield records
