"""
TFRecord framing. A file is a series of records, each of them, in little-endian order::

    uint64 length | uint32 masked CRC32C of the length | payload | uint32 masked CRC32C of the payload
"""  # noqa: D400, D415

import struct
from collections.abc import Iterator
from typing import IO, Any

import google_crc32c
import numpy as np
import pyarrow as pa

from airflow_tfrecord.records import binary
from airflow_tfrecord.records.pieces import Payloads, Piece, by_length, joined

FRAMING_BYTES = 16
HEADER = struct.Struct("<QI")


class DamagedRecordError(Exception):
    """A record cannot be read. Its message continues a sentence that starts with the record."""


def frame(payloads: Payloads) -> pa.Array:
    """Turn each payload into a record. It is put together in its place, and then gets its checksum."""
    count, header = len(payloads.lengths), by_length(payloads.lengths, _header)
    footer = Piece(binary.rows_of(np.zeros(1, np.uint32)), np.zeros(count, np.int32))
    records = joined([header, *payloads.pieces, footer], payloads.lengths)
    data, offsets = records.buffers()[2], binary.offsets_of(records)
    starts, stops = offsets[:-1] + HEADER.size, offsets[1:] - 4
    checksums = np.fromiter(map(google_crc32c.value, binary.spans_of(data, starts, stops)), np.uint32, count)
    np.ndarray(len(data) - 3, "<u4", data, strides=1)[stops] = _mask(checksums)
    return records


def starts_with_record(data: bytes) -> bool:
    """Tell whether these bytes start with the header of a record."""
    return len(data) >= HEADER.size and data.startswith(_header(HEADER.unpack_from(data)[0]))


def read_records(file: IO[bytes], max_bytes: int = 1 << 31) -> Iterator[bytes]:
    """Yield each payload, after checking both of its checksums."""
    while header := file.read(HEADER.size):
        if len(header) < HEADER.size:
            raise DamagedRecordError("is cut off")
        if not starts_with_record(header):
            raise DamagedRecordError("has a wrong checksum on its length")
        length = HEADER.unpack(header)[0]
        if length > max_bytes:
            raise DamagedRecordError(f"takes {length:,} bytes, past the limit of {max_bytes:,}")
        payload, footer = file.read(length), file.read(4)
        if len(footer) < 4:
            raise DamagedRecordError("is cut off")
        if int.from_bytes(footer, "little") != _mask(google_crc32c.value(payload)):
            raise DamagedRecordError("has a wrong checksum")
        yield payload


def _header(length: int) -> bytes:
    return HEADER.pack(length, _mask(google_crc32c.value(length.to_bytes(8, "little"))))


def _mask(crc: Any) -> Any:
    """Mask one checksum, or an array of them."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
