"""``SHARD_index.json``: the byte at which each record of a TFRecord file starts."""

import tempfile
from collections.abc import Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.records import binary
from airflow_tfrecord.storage.checked import FORMAT, check_format
from airflow_tfrecord.storage.scratch import no_scratch_space
from airflow_tfrecord.storage.store import CHUNK_BYTES

INDEX_SUFFIX = "_index.json"


class IndexWriter:
    """Gathers the positions of a file's records, on disk if they are many."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(CHUNK_BYTES)  # noqa: SIM115
        self._file.write(b'{"format":%d,"index":[' % FORMAT)
        self._position = 0

    def add(self, sizes: NDArray[np.uint32]) -> None:
        offsets = self._position + binary.offsets_for(sizes)
        try:
            self._file.write(b"," * (self._position > 0) + msgspec.json.encode(offsets[:-1].tolist())[1:-1])
        except OSError as error:
            raise no_scratch_space(error) from None
        self._position = int(offsets[-1])

    def chunks(self) -> Iterator[bytes]:
        with self._file as file:
            file.write(b"]}\n")
            file.seek(0)
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")


class _Index(msgspec.Struct):
    format: int
    index: list[int]


def parse_index(data: bytes, what: str) -> NDArray[np.int64]:
    """Return the positions in an index."""
    found = msgspec.json.decode(data, type=_Index)
    check_format(found.format, what)
    return np.array(found.index, np.int64)
