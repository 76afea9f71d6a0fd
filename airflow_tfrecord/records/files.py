"""The kinds of file that hold records. A file's bytes do not depend on the pieces in which those arrive."""

import bz2
import io
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.records import binary
from airflow_tfrecord.records.chunks import Chunk
from airflow_tfrecord.records.signatures import SIGNATURE_BYTES, described
from airflow_tfrecord.records.tfrecord import (
    FRAMING_BYTES,
    HEADER,
    DamagedRecordError,
    read_records,
    starts_with_record,
)
from airflow_tfrecord.storage.reader import RangedReader
from airflow_tfrecord.storage.scratch import scratch_folder
from airflow_tfrecord.storage.store import CHUNK_BYTES, in_parts

# As TFDS has them.
_PARQUET_SCHEMA = pa.schema([("data", pa.binary())])
_ARRAY_RECORD_OPTIONS = "group_size:1"
# Arrow's gzip codec reads zlib too.
ARROW_CODECS = {"gzip": "gzip", "zlib": "gzip", "bzip2": "bz2", "zstd": "zstd"}


def file_bytes(chunks: Iterable[Chunk], file_format: str, compression: str = "none") -> Iterator[bytes]:
    """Yield the bytes of a file with these records."""
    if file_format == "parquet":
        return _parquet(_payloads(chunks))
    if file_format == "array_record":
        return _array_record(_payloads(chunks))
    return compressed((buffer for chunk in chunks for buffer in chunk.buffers), compression)


def compressed(buffers: Iterator[bytes], compression: str) -> Iterator[bytes]:
    """Compress a stream, at each format's usual level."""
    if compression == "none":
        yield from buffers
        return
    compressor: Any
    if compression == "bzip2":
        compressor = bz2.BZ2Compressor()
    elif compression == "zstd":
        import zstandard

        compressor = zstandard.ZstdCompressor(write_checksum=True).compressobj()
    else:
        from zlib_ng import zlib_ng

        compressor = zlib_ng.compressobj(wbits=31 if compression == "gzip" else 15)
    # What a compressor makes may depend on where its input was cut.
    yield from map(compressor.compress, in_parts(buffers, 1 << 20))
    yield compressor.flush()


def compression_of(file: RangedReader, name: str) -> str:
    """Tell from its first bytes how a TFRecord file is compressed."""
    start = file.read(SIGNATURE_BYTES)
    if not start or starts_with_record(start):
        return "none"
    if start[0] & 0x0F == 8 and int.from_bytes(start[:2]) % 31 == 0:
        return "zlib"
    for compression, magic in (("gzip", b"\x1f\x8b"), ("bzip2", b"BZh"), ("zstd", b"\x28\xb5\x2f\xfd")):
        if start.startswith(magic):
            return compression
    if what := described(start):
        raise BadInputError(f"{name} is {what}, and cannot be read as a TFRecord file.")
    raise BadInputError(f"{name} does not start like a TFRecord file, whether plain or compressed.")


def read_file(file: RangedReader, file_format: str, compression: str = "none") -> Iterator[bytes]:
    """Yield the payloads of a file, each checked as far as its format allows."""
    try:
        if file_format == "parquet":
            import pyarrow.parquet as pq

            table = pq.ParquetFile(file, buffer_size=CHUNK_BYTES, page_checksum_verification=True)
            for group in range(table.num_row_groups):
                yield from table.read_row_group(group, use_threads=False).column(0).to_pylist()
        elif file_format == "array_record":
            yield from _read_array_record(file)
        else:
            stream: Any = io.BufferedReader(file, CHUNK_BYTES)
            if compression != "none":
                stream = io.BufferedReader(
                    pa.CompressedInputStream(stream, ARROW_CODECS[compression]), CHUNK_BYTES
                )
            yield from read_records(stream)
    except (OSError, RuntimeError, pa.ArrowInvalid) as error:
        # The storage raises errors of its own, so these come from the format.
        raise DamagedRecordError(f"cannot be read: {' '.join(str(error).split())}") from None


def _payloads(chunks: Iterable[Chunk]) -> Iterator[pa.Array]:
    """Take the framing off."""
    for chunk in chunks:
        offsets = binary.offsets_for(chunk.sizes)
        edges = np.stack([offsets[:-1] + HEADER.size, offsets[1:] - (FRAMING_BYTES - HEADER.size)], axis=1)
        yield binary.cut(b"".join(chunk.buffers), edges.ravel()).take(np.arange(0, edges.size, 2))


def _row_groups(arrays: Iterable[pa.Array]) -> Iterator[pa.Array]:
    """Cut wherever the file's records pass a multiple of one size."""
    held: list[pa.Array] = []
    position = 0
    for array in arrays:
        offsets = position + binary.offsets_for(binary.lengths_of(array) + FRAMING_BYTES)
        start = 0
        for stop in np.flatnonzero(np.diff(offsets // CHUNK_BYTES)).tolist():
            yield pa.concat_arrays([*held, array[start : stop + 1]])
            held, start = [], stop + 1
        held += [array[start:]] if start < len(array) else []
        position = int(offsets[-1])
    if held:
        yield pa.concat_arrays(held)


class _Pipe(io.RawIOBase):
    """Holds what was written to it until that is taken."""

    def __init__(self) -> None:
        self._held: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._held.append(bytes(data))
        return len(data)

    def take(self) -> list[bytes]:
        taken, self._held = self._held, []
        return taken


def _parquet(arrays: Iterable[pa.Array]) -> Iterator[bytes]:
    import pyarrow.parquet as pq

    pipe = _Pipe()
    options = {"use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    with pq.ParquetWriter(pipe, _PARQUET_SCHEMA, **options) as writer:
        for group in _row_groups(arrays):
            writer.write_table(pa.table([group.cast(pa.binary())], _PARQUET_SCHEMA), len(group))
            yield from pipe.take()
    yield from pipe.take()


def _array_record(arrays: Iterable[pa.Array]) -> Iterator[bytes]:
    from array_record.python.array_record_module import ArrayRecordWriter

    # The library writes only to a local path.
    with scratch_folder() as folder:
        path = folder / "shard"
        writer = ArrayRecordWriter(str(path), f"{_ARRAY_RECORD_OPTIONS},max_parallelism:1")
        try:
            for array in arrays:
                for payload in array.to_pylist():
                    writer.write(payload)
        finally:
            writer.close()
        with path.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def _read_array_record(file: RangedReader) -> Iterator[bytes]:
    from array_record.python.array_record_module import ArrayRecordReader

    with file.on_disk() as path:
        reader = ArrayRecordReader(path)
        try:
            for _ in range(reader.num_records()):
                yield reader.read()
        finally:
            reader.close()
