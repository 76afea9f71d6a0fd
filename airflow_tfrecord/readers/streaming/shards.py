"""Reading ranges of examples from the shards of a split, each record checked as far as its format allows."""

import io
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa
import tenacity
from numpy.typing import NDArray

from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, StorageUnavailableError
from airflow_tfrecord.readers.streaming import array_record
from airflow_tfrecord.readers.streaming.order import Part
from airflow_tfrecord.records.index import INDEX_SUFFIX, parse_index
from airflow_tfrecord.records.tfrecord import FRAMING_BYTES, DamagedRecordError, read_records
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.reader import RangedReader
from airflow_tfrecord.storage.store import CHUNK_BYTES, FileInfo, NotFoundError

# The byte at which a TFRecord starts is known only to whoever has read up to it. Some of those are marked.
Marks = NDArray[np.int64]

_MARK_BYTES, _FEWEST_MARKS, _MOST_MARKS = 256 << 10, 1024, 1 << 20
_TRIES, FIRST_WAIT_SECONDS = 6, 0.5


@dataclass(frozen=True)
class Shards:
    """The files of a split, as they were when it was opened."""

    folder: Location
    file_format: str
    files: list[FileInfo]
    lengths: list[int]
    are_indexed: bool

    @classmethod
    def of(cls, version: Version, split: str | None) -> Self:
        lengths = dict(version.shards(split))
        if version.compression != "none":
            raise InvalidSpecError(f"{version.folder} is compressed, and so cannot be read from the middle.")
        names = list(lengths)
        are_indexed = version.manifest is not None and all(
            name + INDEX_SUFFIX in version.files for name in names
        )
        files = list(map(version.file, names))
        return cls(version.folder, version.info.file_format, files, list(lengths.values()), are_indexed)

    @cached_property
    def example_bytes(self) -> int:
        return max(1, sum(file.size for file in self.files) // max(1, sum(self.lengths)))

    @cached_property
    def stride(self) -> int:
        """How many examples lie between two marks."""
        total = sum(self.lengths)
        return max(1, total // _MOST_MARKS, min(_MARK_BYTES // self.example_bytes, total // _FEWEST_MARKS))

    @cached_property
    def first_marks(self) -> list[int]:
        """Where each shard's marks start among all, and then how many there are."""
        return [0, *accumulate(length // self.stride + 1 for length in self.lengths)]

    def mark_before(self, part: Part, marks: Marks) -> int:
        """Return the last mark that is known, up to the start of a part. A shard's first one always is."""
        first = self.first_marks[part.shard]
        # A copy, as other workers set marks meanwhile.
        known = marks[first : first + part.start // self.stride + 1] != 0
        return first + int(np.flatnonzero(known).max(initial=0))


class ShardCursor:
    """Reads parts. One that goes on where the last has ended does so in the same stream."""

    def __init__(self, shards: Shards, marks: Marks) -> None:
        self._shards, self._marks = shards, marks
        self._stream: Generator[bytes, None, None] | None = None
        self._next = (-1, 0)

    def read(self, parts: Sequence[Part]) -> list[bytes]:
        # An object store has tried for minutes when it gives up. A mounted disk has not.
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(StorageUnavailableError),
            wait=tenacity.wait_random_exponential(FIRST_WAIT_SECONDS),
            stop=tenacity.stop_after_attempt(_TRIES if self._shards.folder.is_local else 1),
            reraise=True,
        )
        return [payload for part in parts for payload in retrying(self._read, part)]

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream = None

    def _read(self, part: Part) -> list[bytes]:
        file = self._shards.files[part.shard]
        if self._stream is None or self._next != (part.shard, part.start):
            self.close()
            self._stream = self._records(file, part)
        self._next = (-1, 0)
        try:
            payloads = list(islice(self._stream, part.stop - part.start))
        except DamagedRecordError as error:
            raise CorruptDatasetError(f"{file.url}: a record {error}.") from None
        except (OSError, RuntimeError, ValueError, msgspec.DecodeError, pa.ArrowInvalid) as error:
            # The storage raises errors of its own, so these come from the format.
            raise CorruptDatasetError(f"{file.url} cannot be read: {' '.join(str(error).split())}") from None
        # A file's identity would also change with a hard link or a new owner.
        now = self._shards.folder.at(file.url).stat() if self._shards.folder.is_local else file
        if now is None or now.modified != file.modified:
            raise NotFoundError(file.url)
        if len(payloads) < part.stop - part.start:
            raise CorruptDatasetError(f"{file.url} has fewer examples than dataset_info.json says.")
        self._next = (part.shard, part.stop)
        return payloads

    def _records(self, file: FileInfo, part: Part) -> Generator[bytes, None, None]:
        """Yield a shard's payloads from the start of a part on."""
        folder = self._shards.folder
        reader = RangedReader(folder.at(file.url), file.size, None if folder.is_local else file.identity)
        by_format: dict[str, Callable[[RangedReader, Part], Iterator[bytes]]] = {
            "tfrecord": self._of_tfrecord,
            "parquet": _of_parquet,
            "array_record": _of_array_record,
        }
        yield from by_format[self._shards.file_format](reader, part)

    def _of_tfrecord(self, reader: RangedReader, part: Part) -> Iterator[bytes]:
        shards, first = self._shards, self._shards.first_marks[part.shard]
        mark = shards.mark_before(part, self._marks)
        if shards.are_indexed and mark < first + part.start // shards.stride:
            index = shards.folder.at(shards.files[part.shard].url + INDEX_SUFFIX)
            positions = parse_index(index.read(), index.url)[:: shards.stride]
            self._marks[first : first + len(positions)] = positions
            mark = shards.mark_before(part, self._marks)
        number, position = (mark - first) * shards.stride, reader.seek(int(self._marks[mark]))
        wanted = (part.stop - number) * shards.example_bytes
        for payload in read_records(io.BufferedReader(reader, min(CHUNK_BYTES, wanted))):
            number, position = number + 1, position + len(payload) + FRAMING_BYTES
            if number % shards.stride == 0 and number <= shards.lengths[part.shard]:
                self._marks[first + number // shards.stride] = position
            if number > part.start:
                yield payload


def _of_parquet(reader: RangedReader, part: Part) -> Iterator[bytes]:
    import pyarrow.parquet as pq

    file, skip = pq.ParquetFile(reader, page_checksum_verification=True), part.start
    for group in range(file.num_row_groups):
        if skip < (count := file.metadata.row_group(group).num_rows):
            yield from file.read_row_group(group, use_threads=False).column(0)[skip:].to_pylist()
        skip = max(0, skip - count)


def _of_array_record(reader: RangedReader, part: Part) -> Iterator[bytes]:
    with reader.on_disk() as path:
        yield from array_record.read_from(path, part.start, part.stop - part.start)
